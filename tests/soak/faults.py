"""What is done to the agents and to the gateway's settings while the traffic runs."""

import asyncio
import contextlib
import itertools
import signal
import time

import orjson

from tests.soak.checks import FAULTS
from tests.soak.ledger import ABSENT, GENERATION_HEADER, Fault, Reload

# Short enough for a frozen agent to outlast, and long enough for a busy machine not to trip by itself.
TIMEOUT_SECONDS = 5
DRAIN_SECONDS = 6
# Each file brings a new key for the push relay, and keeps this many in all.
SEAL_KEYS = 20
# Each turns a good file into a bad one; None removes it.
SPOILERS = (
    lambda text: text[:-10],
    lambda text: text.replace(b'"limits"', b'"limitz"'),
    lambda text: text.replace(b'"drain_seconds":', b'"drain_seconds":"soon","validations":'),
    lambda text: None,
)


def settings(stage, generation):
    """Each file has the gateway tell the agents its number, so their ledgers show which one was in force."""
    result = stage.settings(headers={GENERATION_HEADER: str(generation)})
    # A host with no card there, which no fault touches.
    result["agents"][ABSENT] = {"url": f"{stage.bystander.url}/nobody"}
    result["grpc_listen"] = f"127.0.0.1:{stage.gateway.grpc_port}"
    keys = [f"soak-seal-key-{generation - age:032}" for age in range(SEAL_KEYS)]
    result["push_relay"] = {"url": stage.gateway.url, "keys": keys, "webhooks": ["127.0.0.1"]}
    timeouts = ("call_timeout_seconds", "card_timeout_seconds", "stream_idle_seconds")
    result["limits"] = dict.fromkeys(timeouts, TIMEOUT_SECONDS) | {
        "keepalive_seconds": 1,
        "drain_seconds": DRAIN_SECONDS,
    }
    return result


async def carry_on(stop, seconds):
    """Sleep, and say whether the phase is still running."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), seconds)
    return not stop.is_set()


async def restart(agent, random):
    agent.kill()
    await asyncio.sleep(random.uniform(0, 1.5))
    await agent.start()


async def stall(agent, seconds):
    agent.signal(signal.SIGSTOP)
    await asyncio.sleep(seconds)
    agent.signal(signal.SIGCONT)


async def cut(agent, _):
    agent.signal(signal.SIGUSR1)


DEEDS = {
    "restart": restart,
    "pause": lambda agent, random: stall(agent, random.uniform(0.2, 2)),
    "freeze": lambda agent, random: stall(agent, TIMEOUT_SECONDS + random.uniform(0.5, 1.5)),
    "cut": cut,
}


async def trouble(run, agent, first, random, stop):
    """Trouble one agent now and then. Each agent starts with another fault, so a short run has them all."""
    kind, calm = first, random.uniform(1, 3)
    while await carry_on(stop, calm):
        started = time.monotonic()
        await DEEDS[kind](agent, random)
        run.faults.append(Fault(agent.name, kind, started, time.monotonic()))
        kind, calm = random.choice(FAULTS), random.uniform(3, 15)


async def reload(run, stage, random, stop):
    """Send SIGHUP now and then, with good and bad files in turn."""
    gateway = stage.gateway
    for good in itertools.cycle((True, False)):
        if not await carry_on(stop, random.uniform(0.5, 3)):
            return
        generation = len(run.reloads) + 2
        earlier = sum(reload.good == good for reload in run.reloads)
        text = orjson.dumps(settings(stage, generation))
        text = text if good else SPOILERS[earlier % len(SPOILERS)](text)
        if text is None:
            gateway.config.unlink()
        else:
            gateway.config.write_bytes(text)
        gateway.signal(signal.SIGHUP)
        await gateway.reaches("config_reloads_total", earlier + 1, outcome="ok" if good else "failed")
        await gateway.reaches("config_last_reload_successful", int(good))
        run.reloads.append(Reload(generation, good, time.monotonic()))
