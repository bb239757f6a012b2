"""What the parts of the capacity run share: making many calls, and judging how they ended."""

import itertools
from collections import Counter

from tests.soak.caller import new_call
from tests.soak.checks import arrived_whole, show
from tests.soak.ledger import Plan
from tests.soak.wire import PAIRS

BATCH = 250  # connections opened at once; more would test the listen queue instead


def unexpected(calls):
    return (show(call) for call in calls if not arrived_whole(call))


def lost_or_wrongly_refused(calls, notes):
    """A call that an agent received must get its whole answer. Any other must have been refused as `overloaded`."""
    received = {note.id for note in notes if note.event == "received"}
    for call in calls:
        if call.id in received and not arrived_whole(call):
            yield f"although its agent received it, {show(call)}"
        elif call.id not in received and call.outcome != "overloaded":
            yield f"no agent received it, and {show(call)}"


def tally(calls):
    return ", ".join(f"{count} {outcome}" for outcome, count in Counter(call.outcome for call in calls).most_common())


async def plain_calls(caller, count, pairs=PAIRS):
    return [
        await caller.make(new_call(*pair, "send", Plan())) for pair in itertools.islice(itertools.cycle(pairs), count)
    ]


async def crowd(group, make, calls, arrived):
    """Start `calls` in batches. `arrived(batch, count)` waits for a batch that makes it `count` in all."""
    tasks = []
    for start in range(0, len(calls), BATCH):
        batch = calls[start : start + BATCH]
        tasks += [group.create_task(make(call)) for call in batch]
        await arrived(batch, len(tasks))
    return tasks
