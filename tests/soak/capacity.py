"""Fill a gateway whose address space is capped at 1 GiB: open streams, floods of bodies, and a hanging agent.

The run sizes itself to the descriptor limit and says so. It exits with 1 when a check fails.
"""

import argparse
import asyncio
import gc
import itertools
import resource
import signal
import statistics

from tests.soak.caller import Caller, new_call
from tests.soak.checks import log_problems, show
from tests.soak.floods import FLOOD_PATIENCE_SECONDS, FLOODS, send_flood
from tests.soak.ledger import Plan
from tests.soak.load import crowd, plain_calls, tally, unexpected
from tests.soak.sizes import STREAMS, TooFewDescriptors, fit
from tests.soak.stage import MIB, Stuck, conduct, report, staged, until
from tests.soak.wire import DIALECTS, PAIRS

MEMORY_BYTES = 1024 * MIB
ROUNDS = 5
TIMED_CALLS = 3000
PATIENCE_SECONDS = 600


async def hold_streams(stage, sizes):
    gateway, verdicts, count = stage.gateway, [], sizes.streams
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
        await crowd(group, holder.make, streams, opened)
        if not report(f"{count} streams are open", (show(call) for call in streams if call.outcome)):
            raise Stuck("not all streams opened")
        await gateway.reaches("active_streams", count)
        full = gateway.memory_bytes()
        each = (full - idle) / count / 1024
        print(f"      RSS {idle / MIB:.0f} MiB idle, {full / MIB:.0f} MiB now: {each:.1f} KiB a stream")
        calls = await plain_calls(caller, 50 * len(PAIRS))
        verdicts.append(report(f"plain calls beside the streams: {tally(calls)}", unexpected(calls)))
        for flood in sizes.floods.values():
            verdicts.append(await send_flood(stage, caller, flood))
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


async def hang_one_agent(stage, sizes):
    """Time calls to one agent with and without another hanging, in turns, so that both meet the same noise."""
    gateway, problems, ratios = stage.gateway, [], []
    hanging, healthy = stage.agents["jsonrpc-03"], "jsonrpc-10"

    def received():
        return hanging.ledger.read_bytes().count(b'"received"')

    async with Caller(gateway.url, PATIENCE_SECONDS) as holder, Caller(gateway.url, 30) as caller:
        for _ in range(ROUNDS):
            usual, before = await p99(caller, healthy, problems), received()
            dialects = itertools.islice(itertools.cycle(DIALECTS), sizes.hanging)
            calls = [new_call(dialect, hanging.name, "send", Plan("hang")) for dialect in dialects]

            async def delivered(_, count, before=before):
                await until("calls to reach the hanging agent", lambda: received() >= before + count)

            async with asyncio.TaskGroup() as group:
                tasks = await crowd(group, holder.make, calls, delivered)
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
    name = f"with one agent hanging on {sizes.hanging} calls, another's p99 is {ratio:.2f} times its usual"
    return report(f"{name} (median of {ROUNDS} rounds)", problems)


async def capacity(directory, sizes, only):
    parts = {"streams": hold_streams, "hang": hang_one_agent}
    verdicts = []
    for name in [only] if only else parts:
        async with staged(directory / name) as stage:
            await stage.gateway.start(stage.settings(), MEMORY_BYTES)
            verdicts.append(await parts[name](stage, sizes))
            verdicts.append(report("the gateway logged no crash", log_problems(stage.gateway.log())))
    return all(verdicts)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.capacity", description=__doc__)
    parser.add_argument("--streams", type=int, help=f"to hold open (default {STREAMS}, or as many as fit)")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--only", choices=("streams", "hang"), help="run one of the two parts")
    part.add_argument(
        "--flood", choices=FLOODS, metavar="NAME", help=f"run one flood beside the streams: {', '.join(FLOODS)}"
    )
    arguments = parser.parse_args()
    if arguments.streams is not None and arguments.streams < 1:
        parser.error("--streams must be at least 1")
    # The processes inherit this. The hard limit is the machine's to set.
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    try:
        sizes = fit(limit, [arguments.flood] if arguments.flood else FLOODS, arguments.streams)
    except TooFewDescriptors as error:
        parser.error(str(error))
    print(sizes, flush=True)
    conduct(lambda directory: capacity(directory, sizes, "streams" if arguments.flood else arguments.only))


if __name__ == "__main__":
    main()
