"""What the soak's callers ask for: small calls in every dialect pair, and large answers that they read slowly."""

import asyncio
import contextlib
import itertools
from random import Random

from tests.soak import faults
from tests.soak.caller import Caller, new_call
from tests.soak.ledger import ABSENT, LARGE_BYTES, Plan
from tests.soak.wire import AGENTS, DIALECTS, PAIRS, STREAMING

WORKERS_PER_PAIR = 3
WORKERS = len(PAIRS) * WORKERS_PER_PAIR + len(AGENTS)
PATIENCE_SECONDS = 40
CLOSING_SHARE = 0.15
LAG_SECONDS = 0.02
# Each with its weight.
OPERATIONS = {"send": 40, "stream": 35, "get": 10, "cancel": 5, "subscribe": 10}
SCRIPTS = {"answer": 85, "refuse": 4, "reset": 3, "truncate": 3, "stop_early": 3, "hang": 2}
TEXT_REPEATS = {0: 50, 30: 45, 3000: 5}
TEXT = ' "é\n\u2028😀 data: \\ and more'


def pick(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


def invent(random, dialect, agent, gentle):
    """Return a call and how to make it. A `gentle` one gives neither end a reason to fail."""
    operation = pick(random, OPERATIONS)
    streaming = operation in STREAMING
    plan = Plan(chunks=random.randint(0, 8) if streaming else 1, pause=random.choice((0, 0, 0.005, 0.04)))
    plan.close = random.random() < CLOSING_SHARE
    options = {"filler": TEXT * pick(random, TEXT_REPEATS)}
    if not gentle:
        plan.script = pick(random, SCRIPTS)
        if random.random() < 0.02:
            agent = ABSENT
        # Most callers give up on a hanging agent; were all to wait for the timeout, little else would get done.
        if random.random() < (0.75 if plan.script == "hang" else 0.1):
            # From before the connection is made to well into a stream.
            options |= {"hang_up_after": 10 ** random.uniform(-3.5, -0.5), "halfway": random.random() < 0.15}
            if streaming and random.random() < 0.5:
                plan.script, plan.pause = "endless", 0.02
    return new_call(dialect, agent, operation, plan), options


def mixed_calls(random, pair, gentle):
    while True:
        yield invent(random, *pair, gentle)


def large_calls(random, agent):
    """Yield streams and whole answers in turn, which back up in the gateway while their agent closes behind them."""
    for operation in itertools.cycle(("stream", "send")):
        # The size varies, so that the close meets the gateway at any point between pausing and reading on.
        size = random.randint(LARGE_BYTES, 2 * LARGE_BYTES)
        chunks = random.randint(30, 300) if operation == "stream" else 1
        plan = Plan(chunks=chunks, padding=size // chunks + 1, close=True)
        call = new_call(random.choice(list(DIALECTS)), agent, operation, plan)
        call.lag = LAG_SECONDS
        yield call, {}


async def work(run, caller, calls, random, stop):
    while await faults.carry_on(stop, random.uniform(0, 0.25)):
        call, options = next(calls)
        run.calls.append(call)
        await caller.make(call, **options)


@contextlib.asynccontextmanager
async def flowing(run, url, random, stop, gentle=False):
    """Make calls until `stop` is set. Yields a caller and a task group for more, and waits for all of it to end."""
    async with (
        Caller(url, PATIENCE_SECONDS) as caller,
        Caller(url, PATIENCE_SECONDS, narrow=True) as laggard,
        asyncio.TaskGroup() as group,
    ):
        for pair in PAIRS * WORKERS_PER_PAIR:
            own = Random(random.random())
            group.create_task(work(run, caller, mixed_calls(own, pair, gentle), own, stop))
        for agent in AGENTS:
            own = Random(random.random())
            group.create_task(work(run, laggard, large_calls(own, agent), own, stop))
        yield caller, group
