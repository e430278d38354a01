"""Plugging spans into the journal, and keeping OpenTelemetry's current span in step with the work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version

from opentelemetry import context, propagate, trace

from folkmoot.events import Event, RunEnded, RunStarted
from folkmoot.journal import tracing, writer
from folkmoot.journal.writer import Journal, Listener
from folkmoot.models import Reply, Request
from folkmoot.otel.spans import RunSpans


class Tracing(tracing.Probes):
    def __init__(self, provider: trace.TracerProvider | None, content: bool) -> None:
        self._tracer = trace.get_tracer("folkmoot", version("folkmoot"), provider)
        self._content = content
        self._runs: dict[Journal, RunSpans] = {}

    def install(self) -> None:
        if isinstance(earlier := tracing.probes, Tracing):
            writer.observers.remove(earlier.observe)
            self._runs = earlier._runs
        writer.observers.append(self.observe)
        tracing.probes = self

    def observe(self, journal: Journal) -> Listener:
        spans = RunSpans(self._tracer, journal, self._content)

        def hear(event: Event) -> None:
            spans.hear(event)
            if isinstance(event, RunStarted) and not event.step:
                self._runs[journal] = spans
            elif isinstance(event, RunEnded) and not event.step:
                del self._runs[journal]

        return hear

    @contextmanager
    def within(self, journal: Journal, step: str, request: Request | None = None) -> Iterator[None]:
        if not (spans := self._runs.get(journal)):
            yield
            return
        span = spans.enter(step, request)
        failure = None
        try:
            with _attached(trace.set_span_in_context(span) if span else context.get_current()):
                yield
        except BaseException as error:
            failure = error
            raise
        finally:
            if request is None:
                spans.leave(step, failure)

    def replied(self, journal: Journal, step: str, reply: Reply) -> None:
        if journal in self._runs:
            self._runs[journal].replied(step, reply)

    def outgoing(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        propagate.inject(headers)
        return headers

    @contextmanager
    def incoming(self, headers: Mapping[str, str]) -> Iterator[None]:
        with _attached(propagate.extract(headers)):
            yield


@contextmanager
def _attached(new: context.Context) -> Iterator[None]:
    token = context.attach(new)
    try:
        yield
    finally:
        context.detach(token)
