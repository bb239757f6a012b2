"""What the soak's callers ask for: small calls in every dialect pair, large answers read slowly, and pushes."""

import asyncio
import contextlib
import itertools
from random import Random

from tests.soak import faults, webhook
from tests.soak.caller import Caller, new_call
from tests.soak.grpc_caller import GrpcCaller
from tests.soak.ledger import ABSENT, LARGE_BYTES, Plan
from tests.soak.wire import ALL_AGENTS, ALL_DIALECTS, ALL_PAIRS, PAIRS, PAIRS_ACROSS_VERSIONS, STREAMING

# Calls over gRPC share a connection, so it is the pairs of HTTP that need several workers to fill a pool.
MIXED_PAIRS = ALL_PAIRS + 2 * PAIRS
WORKERS = len(MIXED_PAIRS) + 2 * len(ALL_AGENTS)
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
    plan.close, plan.subscribes = random.random() < CLOSING_SHARE, operation == "subscribe"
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
        call = new_call(random.choice(list(ALL_DIALECTS)), agent, operation, plan)
        call.lag = LAG_SECONDS
        yield call, {}


def pushing_call(stage, pair, operation, pushes, pause):
    """`pause` is how long the webhook takes to answer."""
    call = new_call(*pair, operation, Plan(pushes=pushes))
    call.webhook = webhook.url(stage.webhook_port, ALL_DIALECTS[call.dialect], call.id, pause)
    return call


def pushing_calls(random, stage, agent):
    """Yield calls whose agent notifies a webhook of the other version."""
    for pair in itertools.cycle(pair for pair in PAIRS_ACROSS_VERSIONS if pair[1] == agent):
        operation, pause = random.choice(("send", "stream")), random.choice((0, 0, 0.05))
        yield pushing_call(stage, pair, operation, random.randint(1, 4), pause), {}


class AnyCaller:
    """Makes each call over its own binding."""

    def __init__(self, http, grpc):
        self.http, self.grpc = http, grpc

    async def make(self, call, **options):
        await (self.grpc if ALL_DIALECTS[call.dialect].grpc else self.http).make(call, **options)


@contextlib.asynccontextmanager
async def calling(gateway, narrow=False):
    async with (
        Caller(gateway.url, PATIENCE_SECONDS, narrow) as http,
        GrpcCaller(gateway.grpc_port, PATIENCE_SECONDS, narrow) as grpc,
    ):
        yield AnyCaller(http, grpc)


async def work(run, caller, calls, random, stop):
    while await faults.carry_on(stop, random.uniform(0, 0.25)):
        call, options = next(calls)
        run.calls.append(call)
        await caller.make(call, **options)


@contextlib.asynccontextmanager
async def flowing(run, stage, random, stop, gentle=False):
    """Make calls until `stop` is set. Yields a caller and a task group for more, and waits for all of it to end."""
    async with (
        calling(stage.gateway) as caller,
        calling(stage.gateway, narrow=True) as laggard,
        asyncio.TaskGroup() as group,
    ):
        for pair in MIXED_PAIRS:
            own = Random(random.random())
            group.create_task(work(run, caller, mixed_calls(own, pair, gentle), own, stop))
        for agent in ALL_AGENTS:
            own = Random(random.random())
            group.create_task(work(run, laggard, large_calls(own, agent), own, stop))
            own = Random(random.random())
            group.create_task(work(run, caller, pushing_calls(own, stage, agent), own, stop))
        yield caller, group
