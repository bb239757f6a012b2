"""The rate limiter, in memory and against a scripted store on loopback."""

import asyncio
from collections import Counter

import pytest

from gateway.config.values import Rate
from gateway.core import ratelimit
from gateway.core.ratelimit import RateLimiter
from gateway.protocol.errors import GatewayError
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics
from tests.support import Clock


class Store:
    """It speaks enough RESP to count, and answers a count only while `answering` is set."""

    def __init__(self):
        self.counts, self.trips = Counter(), []
        self.asked, self.answering = asyncio.Event(), asyncio.Event()
        self.answering.set()

    async def serve(self, reader, writer):
        try:
            while line := await reader.readline():
                words = [await reader.readexactly(int((await reader.readline())[1:]) + 2) for _ in range(int(line[1:]))]
                writer.write(await self._reply(*(word[:-2].decode() for word in words)))
        except OSError:
            pass
        finally:
            writer.close()

    async def _reply(self, command, *arguments):
        if command != "EVAL":
            return b"+OK\r\n"
        _, _, key, seconds, hits = arguments
        self.trips.append(key.split("/")[2])
        self.asked.set()
        await self.answering.wait()
        self.counts[key] += int(hits)
        return b"*2\r\n:%d\r\n:%d\r\n" % (self.counts[key], int(seconds) * 1000)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def limiter(clock):
    limiter = RateLimiter(Metrics(), Log("json"), clock)
    yield limiter
    await limiter.close()


@pytest.fixture
async def store(limiter):
    store = Store()
    async with await asyncio.start_server(store.serve, "127.0.0.1", 0) as server:
        limiter.use_store(f"valkey://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield store
        store.answering.set()
        await limiter.close()
        await asyncio.sleep(0.01)


async def retry_after(limiter, who, amount=2, kind="caller"):
    """It is 0 for a request that may pass."""
    try:
        await limiter.spend(Rate(amount, 60), kind, who, "rate_limit")
    except GatewayError as error:
        return error.retry_after
    return 0


async def test_window_in_memory_starts_with_its_first_request(limiter, clock):
    assert [await retry_after(limiter, "ann") for _ in range(3)] == [0, 0, 60]
    clock.advance(59.5)
    assert await retry_after(limiter, "ann") == 1
    clock.advance(1)
    assert [await retry_after(limiter, "ann") for _ in range(3)] == [0, 0, 60]


async def test_flood_of_addresses_is_bounded_and_does_not_reset_a_callers_count(limiter, monkeypatch):
    monkeypatch.setattr(ratelimit, "_MAX_WINDOWS", 10)
    await retry_after(limiter, "ann", 1)
    for number in range(11):
        await retry_after(limiter, f"10.0.0.{number}", 1, "validate")
    assert await retry_after(limiter, "10.0.0.0", 1, "validate") == 0
    assert await retry_after(limiter, "ann", 1) == 60


async def test_keys_are_those_that_earlier_releases_count_in(limiter, store):
    await retry_after(limiter, "ann")
    assert store.counts == {"a2a-gateway:LIMITER/caller/ann/2/60/second": 1}


async def test_caller_over_its_limit_costs_no_round_trip_until_its_window_ends(limiter, store, clock):
    assert [await retry_after(limiter, "ann") for _ in range(10)] == [0, 0] + [60] * 8
    assert store.trips == ["ann"] * 2
    clock.advance(61)
    store.counts.clear()
    assert await retry_after(limiter, "ann") == 0


async def test_flood_from_one_caller_puts_one_command_ahead_of_another_caller(limiter, store):
    store.answering.clear()
    first = asyncio.create_task(retry_after(limiter, "ann", 100))
    await store.asked.wait()
    rest = asyncio.gather(*(retry_after(limiter, who, 100) for who in ["ann"] * 600 + ["bob"]))
    store.answering.set()
    assert [await first, *await rest] == [0] * 100 + [60] * 501 + [0]
    assert store.trips == ["ann", "ann", "bob"]


async def test_caller_that_hangs_up_does_not_disturb_those_counted_with_it(limiter, store):
    gone, stays = (asyncio.create_task(retry_after(limiter, "ann")) for _ in range(2))
    await asyncio.sleep(0)
    gone.cancel()
    assert await stays == 0


async def test_silent_store_is_waited_for_once_and_tried_again_later(limiter, store, clock):
    store.answering.clear()
    first = asyncio.create_task(retry_after(limiter, "ann"))
    await store.asked.wait()
    assert await asyncio.gather(first, *(retry_after(limiter, "ann") for _ in range(3))) == [0, 0, 60, 60]
    assert await retry_after(limiter, "bob") == 0
    store.answering.set()
    clock.advance(3)
    await retry_after(limiter, "cy")
    await retry_after(limiter, "di")
    assert store.trips == ["ann", "cy", "di"]
