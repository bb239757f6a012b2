"""One caller cannot take every slot, every byte, or all the time of the event loop."""

import asyncio

import pytest

from gateway.runtime.pacer import Pacer
from gateway.runtime.quota import Quota
from tests.sockets import as_bytes, http_answer, http_request, nothing_is_held, settles
from tests.support import MESSAGE, eventually
from tests.upstream.wire import R1

CALLERS = {name: {"key": name} for name in ("noisy", "quiet", "late")}


def key(name):
    return {"A2A-Gateway-Key": name}


async def flood(gateway, raw, name, size):
    """Send until a call is refused. Gives the calls that reached the agent, each with the agent's end."""
    held, body = [], as_bytes({"message": MESSAGE}).ljust(size)
    while True:
        call = asyncio.create_task(gateway.post(gateway.base(raw) + "/message:send", body, headers=key(name)))
        before = len(raw.requests)
        await eventually(lambda call=call, before=before: call.done() or len(raw.requests) > before)
        if call.done():
            assert (call.result().reason, call.result().headers["Retry-After"]) == ("overloaded", "1")
            return held
        held.append((call, await raw.next_request()))


async def finish(held):
    for call, peer in held:
        peer.write(http_answer(R1.task()))
        assert (await call).status == 200


@pytest.mark.parametrize(
    ("limits", "size"),
    [({"max_calls": 24}, 0), ({"max_calls_per_agent": 24}, 0), ({"max_buffered_bytes": 240_000}, 10_000)],
)
async def test_caller_gets_no_more_than_its_share_while_others_call(make_gateway, raw, limits, size):
    gateway = await make_gateway(callers=CALLERS, limits=limits)
    noisy = await flood(gateway, raw, "noisy", size)
    quiet = await flood(gateway, raw, "quiet", size)
    assert (len(noisy), len(quiet)) == (21, 1)
    await finish(noisy)
    noisy = await flood(gateway, raw, "noisy", size)
    quiet += await flood(gateway, raw, "quiet", size)
    late = await flood(gateway, raw, "late", size)
    assert (len(noisy), len(quiet), len(late)) == (12, 9, 1)
    await finish(noisy + quiet + late)
    await nothing_is_held(gateway)


def test_caller_that_was_refused_is_owed_its_share_although_it_holds_nothing():
    quota = Quota()
    quota.add("noisy", 80)
    assert quota.admits("noisy", 5, 100, callers=2)
    assert not quota.admits("quiet", 30, 100, callers=2)
    assert not quota.admits("noisy", 5, 100, callers=2)


def test_shares_do_not_apply_while_half_of_the_limit_is_free():
    quota = Quota()
    for name in "abcdefghij":
        quota.add(name, 1)
    assert quota.admits("a", 40, 100, callers=10)
    assert not quota.admits("a", 41, 100, callers=10)


async def test_upload_to_a_mistyped_agent_holds_none_of_the_budget(gateway, dial):
    caller = await dial(gateway, http_request("/agents/bad%20name/message:send", b"x" * 60_000)[:-1])
    await eventually(lambda: gateway.metric("resolution_misses_total"))
    await settles(lambda: gateway.metric("buffered_bytes"))
    assert gateway.metric("buffered_bytes") == 0
    await caller.receives(b"A2A-Gateway-Error: invalid_address")


async def test_health_check_does_not_wait_for_a_crowd_of_middling_bodies(gateway, agent, dial):
    request = http_request(gateway.base(agent) + "/v1/message:send", {"values": [{}] * 20_000})
    callers = [await dial(gateway, request[:-1]) for _ in range(100)]
    health = await dial(gateway)
    await eventually(lambda: gateway.metric("buffered_bytes") > 100 * 59_000)
    answered_before = []
    health.on_data = lambda peer: answered_before.append(gateway.metric("requests_total"))
    for caller in callers:
        caller.write(request[-1:])
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    health.write(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    await health.receives(b" 200 ")
    assert answered_before[0] < 50
    await eventually(lambda: gateway.metric("requests_total", outcome="invalid_request") == 100)


async def test_callers_take_turns_to_have_their_bodies_parsed():
    pacer, order = Pacer(), []

    async def parse(caller):
        await pacer.turn(caller, 200_000)
        order.append(caller)

    tasks = [asyncio.create_task(parse(caller)) for caller in ["noisy"] * 5 + ["gone", "quiet"]]
    await asyncio.sleep(0)
    tasks.pop(5).cancel()
    await asyncio.gather(*tasks)
    assert order == ["noisy", "noisy", "quiet", "noisy", "noisy", "noisy"]
