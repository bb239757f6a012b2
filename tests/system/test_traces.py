"""A gateway process exports spans as the standard OTEL_* variables tell it to."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.system.programs import SEND, fetch

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def spans_of(start_gateway, site):
    """Make one call, stop the gateway, and return the service name and span of all that a collector got."""
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            for batch in export.resource_spans:
                service = attributes(batch.resource)["service.name"]
                received.extend((service, span) for scope in batch.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    def spans_of(agent, sampled="01", **env):
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}"
        gateway = start_gateway("--demo", "--agent", f"billing={site[0]}", env=env)
        fetch(f"{gateway.url}/agents/{agent}/", SEND, {"traceparent": f"00-{TRACE}-{PARENT}-{sampled}"})
        gateway.process.popen.terminate()
        assert gateway.process.popen.wait(30) == 0
        return sorted(received, key=lambda each: each[1].name)

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever).start()
        yield spans_of
        collector.shutdown()


def attributes(holder):
    return {each.key: each.value.string_value for each in holder.attributes}


def test_call_joins_the_callers_trace_and_is_exported_before_the_gateway_stops(spans_of):
    (service, call), (_, resolve) = spans_of("demo")
    assert (service, call.name, resolve.name) == ("a2a-gateway", "a2a.call", "a2a.resolve")
    assert (call.trace_id.hex(), call.parent_span_id.hex(), resolve.parent_span_id) == (TRACE, PARENT, call.span_id)
    assert attributes(call) == {
        "a2a.agent": "demo",
        "a2a.operation": "send",
        "a2a.caller_dialect": "jsonrpc-0.3",
        "a2a.agent_dialect": "jsonrpc-0.3",
        "a2a.outcome": "ok",
    }


def test_miss_marks_both_spans_with_its_reason(spans_of):
    spans = spans_of("billing", OTEL_SERVICE_NAME="edge")
    expected = ("edge", Status.STATUS_CODE_ERROR, "card_not_found")
    assert [(service, span.status.code, span.status.message) for service, span in spans] == [expected, expected]


@pytest.mark.parametrize("why", [{"sampled": "00"}, {"OTEL_SDK_DISABLED": "true"}], ids=str)
def test_nothing_is_exported_when_it_is_not_wanted(spans_of, why):
    assert spans_of("demo", **why) == []
