"""OpenTelemetry traces of runs. Nothing of OpenTelemetry is imported until tracing is turned on."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from folkmoot.errors import ConfigError, needs_extra

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

__all__ = ["instrument"]


def instrument(*, content: bool = False, tracer_provider: TracerProvider | None = None) -> None:
    """Trace every run that starts from now on, through the global tracer provider unless one is given.

    With `content`, spans also hold prompts, replies, tool arguments and results, and the text of errors.
    Calling it again replaces the settings.
    """
    with needs_extra("otel"):
        from folkmoot.otel.probes import Tracing
    Tracing(tracer_provider, content).install()


@contextmanager
def traced_from_environment() -> Iterator[None]:
    """Trace the block if the standard variables name somewhere to send spans, and send them all before it ends."""
    exporters = _exporters()
    if not exporters:
        yield
        return
    with needs_extra("otel"):
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "folkmoot"}))
    provider = TracerProvider(resource=resource)
    for name in exporters:
        # Standard output is kept for the result.
        exporter = OTLPSpanExporter() if name == "otlp" else ConsoleSpanExporter(out=sys.stderr)
        provider.add_span_processor(BatchSpanProcessor(exporter))
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):  # so that a tool's own spans are sent too
        trace.set_tracer_provider(provider)
    capture = _setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    instrument(content=capture in ("true", "span_only", "span_and_event"), tracer_provider=provider)
    try:
        yield
    finally:
        provider.shutdown()


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _exporters() -> list[str]:
    has_endpoint = _setting("EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    names = [name.strip() for name in (_setting("TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")).split(",")]
    if _setting("SDK_DISABLED") == "true" or "none" in names:
        return []
    for name in names:
        if name not in ("otlp", "console"):
            raise ConfigError(f'OTEL_TRACES_EXPORTER is "{name}", and folkmoot has only otlp, console and none.')
    protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if "otlp" in names and protocol != "http/protobuf":
        raise ConfigError(
            f'folkmoot sends traces as http/protobuf, not "{protocol}". Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL='
            "http/protobuf, and use the collector's HTTP endpoint, which is usually on port 4318."
        )
    return names
