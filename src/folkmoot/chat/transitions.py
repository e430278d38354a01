"""Who may speak after whom."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import iscoroutinefunction
from typing import Any

from folkmoot.errors import ConfigError, quoted, suggest
from folkmoot.messages import Message
from folkmoot.values import name_of

Predicate = Callable[[Message], object]
Edges = Mapping[Any, Any]  # a member to its followers: a list, or a mapping of each to a predicate


def member_name(member: Any, names: Iterable[str], where: str) -> str:
    """The name of a member given by name or as itself."""
    name = member.strip() if isinstance(member, str) else getattr(member, "name", None) or name_of(member)
    if name not in names:
        raise ConfigError(f'{where} names "{name}", who is not a member. {suggest(name, names)}')
    return name


class Transitions:
    """A chat's `transitions` or `forbid`, and `allow_repeat`."""

    def __init__(
        self, names: Sequence[str], allowed: Edges | None, forbidden: Edges | None, allow_repeat: bool
    ) -> None:
        if allowed is not None and forbidden is not None:
            raise ConfigError("Give transitions or forbid, not both: each says all there is to say.")
        self._order = {name: index for index, name in enumerate(names)}
        self._allowed = None if allowed is None else self._read(allowed, "transitions")
        self._forbidden = self._read(forbidden or {}, "forbid")
        self._allow_repeat = allow_repeat
        self.are_free = allowed is None and not forbidden and allow_repeat

    def _read(self, edges: Edges, where: str) -> dict[str, dict[str, Predicate | None]]:
        if not isinstance(edges, Mapping):
            raise ConfigError(f'{where} maps each member to a list of members, such as {{"writer": ["critic"]}}.')
        table: dict[str, dict[str, Predicate | None]] = {}
        for source, targets in edges.items():
            if not isinstance(targets, Mapping):
                is_list = isinstance(targets, Iterable) and not isinstance(targets, str)
                targets = dict.fromkeys(targets if is_list else [targets])
            row = table[member_name(source, self._order, where)] = {}
            for target, predicate in targets.items():
                name = member_name(target, self._order, where)
                is_sync_function = callable(predicate) and not iscoroutinefunction(predicate)
                if not (predicate is None or predicate is True or is_sync_function):
                    raise ConfigError(
                        f'In {where}, the edge to "{name}" needs a sync function of the last message, or None.'
                    )
                row[name] = None if predicate is True else predicate
        return table

    def followers(self, name: str) -> list[str]:
        """Everyone who may ever follow `name`, in member order."""
        if self._allowed is None:
            banned = self._forbidden.get(name, {})
            found = [other for other in self._order if other not in banned or banned[other]]
        else:
            found = sorted(self._allowed.get(name, ()), key=self._order.__getitem__)
        return found if self._allow_repeat else [other for other in found if other != name]

    def is_conditional(self, source: str, target: str) -> bool:
        return bool(self.condition(source, target))

    def condition(self, source: str, target: str) -> str:
        """In words, when `target` may follow `source`. It is empty for an edge that depends on nothing."""
        test = (self._allowed or self._forbidden).get(source, {}).get(target)
        return f"{'if' if self._allowed else 'unless'} {name_of(test)}" if test else ""

    def after(self, message: Message) -> list[str]:
        """Those who may follow this message."""
        row = (self._allowed or self._forbidden).get(message.speaker, {})
        wanted = self._allowed is not None
        tests = ((name, row.get(name)) for name in self.followers(message.speaker))
        return [name for name, test in tests if not test or bool(test(message)) == wanted]

    def require_reachable(self, openers: Sequence[str]) -> None:
        reached, frontier = set(openers), list(openers)
        while frontier and len(reached) < len(self._order):
            new = [name for name in self.followers(frontier.pop()) if name not in reached]
            reached.update(new)
            frontier += new
        if unreached := [name for name in self._order if name not in reached]:
            raise ConfigError(
                f"{quoted(unreached)} can never speak: no transition leads there from {quoted(openers)}. "
                "Add one, name another member in first, or take them out of the chat."
            )
