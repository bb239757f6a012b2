"""Fill a gateway whose address space is capped at 1 GiB: open streams, floods of bodies, and a hanging agent.

Exits with 1 when a check fails, and also when the descriptor limit allows fewer streams than were asked for.
"""

import argparse
import asyncio
import contextlib
import gc
import itertools
import resource
import signal
import statistics
from collections import Counter
from dataclasses import replace

import orjson

from tests.soak.caller import Caller, new_call
from tests.soak.checks import log_problems, show
from tests.soak.ledger import Plan
from tests.soak.stage import MIB, Stuck, conduct, report, staged, until
from tests.soak.wire import DIALECTS, PAIRS

MEMORY_BYTES = 1024 * MIB
MAX_BODY_BYTES = 32 * MIB
TINY_VALUES = 999_900  # the rest of the request has a few too
SPARE_DESCRIPTORS = 300  # for plain calls, the flood and the gateway's own files
BATCH = 250  # connections opened at once; more would test the listen queue instead
HANGING_CALLS = 5000
ROUNDS = 5
TIMED_CALLS = 3000
PATIENCE_SECONDS = 600
FLOOD_PATIENCE_SECONDS = 300  # the tiny values take some 40 s to get through, and several times that on a busy machine

# name: (calls at once, tiny values, first character of the text, size of the request, size of the answer).
# Each comes to well over the 256 MiB that the gateway holds at once.
FLOODS = {
    "32 MiB of text": (32, 0, "", MAX_BODY_BYTES, 0),
    # One such character makes Python store all of a string at four bytes a character.
    "32 MiB of text with an emoji": (32, 0, "😀", MAX_BODY_BYTES, 0),
    "a million tiny values": (112, TINY_VALUES, "", 0, 0),
    # Large bodies may be handled with more care than middling ones, which are then the dearest.
    "a million tiny values and text, nearly 8 MiB in all": (48, TINY_VALUES, "😀", 8 * MIB - 1024, 0),
    "a million tiny values and text, 32 MiB in all": (32, TINY_VALUES, "😀", MAX_BODY_BYTES, 0),
    "answers of nearly 32 MiB": (32, 0, "", 0, MAX_BODY_BYTES - 1024),
}


def unexpected(calls, allowed=("ok",)):
    for call in calls:
        whole = call.finished and call.chunks == [1] and call.owners == {call.id}
        if call.outcome not in allowed or (call.outcome == "ok" and not whole):
            yield show(call)


def tally(calls):
    return ", ".join(f"{count} {outcome}" for outcome, count in Counter(call.outcome for call in calls).most_common())


async def plain_calls(caller, count, pairs=PAIRS):
    return [
        await caller.make(new_call(*pair, "send", Plan())) for pair in itertools.islice(itertools.cycle(pairs), count)
    ]


async def crowd(group, caller, calls, arrived):
    """Start `calls` in batches. `arrived(batch, count)` waits for a batch that makes it `count` in all."""
    tasks = []
    for start in range(0, len(calls), BATCH):
        batch = calls[start : start + BATCH]
        tasks += [group.create_task(caller.make(call)) for call in batch]
        await arrived(batch, len(tasks))
    return tasks


def flood_body(call, values, first, size):
    def body(text):
        metadata = {"values": [{}] * values} if values else None
        return orjson.dumps(DIALECTS[call.dialect].request("send", call.id, text, metadata)[3])

    return body(first + "x" * max(size - len(body(first)), 1))


async def dam(agents, calls, seconds):
    """Stop the agents, so that bodies pile up in the gateway however fast it is, until a call is turned away."""
    for agent in agents:
        agent.signal(signal.SIGSTOP)
    with contextlib.suppress(Stuck):  # the flood's own checks will say what is wrong
        await until("a refusal", lambda: any(call.outcome for call in calls), seconds)
    await asyncio.sleep(2)
    for agent in agents:
        agent.signal(signal.SIGCONT)


async def flood(stage, caller, name):
    """Send one flood, and beside it plain calls to an agent that has no part in it."""
    count, values, first, size, answer_size = FLOODS[name]
    plan = Plan(padding=answer_size, echo=False)
    # The calls of a dialect share an id and so a body, which keeps this process small.
    models = {dialect: new_call(dialect, "", "send", plan) for dialect in DIALECTS}
    bodies = {dialect: flood_body(call, values, first, size) for dialect, call in models.items()}
    calls = [
        replace(models[dialect], agent=agent, owners=set(), chunks=[])
        for dialect, agent in sorted(PAIRS * (count // len(PAIRS)), key=lambda pair: pair[1])
    ]
    stall = dam(stage.agents.values(), calls, 0 if answer_size else 60)
    wave = asyncio.gather(stall, *(caller.make(call, body=bodies[call.dialect]) for call in calls))
    beside = []
    while not wave.done():
        beside += await plain_calls(caller, 4, [(dialect, stage.bystander.name) for dialect in DIALECTS])
        await asyncio.sleep(0.1)
    await wave
    problems = list(unexpected(calls + beside, ("ok", "overloaded")))
    outcomes = {call.outcome for call in calls}
    # Answers can be passed on as fast as they come, so there may be no need to refuse any.
    if "overloaded" not in outcomes and not answer_size:
        problems.append("no call was refused as overloaded")
    # The flood may be refused whole, but what the limits allow must get through when it comes alone.
    alone = replace(models["jsonrpc-0.3"], agent="rest-10", owners=set(), chunks=[])
    await caller.make(alone, body=bodies[alone.dialect])
    afterwards = [alone, *await plain_calls(caller, len(PAIRS))]
    problems += (f"afterwards, {problem}" for problem in unexpected(afterwards))
    longest = [max(call.ended - call.started for call in group) for group in (calls, beside)]
    summary = f"{tally(calls)} in {longest[0]:.0f} s; beside it {tally(beside)}, the slowest in {longest[1]:.1f} s"
    return report(f"flood of {name}: {summary}", problems)


async def hold_streams(stage, count):
    gateway, verdicts = stage.gateway, []
    streams = [new_call(*pair, "stream", Plan("hold")) for pair in itertools.islice(itertools.cycle(PAIRS), count)]

    async def opened(batch, _):
        await until("streams to open", lambda: all(call.chunks or call.outcome for call in batch))

    async with (
        Caller(gateway.url, PATIENCE_SECONDS) as holder,
        Caller(gateway.url, FLOOD_PATIENCE_SECONDS) as caller,
        asyncio.TaskGroup() as group,
    ):
        await plain_calls(caller, 10 * len(PAIRS))
        idle = gateway.memory_bytes()
        await crowd(group, holder, streams, opened)
        if not report(f"{count} streams are open", (show(call) for call in streams if call.outcome)):
            raise Stuck("not all streams opened")
        await gateway.reaches("active_streams", count)
        full = gateway.memory_bytes()
        each = (full - idle) / count / 1024
        print(f"      RSS {idle / MIB:.0f} MiB idle, {full / MIB:.0f} MiB now: {each:.1f} KiB a stream")
        calls = await plain_calls(caller, 50 * len(PAIRS))
        verdicts.append(report(f"plain calls beside the streams: {tally(calls)}", unexpected(calls)))
        for name in FLOODS:
            verdicts.append(await flood(stage, caller, name))
            peaks = [gateway.memory_bytes(field) / MIB for field in ("VmHWM", "VmPeak")]
            print("      peak so far: RSS {:.0f} MiB, address space {:.0f} MiB".format(*peaks), flush=True)
        for agent in stage.agents.values():
            agent.signal(signal.SIGUSR2)
        await until("the streams to end", lambda: all(call.ended for call in streams), 120)
    verdicts.append(report(f"the streams outlived the floods and ended well: {tally(streams)}", unexpected(streams)))
    await gateway.reaches("buffered_bytes", 0)
    return all(verdicts)


async def p99(caller, agent, failed):
    pairs = [(dialect, agent) for dialect in DIALECTS]
    await plain_calls(caller, 100, pairs)
    gc.disable()  # this process holds the hanging calls too, and its pauses are not the gateway's
    try:
        calls = await plain_calls(caller, TIMED_CALLS, pairs)
    finally:
        gc.enable()
    failed += unexpected(calls)
    return statistics.quantiles([call.ended - call.started for call in calls], n=100)[-1]


async def hang_one_agent(stage):
    """Time calls to one agent with and without another hanging, in turns, so that both meet the same noise."""
    gateway, problems, ratios = stage.gateway, [], []
    hanging, healthy = stage.agents["jsonrpc-03"], "jsonrpc-10"

    def received():
        return hanging.ledger.read_bytes().count(b'"received"')

    async with Caller(gateway.url, PATIENCE_SECONDS) as holder, Caller(gateway.url, 30) as caller:
        for _ in range(ROUNDS):
            usual, before = await p99(caller, healthy, problems), received()
            dialects = itertools.islice(itertools.cycle(DIALECTS), HANGING_CALLS)
            calls = [new_call(dialect, hanging.name, "send", Plan("hang")) for dialect in dialects]

            async def delivered(_, count, before=before):
                await until("calls to reach the hanging agent", lambda: received() >= before + count)

            async with asyncio.TaskGroup() as group:
                tasks = await crowd(group, holder, calls, delivered)
                loaded = await p99(caller, healthy, problems)
                problems += (f"{show(call)}, but should hang" for call in calls if call.outcome)
                for task in tasks:
                    task.cancel()
            await stage.rest()
            ratios.append(loaded / usual)
            print(f"      p99 {usual * 1000:.2f} ms as usual, {loaded * 1000:.2f} ms beside the hang", flush=True)
    ratio = statistics.median(ratios)
    if ratio > 2:
        problems.append("that is more than twice")
    name = f"with one agent hanging on {HANGING_CALLS} calls, another's p99 is {ratio:.2f} times its usual"
    return report(f"{name} (median of {ROUNDS} rounds)", problems)


async def capacity(directory, wanted, only):
    # The processes inherit this. The hard limit is the machine's to set.
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    count = min(wanted, (limit - SPARE_DESCRIPTORS) // 2)
    parts = {"streams": lambda stage: hold_streams(stage, count), "hang": hang_one_agent}
    verdicts = []
    for name in [only] if only else parts:
        async with staged(directory / name) as stage:
            await stage.gateway.start(stage.settings(), MEMORY_BYTES)
            verdicts.append(await parts[name](stage))
            verdicts.append(report("the gateway logged no crash", log_problems(stage.gateway.log())))
    if count < wanted and only != "hang":
        print(
            f"SHORT of {wanted} streams: {count} were held. A stream takes two descriptors in the gateway, and the "
            f"hard limit here is {limit}; {wanted} streams need {2 * wanted + SPARE_DESCRIPTORS} (ulimit -Hn)."
        )
        return False
    return all(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.soak.capacity", description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000, help="to hold open (default 10000)")
    parser.add_argument("--only", choices=("streams", "hang"), help="run one of the two parts")
    arguments = parser.parse_args()
    if arguments.streams < 1:
        parser.error("--streams must be at least 1")
    conduct(lambda directory: capacity(directory, arguments.streams, arguments.only))
