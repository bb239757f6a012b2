"""Calls, streams and pushes in all dialect pairs, under faults, reloads and a last SIGTERM; then the ledgers are read.

Half of the agents speak TLS. Some answers are followed at once by a close, and some callers read slowly.
The seed fixes what each caller asks for and what is done to each agent, but not how these fall together in time.
"""

import argparse
import asyncio
import secrets
import signal
import time
from collections import Counter
from random import Random

import orjson

from tests.soak import faults, traffic, webhook
from tests.soak.caller import new_call
from tests.soak.checks import AFTERMATH_SECONDS, CHECKS, DROPS, FAULTS
from tests.soak.ledger import Plan, Run, total
from tests.soak.stage import MIB, conduct, report, staged, until
from tests.soak.wire import ALL_AGENTS, ALL_PAIRS, PAIRS_ACROSS_VERSIONS, TLS_AGENTS

PROGRESS_SECONDS = 30


async def show_progress(run, gateway, stop):
    while await faults.carry_on(stop, PROGRESS_SECONDS):
        tasks = total(await gateway.metrics(), "asyncio_tasks")
        memory = gateway.memory_bytes() / MIB
        print(f"  {len(run.calls)} calls, {len(run.faults)} faults, {memory:.1f} MiB, {tasks:.0f} tasks", flush=True)


async def storm(run, stage, random, seconds):
    """Run traffic, faults and reloads for a while, then let all of it end and look at the gateway."""
    stop = asyncio.Event()
    asyncio.get_running_loop().call_later(seconds, stop.set)
    async with traffic.flowing(run, stage, random, stop) as (_, group):
        # The agents of gRPC come last, and begin by dropping their connections.
        firsts = random.sample(FAULTS, len(FAULTS)) + random.sample(DROPS, len(DROPS))
        for agent, first in zip(stage.agents.values(), firsts, strict=True):
            group.create_task(faults.trouble(run, agent, first, Random(random.random()), stop))
        group.create_task(faults.reload(run, stage, Random(random.random()), stop))
        group.create_task(show_progress(run, stage.gateway, stop))
    return await stage.rest()


async def terminate(run, stage, random):
    """Send SIGTERM while every pair has a stream open and a slow call or delivery under way, and new calls come."""
    gateway, stop = stage.gateway, asyncio.Event()
    # What the last faults left behind must not be taken for harm done by the shutdown.
    await asyncio.sleep(max(fault.ended for fault in run.faults) + AFTERMATH_SECONDS - time.monotonic())
    async with traffic.flowing(run, stage, random, stop, gentle=True) as (caller, group):

        def start(calls):
            run.calls += calls
            for call in calls:
                group.create_task(caller.make(call))
            return calls

        streams = start([new_call(*pair, "stream", Plan("endless", pause=0.1)) for pair in ALL_PAIRS])
        await until("the last streams to open", lambda: all(call.chunks or call.outcome for call in streams))
        start([new_call(*pair, "send", Plan(pause=2)) for pair in ALL_PAIRS])
        start([traffic.pushing_call(stage, pair, "send", pushes=1, pause=2) for pair in PAIRS_ACROSS_VERSIONS])
        await asyncio.sleep(1)
        run.terminated = time.monotonic()
        gateway.signal(signal.SIGTERM)
        await asyncio.sleep(1.5)
        stop.set()
        await until("the gateway to exit", lambda: gateway.popen.poll() is not None, faults.DRAIN_SECONDS + 10)
    run.exit_code = gateway.popen.returncode


def summarize(run):
    print(f"\n{len(run.calls)} calls:", dict(Counter(call.outcome for call in run.calls).most_common()))
    posts = Counter(note.status for note in run.notes if note.event == "post_ended")
    print(f"{len(run.arrivals)} notifications arrived; the statuses of the posts:", dict(posts))
    print(f"{len(run.faults)} faults:", dict(Counter(fault.kind for fault in run.faults)))
    print(f"{len(run.reloads)} reloads, {sum(not reload.good for reload in run.reloads)} of them with a bad file")
    print("after SIGTERM:", dict(Counter(call.outcome for call in run.calls if call.ended >= run.terminated)))
    for name, rest in (("after warm-up", run.warm), ("at the end", run.last)):
        print(
            f"at rest {name}: {rest.rss_bytes / MIB:.1f} MiB, {rest.value('asyncio_tasks'):.0f} tasks, "
            f"{rest.descriptors} descriptors and {rest.agent_connections} connections to agents"
        )
    print()


async def soak(directory, seconds, seed):
    print(f"Soaking for {seconds} s with --seed {seed}", flush=True)
    random, run = Random(seed), Run(workers=traffic.WORKERS)
    warm_up = min(seconds / 3, 120)
    async with staged(directory, TLS_AGENTS, ALL_AGENTS) as stage, webhook.listening(run, stage.webhook):
        await stage.gateway.start(faults.settings(stage, generation=1))
        try:
            run.warm = await storm(run, stage, random, warm_up)
            run.last = await storm(run, stage, random, seconds - warm_up)
            await terminate(run, stage, random)
        finally:
            (directory / "run.json").write_bytes(orjson.dumps(run, default=sorted))
        run.notes, run.log = stage.notes(), stage.gateway.log()
    summarize(run)
    verdicts = [report(name, check(run)) for name, check in CHECKS.items()]
    return all(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="of traffic with faults (default 600, at least 20)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a new one")
    arguments = parser.parse_args()
    if arguments.seconds < 20:
        parser.error("--seconds must be at least 20, or there is no time for every kind of fault")
    conduct(lambda directory: soak(directory, arguments.seconds, arguments.seed))
