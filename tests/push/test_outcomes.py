"""What the agent is answered, and when."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from gateway.core import delivery
from gateway.telemetry import metrics
from tests.push.rig import (
    ANN,
    CALLERS,
    CREDENTIALS,
    RELAY_URL,
    STATUS_10,
    TASK_03,
    TASK_10,
    TOKEN,
    in_a_send,
    sealed_url,
)
from tests.support import closed_port, eventually
from tests.translation.pairs import J1, J3, R1, R3
from tests.translation.samples import REPLY, hello

BODY = b'{"task": {"id": "T"}}'


def head(url, length=None, verb="POST"):
    length = length or len(BODY)
    return f"{verb} {url.removeprefix(RELAY_URL)} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.fixture
def connect(stack):
    async def connect(rig, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", rig.gateway.port)
        stack.callback(lambda: writer.transport.abort())  # this keeps the writer alive too
        writer.write(data)
        return reader, writer

    return connect


@pytest.fixture
def release(webhook):
    """The webhook answers once this is set."""
    release = asyncio.Event()

    async def answer(seen):
        await release.wait()
        return web.Response(status=202)

    webhook.answer = answer
    return release


async def test_agent_is_answered_only_after_the_webhook(rig, release):
    posting = asyncio.create_task(rig.notify(await rig.register()))
    await eventually(lambda: rig.webhook.seen)
    await rig.gateway.get("/healthz")
    assert not posting.done()
    release.set()
    assert (await posting).status == 204


@pytest.mark.parametrize("status", [302, 307, 401, 404, 500])
async def test_webhooks_refusal_is_502_with_no_redirect_or_second_post(rig, log_lines, status):
    rig.webhook.answer = lambda seen: web.Response(status=status, text="private", headers={"Location": "/next"})
    assert await rig.refused(await rig.register()) == (502, "webhook_error")
    assert len(rig.webhook.seen) == 1
    assert log_lines()[-1]["message"] == f"The webhook at {rig.webhook.url} answered {status}."


async def test_webhook_that_is_down_is_502(rig):
    for url in (f"http://127.0.0.1:{closed_port()}/", "https://not-yet.example/"):
        assert await rig.refused(await rig.register(url=url)) == (502, "webhook_unreachable")


async def test_silent_webhook_is_504(rig, release, monkeypatch):
    monkeypatch.setattr(delivery, "_DELIVERY_SECONDS", 0.05)
    assert await rig.refused(await rig.register()) == (504, "webhook_timeout")


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 300000\r\n\r\n" + b"x" * 300000, 204),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", 204),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 3\r\n\r\nbad", 204),
        (b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n", 204),
        (b"HTTP/1.1 100 Continue\r\n\r\n", 502),
        (b"hello\r\n\r\n", 502),
        (b"", 502),
    ],
    ids=["long", "cut", "bad gzip", "stream", "interim", "not HTTP", "nothing"],
)
async def test_only_the_webhooks_status_counts(rig, raw_server, answer, status):
    async def handle(head, reader, writer):
        await reader.readexactly(len(BODY))
        writer.write(answer)

    url = await rig.register(url=f"http://{await raw_server(handle)}/")
    assert (await rig.notify(url, BODY)).status == status


async def test_post_is_finished_after_the_agent_hangs_up(rig, release, connect):
    _, writer = await connect(rig, head(await rig.register()) + BODY)
    await eventually(lambda: rig.webhook.seen)
    writer.transport.abort()
    await rig.gateway.get("/healthz")
    release.set()
    await eventually(lambda: rig.gateway.metric("push_deliveries_total"))
    assert rig.gateway.metric("push_deliveries_total", outcome="delivered") == 1


async def test_agent_may_hang_up_as_soon_as_it_has_posted(rig, connect):
    _, writer = await connect(rig, head(await rig.register()) + BODY)
    writer.write_eof()
    await eventually(lambda: rig.gateway.metric("push_deliveries_total"))
    assert [seen.body for seen in rig.webhook.seen] == [BODY]


async def test_agent_that_hangs_up_within_its_body_frees_its_slot(rig, connect):
    _, writer = await connect(rig, head(await rig.register()) + BODY[:5])
    await eventually(lambda: rig.gateway.state.calls)
    writer.transport.abort()
    await rig.idle()
    assert (rig.gateway.metric("push_deliveries_total", outcome="invalid_body"), rig.webhook.seen) == (1, [])


async def test_bad_seal_is_404(rig):
    url = await rig.register()
    for bad in (url[:-4], url + "A" * 4000, url.replace("/push/1", "/push/2"), "/push/", "/push/%ff"):
        assert await rig.refused(bad) == (404, "bad_seal")
    assert (rig.gateway.metric("push_deliveries_total", agent="other"), rig.webhook.seen) == (5, [])


async def test_refusal_does_not_wait_for_the_body(rig, connect):
    for url, length, status in (("/push/1", 10, b"404"), (await rig.register(), 1 << 40, b"413")):
        reader, writer = await connect(rig, head(url, length))
        assert (await reader.readline()).split()[1] == status
        writer.transport.abort()


async def test_seal_expires_after_seal_days(make_rig, monkeypatch):
    rig = await make_rig({"seal_days": 2})
    url, end = await rig.register(), time.time() + 2 * 86400
    monkeypatch.setattr(delivery, "time", SimpleNamespace(time=lambda: end - 600, monotonic=time.monotonic))
    await rig.delivered(url)
    delivery.time.time = lambda: end
    assert await rig.refused(url) == (404, "expired_seal")


async def test_caller_must_still_exist_and_reach_the_agent(make_rig):
    rig = await make_rig(callers=CALLERS)
    url = await rig.register(headers=ANN)
    for callers in ({"bob": CALLERS["bob"]}, {"ann": CALLERS["ann"] | {"agents": ["a.example"]}}):
        rig.reload(callers=callers)
        assert await rig.refused(url) == (403, "forbidden")
    rig.reload(callers=CALLERS, deny=[rig.agents[J3].name])
    assert await rig.refused(url) == (403, "forbidden")
    rig.reload(callers={"ann": CALLERS["ann"] | {"key": "n" * 32}})
    await rig.delivered(url)


async def test_anonymous_seal_ends_when_keys_are_required(rig):
    url = await rig.register()
    rig.reload(callers=CALLERS)
    assert await rig.refused(url) == (403, "forbidden")


async def test_notification_about_another_task_is_refused(rig):
    url = await rig.register()
    for body in (
        TASK_03 | {"id": "U"},
        TASK_03 | {"id": "U", "taskId": "T"},
        {"task": TASK_10 | {"id": "U", "taskId": "T"}},
        {"statusUpdate": STATUS_10["statusUpdate"] | {"task_id": "U"}},
        {"message": {"taskId": "U"}},
    ):
        assert await rig.refused(url, body) == (403, "wrong_task")
    assert rig.webhook.seen == []
    await rig.delivered(url, {"statusUpdate": STATUS_10["statusUpdate"] | {"id": "of-the-event"}})


async def test_body_that_is_no_notification_is_400(rig):
    url = sealed_url(await rig.call(J3, J1, hello(J3, configuration=in_a_send(J3, rig.hook(J3))), REPLY[J1]))
    nameless = {"statusUpdate": {"status": TASK_10["status"]}}
    for body in (b"", b"{", b"\xff", [], {}, {"task": 1}, {"task": TASK_10} | STATUS_10, nameless):
        assert await rig.refused(url, body) == (400, "invalid_body"), body
    assert rig.webhook.seen == []


async def test_body_has_the_agents_limit(make_rig):
    rig = await make_rig(limits={"max_body_bytes": 2000})
    url = await rig.register()
    await rig.delivered(url, BODY.ljust(2000))
    assert await rig.refused(url, BODY.ljust(2001)) == (413, "too_large")
    assert await rig.refused(url, b"[" * 900 + b"]" * 900) == (413, "too_large")


async def test_rate_limit_is_for_each_caller_and_agent(make_rig):
    rig = await make_rig({"rate_limit": "1/hour"})
    first, same_agent, other_agent = await rig.register(), await rig.register(), await rig.register(J1, R3)
    await rig.delivered(first)
    assert await rig.refused(same_agent) == (429, "rate_limited")
    assert int((await rig.notify(first)).headers["Retry-After"]) > 0
    await rig.delivered(other_agent)


async def test_delivery_takes_a_slot(make_rig, release):
    rig = await make_rig(limits={"max_calls": 1})
    url = await rig.register()
    posting = asyncio.create_task(rig.notify(url))
    await eventually(lambda: rig.webhook.seen)
    assert await rig.refused(url) == (503, "overloaded")
    release.set()
    assert (await posting).status == 204


async def test_notification_that_has_passed_through_before_is_refused(rig):
    via = {"Via": f"1.1 {rig.gateway.state.client.via}"}
    assert await rig.refused(await rig.register(), headers=via) == (508, "loop_detected")


async def test_drain_lets_a_delivery_finish(make_rig, release):
    rig = await make_rig(limits={"drain_seconds": 30})
    posting = asyncio.create_task(rig.notify(await rig.register()))
    await eventually(lambda: rig.webhook.seen)
    draining = asyncio.create_task(rig.gateway.listeners.drain())
    await eventually(lambda: rig.gateway.state.draining)
    release.set()
    assert (await posting).status == 204
    await draining


async def test_delivery_that_outlasts_the_drain_is_503(rig, release):
    posting = asyncio.create_task(rig.refused(await rig.register()))
    await eventually(lambda: rig.webhook.seen)
    await rig.gateway.listeners.drain()
    assert await posting == (503, "overloaded")


async def test_agent_labels_are_bounded(rig, make_rig, monkeypatch):
    urls = [await rig.register(J1, agent) for agent in (J3, R3, R1)]
    monkeypatch.setattr(metrics, "AGENT_LABEL_SLOTS", 1)
    second = await make_rig()
    for url in urls:
        await second.delivered(url)
    counts = [second.gateway.metric("push_deliveries_total", agent=name) for name in (rig.agents[J3].name, "other")]
    assert counts == [1, 2]


async def test_seal_is_in_no_reply_log_line_metric_or_span(make_rig, make_agent, connect, capfd, monkeypatch):
    collector = await make_agent()
    collector.answer = lambda seen: web.Response(content_type="application/x-protobuf")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    rig = await make_rig(log_calls=True)
    url = await rig.register(J3, J1)
    path, gateway = url.removeprefix(RELAY_URL), rig.gateway
    replies = [await gateway.request(verb, path) for verb in ("GET", "PUT", "DELETE", "OPTIONS")]
    assert {reply.status for reply in replies} == {404}
    replies += [await rig.notify(url, STATUS_10), await rig.notify(url, b"{"), await rig.notify(url[:-2])]
    await rig.webhook.stop()
    replies += [await rig.notify(url), await gateway.get("/metrics"), await gateway.get("/agents")]
    said = [reply.body for reply in replies]
    for broken in (head(url, "x"), head(url, verb="P\0ST"), head(url + " x"), head(url + "x" * 20000)):
        reader, writer = await connect(rig, broken)
        said.append(await reader.read())
        writer.transport.abort()
        assert said[-1].split()[1] in (b"400", b"414")
    await asyncio.to_thread(gateway.state.tracer.close)
    said += [collector.calls[0].body, capfd.readouterr().err.encode()]
    assert b"delivery failed" in said[-1]
    for secret in (path[6:30], TOKEN, CREDENTIALS, "to=me"):
        assert secret.encode() not in b"".join(said)
