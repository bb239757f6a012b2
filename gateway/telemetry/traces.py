"""Exports spans over OTLP, if the `otel` extra is installed and the standard OTEL_* variables ask for them.

Spans are made once a request is over, from its timings, so the path of a call holds no tracing code.
"""

import os
import time
from collections.abc import Mapping

from gateway import __version__
from gateway.telemetry.logs import Log

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


class Tracer:
    def __init__(self) -> None:
        from opentelemetry import propagate, trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        ours = Resource.create({"service.name": "a2a-gateway", "service.version": __version__})
        self._provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("gateway", __version__)
        self._extract, self._trace = propagate.extract, trace

    def record(
        self, headers: Mapping[str, str], facts: dict[str, str], seconds: float, resolve_seconds: float, missed: bool
    ) -> None:
        trace, end = self._trace, time.time_ns()
        start = end - int(seconds * 1e9)
        attributes = {f"a2a.{name}": fact for name, fact in facts.items()}
        call = self._tracer.start_span("a2a.call", self._extract(headers), trace.SpanKind.SERVER, attributes, (), start)
        resolve = self._tracer.start_span(
            "a2a.resolve", trace.set_span_in_context(call), attributes={"a2a.agent": facts["agent"]}, start_time=start
        )
        for span, failed in ((call, facts["outcome"] != "ok"), (resolve, missed)):
            if failed:
                span.set_status(trace.StatusCode.ERROR, facts["outcome"])
        resolve.end(start + int(resolve_seconds * 1e9))
        call.end(end)

    def close(self) -> None:
        self._provider.shutdown()


def tracer_from_environment(log: Log) -> Tracer | None:
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    wanted = "otlp" in exporter if exporter else any(map(os.environ.get, _ENDPOINT_VARIABLES))
    if not wanted or os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "")
    hint = "Spans go over OTLP/HTTP: use the protocol http/protobuf and port 4318."
    try:
        if "grpc" not in protocol.lower():
            return Tracer()
    except ImportError:
        hint = "OTEL_* variables are set, but the otel extra is not installed."
    except ValueError as error:
        hint = f"An OTEL_* variable cannot be used: {error}"
    log.error("traces are off", hint=hint)
    return None
