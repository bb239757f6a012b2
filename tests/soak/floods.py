"""Floods of requests, answers and errors, each of which comes to more than the 256 MiB that the gateway holds."""

import asyncio
import contextlib
import itertools
import signal
from dataclasses import dataclass, field, replace

import orjson

from tests.soak.caller import Caller, new_call
from tests.soak.ledger import Plan
from tests.soak.load import crowd, lost_or_wrongly_refused, plain_calls, tally, unexpected
from tests.soak.stage import MIB, Stuck, report, until
from tests.soak.wire import DIALECTS, PAIRS

MAX_BODY_BYTES = 32 * MIB
TINY_VALUES = 999_900  # the rest of the request has a few too
FLOOD_PATIENCE_SECONDS = 300  # the tiny values take some 40 s to get through, and several times that on a busy machine
STALL_SECONDS = 15
WAVE_SECONDS = 2


@dataclass(frozen=True)
class Wave:
    """Calls that are alike and come at once, spread evenly over the dialect pairs."""

    count: int
    request_bytes: int = 0
    values: int = 0  # tiny ones, in the request's metadata
    first: str = ""  # character of the request's text
    plan: Plan = field(default_factory=lambda: Plan(echo=False))
    stall: float = 0

    def call(self, dialect, agent):
        return replace(new_call(dialect, agent, "send", self.plan), stall=self.stall)

    def template(self, dialect):
        """Return a request's body, split where its id goes. The calls share it, which keeps this process small."""
        model = self.call(dialect, "")

        def body(text):
            metadata = {"values": [{}] * self.values} if self.values else None
            return orjson.dumps(DIALECTS[dialect].request("send", model.id, text, metadata)[3])

        return body(self.first + "x" * max(self.request_bytes - len(body(self.first)), 1)).split(model.id.encode())


@dataclass(frozen=True)
class Flood:
    title: str
    waves: tuple
    # Answers can be made to wait, and sockets can take in middling requests, so some floods need no refusal.
    must_refuse: bool = False

    @property
    def count(self):
        return sum(wave.count for wave in self.waves)

    def at_most(self, count):
        """Shrink the waves in proportion, so that they have no more than `count` calls in all."""
        most = min(count, self.count)
        return replace(self, waves=tuple(replace(wave, count=wave.count * most // self.count) for wave in self.waves))


def requests(title, count, size=0, **shape):
    return Flood(title, (Wave(count, size, **shape),), must_refuse=True)


def unread(title, count, script, size):
    plan = Plan(script, padding=size, echo=False)
    return Flood(f"{title}, unread for {STALL_SECONDS} s", (Wave(count, plan=plan, stall=STALL_SECONDS),))


FLOODS = {
    "text": requests("32 MiB of text", 32, MAX_BODY_BYTES),
    # One such character makes Python store all of a string at four bytes a character.
    "emoji": requests("32 MiB of text with an emoji", 32, MAX_BODY_BYTES, first="😀"),
    "values": requests("a million tiny values", 112, values=TINY_VALUES),
    # Large bodies may be handled with more care than middling ones, which are then the dearest.
    "middling-values": requests(
        "a million tiny values and text, nearly 8 MiB in all", 48, 8 * MIB - 1024, values=TINY_VALUES, first="😀"
    ),
    "large-values": requests(
        "a million tiny values and text, 32 MiB in all", 32, MAX_BODY_BYTES, values=TINY_VALUES, first="😀"
    ),
    "large-answers": unread("answers of nearly 32 MiB", 32, "answer", MAX_BODY_BYTES - 1024),
    "large-errors": unread("errors of nearly 32 MiB", 32, "refuse", MAX_BODY_BYTES - 1024),
    "middling-answers": unread("answers of 1 MiB", 1000, "answer", MIB),
    "middling-errors": unread("errors of 1 MiB", 1000, "refuse", MIB),
    # The second wave takes the room that is kept for calls below 1 MiB, and holds it while the first is answered.
    "small-answers": Flood(
        "large requests with small answers",
        (Wave(48, 2_000_000), Wave(208, 900_000, plan=Plan(pause=2, echo=False))),
    ),
}


@contextlib.contextmanager
def stopped(agents):
    for agent in agents:
        agent.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for agent in agents:
            agent.signal(signal.SIGCONT)


def maker(caller, wave):
    """Return the function that makes a call of `wave`."""
    templates = {dialect: wave.template(dialect) for dialect in DIALECTS}
    return lambda call: caller.make(call, template=templates[call.dialect])


async def pour(stage, flood, makers):
    """Make the flood's calls. The agents are stopped meanwhile, so that they pile up however fast the gateway is."""
    calls = []
    async with asyncio.TaskGroup() as group:
        with stopped(stage.agents.values()):
            for wave, make in zip(flood.waves, makers, strict=True):
                pairs = sorted(itertools.islice(itertools.cycle(PAIRS), wave.count), key=lambda pair: pair[1])
                batch = [wave.call(*pair) for pair in pairs]
                calls.extend(batch)
                await crowd(group, make, batch, lambda *_: asyncio.sleep(0.2))
                if flood.must_refuse:
                    with contextlib.suppress(Stuck):  # the flood's own checks will say what is wrong
                        await until("a refusal", lambda: any(call.outcome for call in calls), 60)
                await asyncio.sleep(WAVE_SECONDS)
    return calls


def flood_problems(flood, calls, beside, notes):
    yield from lost_or_wrongly_refused(calls + beside, notes)
    outcomes = {call.outcome for call in calls}
    if flood.must_refuse and "overloaded" not in outcomes:
        yield "no call was refused as overloaded"
    if not flood.must_refuse and outcomes == {"overloaded"}:
        yield "every call was refused, so no answer was put to the test"


async def send_flood(stage, caller, flood):
    """Send one flood, and beside it plain calls to an agent that has no part in it."""
    narrow = any(wave.stall for wave in flood.waves)
    # The flood has connections of its own, so that their descriptors are free again for the next.
    async with Caller(stage.gateway.url, FLOOD_PATIENCE_SECONDS, narrow) as flooder:
        makers = [maker(flooder, wave) for wave in flood.waves]
        pouring, beside = asyncio.create_task(pour(stage, flood, makers)), []
        while not pouring.done():
            beside += await plain_calls(caller, 4, [(dialect, stage.bystander.name) for dialect in DIALECTS])
            await asyncio.sleep(0.1)
        calls = await pouring
        # A flood of requests may be refused whole, but what the limits allow must get through when it comes alone.
        alone = await makers[0](replace(flood.waves[0].call("jsonrpc-0.3", "rest-10"), stall=0))
    afterwards = [alone, *await plain_calls(caller, len(PAIRS))]
    problems = list(flood_problems(flood, calls, beside, stage.notes()))
    problems += (f"afterwards, {problem}" for problem in unexpected(afterwards))
    longest = [max(call.ended - call.started for call in group) for group in (calls, beside)]
    summary = f"{tally(calls)} in {longest[0]:.0f} s; beside it {tally(beside)}, the slowest in {longest[1]:.1f} s"
    return report(f"flood of {flood.title}: {summary}", problems)
