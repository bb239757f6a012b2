import asyncio
import subprocess
import sys

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateway.telemetry.logs import Log
from gateway.telemetry.traces import tracer_from_environment
from tests.upstream.wire import J1

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
HEADERS = {"traceparent": f"00-{TRACE}-{PARENT}-01", "Authorization": "Bearer private"}
ERROR = 2


@pytest.fixture
async def collector(make_agent, monkeypatch):
    collector = await make_agent()
    collector.answer = lambda seen: web.Response(content_type="application/x-protobuf")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    return collector


async def exported(gateway, collector):
    await asyncio.to_thread(gateway.state.tracer.close)
    (seen,) = collector.calls
    assert seen.path == "/v1/traces"
    assert b"private" not in seen.body
    (batch,) = ExportTraceServiceRequest.FromString(seen.body).resource_spans
    return attributes(batch.resource), {span.name: span for span in batch.scope_spans[0].spans}


def attributes(holder):
    return {attribute.key: attribute.value.string_value for attribute in holder.attributes}


async def test_spans_for_resolve_and_call_join_the_callers_trace(collector, make_gateway, agent):
    gateway, agent.answer = await make_gateway(), J1.answer(J1.task())
    await gateway.send(agent, headers=HEADERS)
    resource, spans = await exported(gateway, collector)
    call, resolve = spans["a2a.call"], spans["a2a.resolve"]
    assert resource["service.name"] == "a2a-gateway"
    assert (call.trace_id.hex(), call.parent_span_id.hex(), resolve.parent_span_id) == (TRACE, PARENT, call.span_id)
    assert call.start_time_unix_nano <= resolve.start_time_unix_nano < resolve.end_time_unix_nano
    assert attributes(call).items() >= {"a2a.agent": agent.name, "a2a.operation": "send", "a2a.outcome": "ok"}.items()
    assert ERROR not in (call.status.code, resolve.status.code)
    assert agent.calls[0].headers["traceparent"] == HEADERS["traceparent"]


async def test_miss_fails_both_spans_with_its_reason(collector, make_gateway, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
    gateway = await make_gateway()
    await gateway.send("gone.invalid")
    resource, spans = await exported(gateway, collector)
    assert resource["service.name"] == "edge"
    assert [(span.status.code, span.status.message) for span in spans.values()] == [(ERROR, "dns_failed")] * 2


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"OTEL_SDK_DISABLED": "TRUE"}, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": ""}, "http/protobuf"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}, "max_queue_size"),
    ],
)
async def test_traces_stay_off_when_variables_say_so_or_cannot_be_used(
    collector, monkeypatch, log_lines, variables, said
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert tracer_from_environment(Log("json")) is None
    assert [said in line["hint"] for line in log_lines()] == [True] * bool(said)


async def test_missing_extra_is_named(collector, monkeypatch, log_lines):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    assert tracer_from_environment(Log("json")) is None
    assert "otel extra" in log_lines()[0]["hint"]


def test_opentelemetry_is_not_loaded_without_its_variables():
    script = """
import asyncio, sys
from gateway.config.settings import Settings
from gateway.server.process import Gateway, Listeners

async def serve():
    async with Listeners(Gateway(Settings(listen="127.0.0.1:0"))):
        print([name for name in sys.modules if "opentelemetry" in name])

asyncio.run(serve())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
