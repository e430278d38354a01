"""One agent's view of a conversation, as it goes to a model.

It grows only at its end, so providers' caches hit. It keeps running digests and sizes, so that a request's fingerprint
and token bound cost no more on the thousandth turn than on the first.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import groupby
from typing import Any, NamedTuple

from folkmoot.messages import Message, encodable
from folkmoot.models.base import Model
from folkmoot.models.wire import Item, Request, ToolSpec
from folkmoot.prompts import fillers
from folkmoot.values import fingerprint, plain

TokenCounts = Mapping[tuple[str, bytes, bytes], int]  # by model, header digest and items digest
Source = Item | Message | dict[str, Any]  # a part, a message that gave parts, or the description of a change

# A text can split into other tokens when it is read than when it was written, above all at its ends.
_RECOUNT_MARGIN, _RECOUNT_SLACK = 1.1, 4
_INDENT = re.compile(r"\n[ \t]+")
_MOST_BYTES_PER_TOKEN = 8  # a reply that was billed as fewer tokens than that suggests was not counted in full


class _Mark(NamedTuple):
    """Everything up to and including one item."""

    digest: bytes = b""
    size: int = 0
    pieces: int = 0
    images: int = 0
    pages: int = 0


class Bound(NamedTuple):
    """A request has at most `total` tokens. That takes the worst case for all that is not yet counted."""

    total: int
    new_bytes: int
    new_images: int
    new_pages: int


class Prompt:
    """Instructions, tools and messages.

    `setup` has the user's own parts of its setup by name, such as "instructions", with none of folkmoot's wording. A
    replay compares those. It is None for a prompt that a program wrote whole, where a replay compares every byte.

    `sources` is all that its parts were made from, in order, and `names` are those with which the messages among them
    were labelled. The journal tells from these what a call was sent.
    """

    def __init__(
        self,
        instructions: str = "",
        parts: Iterable[Item] = (),
        output: dict[str, Any] | None = None,
        setup: dict[str, Any] | None = None,
    ) -> None:
        self.setup = setup
        self._parts_of: object = None
        self._parts: dict[str, str] = {}
        self.instructions = instructions
        self.tools: Sequence[ToolSpec] = ()
        self.output = output
        self.use_tools = True
        self.max_output_tokens: int | None = None
        self.task = 0  # the part that trimming keeps
        self._header_of: object = None
        self._header_mark = _Mark()
        self.replace_parts(parts)
        self.was_cut = False
        self.sources: list[Source] = [*self.parts]
        self.names: Collection[str] | None = None

    def replace_parts(self, parts: Iterable[Item]) -> None:
        """Start again from `parts`, as after a cut."""
        self.was_cut = True
        self.parts: list[Item] = []
        self._merged = 0
        self._items: list[Item] = []
        self._marks = [_Mark()]
        self._makers: set[str] = set()
        for part in parts:
            self._append(part)

    def add(self, part: Item) -> None:
        """Add a part at the end."""
        self.sources.append(part)
        self._append(part)

    def add_from(self, source: Source, parts: Iterable[Item]) -> None:
        """Add the parts that `source` comes to."""
        self.sources.append(source)
        for part in parts:
            self._append(part)

    def _append(self, part: Item) -> None:
        if not (part.text.strip() or part.tool_calls or part.images or part.documents):
            part = replace(part, text=fillers.BLANK)  # providers reject blank messages
        elif not part.text.isascii():
            part = replace(part, text=encodable(part.text))
        self.parts.append(part)
        if part.native is not None:
            self._makers.add(part.made_by)

    def _catch_up(self) -> None:
        if not self.parts or self.parts[-1].role == "assistant":
            self.add(Item("user", fillers.CONTINUE))
        for role, group in groupby(self.parts[self._merged :], lambda part: part.role):
            items = list(group)
            if not self._items and role != "user":
                self._push(Item("user", fillers.OPENING))
            if role != "tool":
                if self._items and self._items[-1].role == role:
                    items.insert(0, self._items.pop())
                    self._marks.pop()
                items = [_merge(items)]
            for item in items:
                self._push(item)
        self._merged = len(self.parts)

    def _push(self, item: Item) -> None:
        last = self._marks[-1]
        text = _with_stable_fillers(item.text) if self.setup is None else item.text
        digest = blake2b(last.digest + item.role.encode() + text.encode(), digest_size=16)
        if item.tool_calls or item.call or item.images:
            digest.update(
                json.dumps(plain([item.tool_calls, item.call, item.images, item.is_error], stable=True)).encode()
            )
        for document in item.documents:
            digest.update(json.dumps(plain(document, stable=True)).encode())
        self._items.append(item)
        pieces = last.pieces + 1 + len(item.tool_calls)
        images, pages = last.images + len(item.images), last.pages + sum(one.pages for one in item.documents)
        self._marks.append(_Mark(digest.digest(), last.size + size_of(item), pieces, images, pages))

    @property
    def _header(self) -> _Mark:
        if self._header_of != (parts := (self.instructions, self.tools, self.output)):
            schemas = json.dumps(plain([self.tools, self.output])) if self.tools or self.output else ""
            data = (encodable(self.instructions) + schemas).encode()
            self._header_of = parts
            self._header_mark = _Mark(blake2b(data, digest_size=16).digest(), len(data), 1 + len(self.tools))
        return self._header_mark

    @property
    def header_digest(self) -> bytes:
        """Stands for the instructions, tools and schema, as in `key`."""
        return self._header.digest

    @property
    def has_images(self) -> bool:
        self._catch_up()
        return self._marks[-1].images > 0

    @property
    def has_documents(self) -> bool:
        self._catch_up()
        return self._marks[-1].pages > 0

    @property
    def items(self) -> list[Item]:
        """The parts as a request has them: with fillers, and merged wherever one role has several in a row."""
        self._catch_up()
        return self._items[:]

    def key(self, model_name: str) -> tuple[str, bytes, bytes]:
        self._catch_up()
        return model_name, self._header.digest, self._marks[-1].digest

    def fingerprint(self, model: Model | str) -> str:
        """Stands for all of it, as it would go to this model, or to the one of this name."""
        name, header, items = self.key(model if isinstance(model, str) else model.name)
        return blake2b(name.encode() + header + items, digest_size=8).hexdigest()

    def setup_parts(self, model: Model) -> dict[str, str]:
        """A fingerprint of each of the user's parts of the setup that isn't empty, and of the model's name."""
        given = {**(self.setup or {}), "model": model.name}
        if self._parts_of != given:
            self._parts_of = given
            self._parts = {name: fingerprint(part)[:8] for name, part in given.items() if part}
        return self._parts

    def setup_fingerprint(self, agent: str, model: Model) -> str:
        """Stands for all that `agent` is told beside the messages, in folkmoot's words too."""
        parts = "".join(self.setup_parts(model).values())
        return blake2b(f"{agent} {parts}".encode() + self._header.digest, digest_size=8).hexdigest()

    def fixed_tokens(self, model: Model) -> int:
        """At most what the instructions, tools and schema take."""
        adapter, header = model.adapter, self._header
        extras = (adapter.tools_overhead if self.tools else 0) + (adapter.output_overhead if self.output else 0)
        return adapter.request_overhead + extras + header.size + header.pieces * adapter.item_overhead

    def bound(self, model: Model, counts: TokenCounts) -> Bound:
        """The provider's last count for a prefix of this prompt, plus a token for each byte since, plus overheads."""
        name, header, _ = self.key(model.name)
        known = next((mark for mark in reversed(self._marks) if (name, header, mark.digest) in counts), None)
        since, last, adapter = known or self._marks[0], self._marks[-1], model.adapter
        new_bytes, new_images = last.size - since.size, last.images - since.images
        new_pages = last.pages - since.pages
        framing = (last.pieces - since.pieces) * adapter.item_overhead
        added = new_bytes + framing + new_images * adapter.image_tokens + new_pages * adapter.page_tokens
        if known:
            return Bound(counts[name, header, known.digest] + added, new_bytes, new_images, new_pages)
        return Bound(self.fixed_tokens(model) + added, new_bytes + self._header.size, new_images, new_pages)

    def closer_bound(self, model: Model, counts: TokenCounts, replies: Sequence[tuple[str, int]]) -> int:
        """As `bound`, but with what else the provider has counted, for when a budget is nearly spent.

        A text that this model wrote is about as many tokens when it reads it. `replies` are such texts, with their
        tokens. And the instructions and tools take no more than the smallest request that had them.
        """
        name, header, _ = self.key(model.name)
        total = self.bound(model, counts).total
        counted = max(
            (place for place, mark in enumerate(self._marks) if (name, header, mark.digest) in counts), default=0
        )
        if not counted:
            with_this_header = [count for key, count in counts.items() if key[:2] == (name, header)]
            total -= self.fixed_tokens(model) - min([self.fixed_tokens(model), *with_this_header])
        for item in self._items[counted:]:
            rest = _INDENT.sub("\n", item.text)  # a speaker's later lines are indented, and that still counts in bytes
            for written, tokens in replies:
                text = _INDENT.sub("\n", written)
                size = len(text.encode())
                at_most = math.ceil(tokens * _RECOUNT_MARGIN) + _RECOUNT_SLACK
                is_believable = tokens * _MOST_BYTES_PER_TOKEN >= size
                if is_believable and at_most < size and text in rest:
                    rest, total = rest.replace(text, "\0", 1), total - size + at_most
        return total

    def request(self, model: Model, cap: int | None) -> Request:
        items = self.items
        if self._makers - {model.name}:  # reasoning goes back only to the model that made it
            items = [item if item.made_by == model.name else replace(item, native=None, made_by="") for item in items]
        output = self.output if self.output and model.can("json_output") else None
        return Request(encodable(self.instructions), items, self.tools, output, cap, self.use_tools)


def _with_stable_fillers(text: str) -> str:
    """A program's calls are found again by their digest, so that must not change when a filler is reworded."""
    stable = {
        fillers.BLANK: "(nothing)",
        fillers.CONTINUE: "(Continue.)",
        fillers.OPENING: "(The conversation begins.)",
    }
    return "\n\n".join(stable.get(paragraph, paragraph) for paragraph in text.split("\n\n"))


def size_of(item: Item) -> int:
    size = len(item.text.encode())
    for call in (*item.tool_calls, *filter(None, [item.call])):
        size += len(f"{call.id}{call.name}{call.arguments if item.tool_calls else ''}".encode())
    return size if item.native is None else size + len(json.dumps(item.native))


def _merge(items: list[Item]) -> Item:
    if len(items) == 1:
        return items[0]
    text = "\n\n".join(item.text for item in items if item.text)
    images = tuple(image for item in items for image in item.images)
    documents = tuple(document for item in items for document in item.documents)
    return Item(items[0].role, text, images, items[-1].tool_calls, documents=documents)
