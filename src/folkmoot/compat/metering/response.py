"""Reading a response as it arrives, and deciding how much of it the program may have yet.

A stream goes to the program as it comes, up to the event that ends the reply. That event, like a whole response,
waits until the journal has the reply. So a program never acts on a reply that a crash could lose, or that our cap cut.
"""

from __future__ import annotations

import json
import re
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from folkmoot.compat.metering.apis import Responses, Unknown
from folkmoot.compat.metering.request import ModelRequest
from folkmoot.errors import ModelError
from folkmoot.models import Reply
from folkmoot.models.faults import provider_error, reading_reply
from folkmoot.models.formats import DONE, Json, Reader

_STREAMS = ("text/event-stream", "application/x-ndjson")
_FRAMING = ("content-length", "content-encoding", "transfer-encoding")  # of bytes that we have decoded


class Head(NamedTuple):
    """A response's status and headers."""

    status: int
    headers: list[tuple[str, str]]
    elapsed: timedelta = timedelta()

    def get(self, name: str) -> str:
        """The header `name`, which is in lower case, or ""."""
        return next((value for key, value in self.headers if key.lower() == name), "")


class Incoming:
    """One response. The program's HTTP client calls `begin` and `feed`, on its own thread.

    Args:
        reader: Reads the reply to the request as it was sent.
        cap: The output cap that was sent.
        hides_usage: Whether only we asked for a stream's usage.
        deliver: Gives the program the head, or the next bytes.

    Attributes:
        pieces: The text that has streamed in, for whoever listens to the run to take.
        given: What the program has been given of the body, and `withheld` the rest.
    """

    def __init__(
        self,
        request: ModelRequest,
        reader: Reader,
        cap: int | None,
        hides_usage: bool,
        deliver: Callable[[Head | bytes], None],
    ) -> None:
        self._request, self._cap, self._hides_usage, self._deliver = request, cap, hides_usage, deliver
        self._reader = reader
        self.head: Head | None = None
        self.is_stream = False
        self.is_complete = False
        self.is_abandoned = False
        self.pieces: deque[str] = deque()
        self.given: list[bytes] = []
        self.withheld: list[bytes] = []
        self.ids: list[str] = []
        self._began = time.monotonic()
        self._text: list[str] = []
        self._line: list[bytes] = []
        self._is_ending = False
        self._is_cut = False
        self._fault: ModelError | None = None

    def begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        """Take the head."""
        kept = [header for header in headers if header[0].lower() not in _FRAMING]
        self.head = Head(status, kept, timedelta(seconds=time.monotonic() - self._began))
        self.is_stream = status == 200 and self.head.get("content-type").startswith(_STREAMS)
        if self.is_stream:
            self._deliver(self.head)

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes of the body. It raises `Abandoned` once they are no longer wanted."""
        if self.is_abandoned:
            raise Abandoned
        if not self.is_stream:
            self.withheld.append(chunk)
            return
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0], self._line = b"".join([*self._line, lines[0]]), []
        self._line.append(rest)
        ready: list[bytes] = []
        for line in lines:
            line = self._read_line(line + b"\n")
            (self.withheld if self._is_ending else ready).append(line)
        if ready:
            self.given.append(b"".join(ready))
            self._deliver(self.given[-1])

    def _read_line(self, line: bytes) -> bytes:
        """Read a line of a stream, and return it as the program should see it."""
        data = line.removeprefix(b"data:").lstrip()
        if not data.startswith(b"{"):
            if data.startswith(b"[DONE]"):
                self._is_ending = True
                self._read(json.dumps(DONE).encode())
            return line
        event = self._read(data)
        is_only_usage = event.get("usage") and not event.get("choices")
        return b"" if self._hides_usage and is_only_usage else self._without_our_cap(line)

    def _read(self, data: bytes) -> Json:
        event: Json = {}
        try:
            with reading_reply():
                parsed = json.loads(data)
                for event in parsed if isinstance(parsed, list) else [parsed]:  # Gemini can stream as one array
                    self._read_event(event)
        except ModelError as fault:  # the program gets the response as it is, and its SDK says what is wrong
            self._fault, self._is_ending = self._fault or fault, True
            return {}
        return event

    def _read_event(self, event: Json) -> None:
        api = self._request.api
        text = self._reader.feed(event)
        self._text.append(text)
        self.pieces.append(text)
        if not api.is_ending(event) and self.is_stream:
            return
        self._is_ending = True
        choices = event.get("choices") or event.get("candidates") or ()  # a reader looks only at the first
        reasons = [choice.get("finish_reason") or choice.get("finishReason") for choice in choices]
        self._is_cut |= "length" in reasons or "MAX_TOKENS" in reasons
        if isinstance(api, Responses):
            response = event.get("response") or event
            self.ids = [str(one.get("id")) for one in (response, *(response.get("output") or ()))]

    def _without_our_cap(self, content: bytes) -> bytes:
        """The Responses API repeats the request's settings."""
        asked = self._request.asked_cap
        if not isinstance(self._request.api, Responses) or self._cap in (None, asked):
            return content
        return re.sub(rb'("max_output_tokens": ?)%d\b' % self._cap, rb"\g<1>" + json.dumps(asked).encode(), content)

    def reply(self) -> Reply:
        """What the whole response says, or `ModelError` if it is no answer."""
        assert self.head
        self.is_complete = True
        if self.is_stream:
            self.withheld.append(self._read_line(b"".join(self._line)))
        else:
            content = b"".join(self.withheld)
            if not 200 <= self.head.status < 300:
                raise self._rejection(self.head, content)
            if not isinstance(self._request.api, Unknown):
                self._read(content)
            self.withheld = [self._without_our_cap(content)]
        if self._fault:
            raise self._fault
        reply = self._reader.finish()
        return replace(reply, finish="length") if self._is_cut else reply

    def reply_so_far(self) -> Reply:
        """What the program had when it hung up. The provider goes on a little longer, so its usage is unknown."""
        return Reply("".join(self._text[:]))

    @staticmethod
    def _rejection(head: Head, content: bytes) -> ModelError:
        body = content.decode(errors="replace")
        with suppress(ValueError):
            body = json.loads(body)
        return provider_error(body, head.status, {name.lower(): value for name, value in head.headers})


class Abandoned(Exception):
    """Nobody wants the rest of a response."""
