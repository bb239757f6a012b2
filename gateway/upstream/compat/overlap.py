"""Joining a task that was read separately to the events of a subscription that was already open.

The agent goes on working while the task is read, so the task may already hold the first events. A client that applied
those again would get a chunk of text twice.
"""

from collections import defaultdict

from gateway.protocol.schemas import Json, Payload
from gateway.protocol.states import RUNNING


def without_overlap(task: Json, payloads: list[Payload], received_before: int) -> list[Payload]:
    """The events that `task` does not hold yet. The first `received_before` of them arrived before the task did."""
    events = [payload.value for payload in payloads]
    chunks: defaultdict[str, list[int]] = defaultdict(list)
    for index, event in enumerate(events):
        if update := event.get("artifactUpdate"):
            chunks[update["artifact"].get("artifactId")].append(index)
    held = set(_held_statuses(task, events))
    for artifact in task.get("artifacts", ()):
        indexes = chunks.get(artifact.get("artifactId"), [])
        updates = [events[index]["artifactUpdate"] for index in indexes]
        # A chunk without `append` replaces the artifact, so the chunks from there on rebuild it correctly.
        if all(update.get("append") for update in updates):
            expected = sum(index < received_before for index in indexes)
            held.update(indexes[: _held_chunks(artifact.get("parts", []), updates, expected)])
    return [payload for index, payload in enumerate(payloads) if index not in held]


def _held_chunks(parts: list[Json], updates: list[Json], expected: int) -> int:
    """How many of the first updates `parts` ends with. Where equal chunks leave a choice, `expected` decides."""
    counts, appended = [], []
    for count, update in enumerate(updates, 1):
        if not update["artifact"].get("parts"):
            break  # its parts could not be read
        appended += update["artifact"]["parts"]
        start = len(parts) - len(appended)
        if start >= 0 and all(parts[start + offset] == part for offset, part in enumerate(appended)):
            counts.append(count)
    return min(counts if expected else [0, *counts], key=lambda count: abs(count - expected), default=0)


def _held_statuses(task: Json, events: list[Json]) -> list[int]:
    """Progress reports whose message is in the task. Any other status changes nothing when it is applied twice."""
    messages = [*task.get("history", ()), task["status"].get("message", {})]
    known = {message["messageId"] for message in messages if message.get("messageId")}
    statuses = (
        (index, event["statusUpdate"]["status"]) for index, event in enumerate(events) if "statusUpdate" in event
    )
    return [
        index
        for index, status in statuses
        if status["state"] in RUNNING and status.get("message", {}).get("messageId") in known
    ]
