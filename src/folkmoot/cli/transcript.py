"""A run's events as a transcript.

A message is printed once, whole, when it enters the transcript. At a terminal, replies that are still arriving show
below that, each under its own name, so parallel speakers never interleave and a retried reply leaves nothing behind.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from folkmoot import events
from folkmoot.cli.screen import Screen, one_line, text
from folkmoot.errors import counted
from folkmoot.journal.log import CONVERSATIONS
from folkmoot.messages import USER

_HUES = ("cyan", "magenta", "green", "yellow", "blue", "red")
_COLOURS = (*_HUES, *(f"bright_{hue}" for hue in _HUES))
_MOST_DRAFTS = 8


class Colours(dict[str, str]):
    """A colour for each speaker, in the order that they first appear."""

    def __missing__(self, speaker: str) -> str:
        return "" if speaker == USER else self.setdefault(speaker, _COLOURS[len(self) % len(_COLOURS)])


@dataclass(slots=True)
class _Draft:
    title: Text
    pieces: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)  # shown dim until the answer begins
    is_whole: bool = False


class Transcript:
    def __init__(self, screen: Screen, *, live: bool = False) -> None:
        self.screen = screen
        self.colours = Colours()
        self.last_said = ""
        self.is_conversation = True
        self._calls: dict[str, events.CallStarted | events.ToolStarted] = {}
        self._failures: dict[str, str] = {}
        self._drafts: dict[str, _Draft] = {}
        self._spinner = Spinner(screen.mark("dots", "line"), style="dim")
        self._is_live = live and screen.is_interactive
        self._live: Live | None = None
        self._held: list[events.Event] | None = None
        self._after_aside = False

    def __call__(self, event: events.Event) -> None:
        if self._held is not None:
            self._held.append(event)
            return
        if self._is_live:
            self._track(event)
        self._print(event)

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the terminal still while a person types."""
        self.close()
        self._held = held = list[events.Event]()
        try:
            yield
        finally:
            self._held = None
            for event in held:
                self(event)

    def _print(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(step=""):
                self.is_conversation = event.of in CONVERSATIONS
            case events.TurnStarted(origin=()) if not self.is_conversation:  # a graph's node, which may say nothing
                self._aside(event, self.screen.mark("•", "*"), self._name(event.speaker))
            case events.Said():
                self._message(event)
            case events.CallStarted():
                self._calls[event.step] = event
                if failure := self._failures.pop(event.step, None):
                    self._aside(event, "!", text(f"Asking again after {one_line(failure)}", "yellow"))
            case events.CallEnded():
                call = self._calls.pop(event.step, None)
                if event.error:
                    self._failures[event.step] = event.error
                elif call and event.tool_calls and event.text.strip():
                    self._aside(event, " ", self._name(call.agent) + text(f": {event.text.strip()}", "dim"))
            case events.ToolStarted():
                call_text = text(f" calls {event.name}({one_line(event.arguments)})", "dim")
                self._aside(event, self.screen.mark("→", ">"), self._name(event.agent) + call_text)
                self._calls[event.step] = event
            case events.ToolEnded() if event.outcome != "unwound":
                name = getattr(self._calls.pop(event.step, None), "name", "tool")
                result = text(f"{name}: {one_line(event.text)}", "red" if event.outcome == "error" else "dim")
                self._aside(event, self.screen.mark("←", "<"), result)
            case events.Notice():
                self._failures.pop(event.step, None)
                is_plan = event.code == "plan"
                self._aside(event, "!", text(f"Plan:\n{event.text}", "dim") if is_plan else text(event.text, "yellow"))
            case events.Trimmed():
                cut = f'To fit its window, "{event.agent}" no longer sees {counted(event.dropped, "old message")}.'
                self._aside(event, "!", text(cut, "yellow"))
            case events.Forked():
                self._aside(event, "!", text(f'Forked here from "{event.run_id}", which paid for the above.', "dim"))

    def _message(self, said: events.Said) -> None:
        self.last_said = f"{said.speaker}: {said.text}"
        if said.origin and said.step.endswith(".task") and self.is_conversation:  # a call or message has just shown it
            return
        title = self._title(said.speaker, said.origin)
        if said.turn and not said.origin:
            title.append(f"  turn {said.turn}", "dim not bold")
        is_typed = isinstance(said.data, dict | list) and said.text.startswith(("{", "["))
        body = text(_laid_out(said.data, self.screen.width) if is_typed and self.screen.is_terminal else said.text)
        if said.images:
            body.append(f"\n[{counted(len(said.images), 'image')}]", "dim")
        for document in said.documents:
            body.append(text(f"\n[{one_line(document.name)}, {counted(document.pages, 'page')}]", "dim"))
        margin = self._margin(said)
        lines = [margin] * self._after_aside + [margin + title]
        self._write([*lines, *self._wrapped(margin + "  ", body), margin])
        self._after_aside = False

    def _aside(self, event: events.Event, mark: str, words: Text) -> None:
        margin = self._margin(event)
        lines = self._wrapped(margin + "  ", words)
        lines[0] = margin + Text(f"{mark} ", "dim") + lines[0][len(margin) + 2 :]
        self._write(lines)
        self._after_aside = True

    def _write(self, lines: list[Text]) -> None:
        for line in lines:
            line.rstrip()
        self.screen.print(Text("\n").join(lines), soft_wrap=True)

    def _wrapped(self, margin: Text, words: Text) -> list[Text]:
        width = max(self.screen.width - margin.cell_len, 20)
        lines = words.wrap(self.screen, width) if self.screen.is_terminal else words.split(allow_blank=True)
        return [margin + line for line in lines]

    def _margin(self, event: events.Event) -> Text:
        return Text.assemble(*((self.screen.mark("│ ", "| "), self.colours[name]) for name in event.origin))

    def _name(self, name: str) -> Text:
        return Text.assemble(text(one_line(name), self.colours[name]))

    def _title(self, speaker: str, origin: tuple[str, ...]) -> Text:
        path = [name for name in origin if name != speaker]
        title = Text.assemble(*(text(one_line(name) + " / ", "dim") for name in path))
        return title + text(one_line(speaker), f"bold {self.colours[speaker]}")

    def _track(self, event: events.Event) -> None:
        """The refresh thread reads the drafts, so the table is replaced and never changed."""
        drafts = self._drafts
        match event:
            case events.Token() | events.Reasoning():
                if draft := drafts.get(event.step):
                    (draft.pieces if isinstance(event, events.Token) else draft.reasoning).append(event.text)
                return
            case events.Retracted() if event.step in drafts:
                drafts = drafts | {event.step: _Draft(drafts[event.step].title)}
            case events.CallStarted():
                drafts = drafts | {event.step: _Draft(self._title(event.agent, event.origin))}
            case events.ToolStarted():
                drafts = drafts | {event.step: _Draft(text(one_line(event.name), "dim"))}
            case events.CallEnded(error="", tool_calls=()) if event.step in drafts:
                drafts[event.step].is_whole = True  # it stays while parallel speakers finish
            case events.CallEnded() | events.ToolEnded():
                drafts = {step: draft for step, draft in drafts.items() if step != event.step}
            case events.Said() | events.TurnStarted():
                drafts = {step: draft for step, draft in drafts.items() if not draft.is_whole}
        self._drafts = drafts
        if drafts and not self._live:  # not sooner, or it would fight a download's progress bar
            self._live = Live(self, console=self.screen, transient=True, refresh_per_second=12)
            self._live.start()
        elif self._live and isinstance(event, events.Said):
            self._live.refresh()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        drafts = list(self._drafts.values())
        shown = drafts[-_MOST_DRAFTS:]
        rows = max((console.height - 3) // max(len(shown), 1) - 1, 1)
        for draft in shown:
            frame = Text() if draft.is_whole else self._spinner.render(console.get_time())
            is_thinking = draft.reasoning and not draft.pieces and not draft.is_whole
            label = Text(" thinking" if is_thinking else "", "dim")
            yield Text.assemble(draft.title, "  ", frame if isinstance(frame, Text) else "", label)
            lines = "".join(draft.reasoning if is_thinking else draft.pieces).strip().split("\n")
            tail = "\n".join(lines[-rows:])[-rows * console.width :]
            if tail:
                yield from self._wrapped(Text("  "), text(tail, "dim italic" if is_thinking else ""))[-rows:]
        if len(drafts) > len(shown):
            yield Text(f"and {len(drafts) - len(shown)} more", "dim")


def _laid_out(data: object, width: int) -> str:
    """Typed output as JSON, broken into lines only where it doesn't fit on one."""
    flat = json.dumps(data, ensure_ascii=False)
    if len(flat) <= width - 4 or width < 40 or not isinstance(data, dict | list):
        return flat
    if isinstance(data, dict):
        parts = [f"{json.dumps(key, ensure_ascii=False)}: {_laid_out(item, width - 2)}" for key, item in data.items()]
    else:
        parts = [_laid_out(item, width - 2) for item in data]
    return flat[0] + ("\n" + ",\n".join(parts)).replace("\n", "\n  ") + "\n" + flat[-1]
