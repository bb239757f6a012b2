"""Reads what an agent posted, and writes it in the version of the webhook. It does no I/O."""

from typing import Any, NamedTuple

from gateway.protocol.bindings.dialect import Version
from gateway.protocol.errors import Malformed
from gateway.protocol.jsontext import JsonLimits, dumps, loads
from gateway.protocol.schemas import JSON03, V1, CodecContext, Json, Payload
from gateway.protocol.schemas.objects import EVENT_BY_WRAPPER


class Notification(NamedTuple):
    document: Json
    size: int
    version: Version | None
    """The body alone tells it, since agents do not always post in the version of their card. None if it is neither."""
    task_ids: list[Any]
    """Each id by which it names its task."""

    @classmethod
    def parse(cls, body: bytes, limits: JsonLimits) -> "Notification":
        """Raises InvalidJson or Malformed."""
        if type(document := loads(body, limits)) is not dict:
            raise Malformed("must be an object")
        wrapped = [value for key, value in document.items() if key in EVENT_BY_WRAPPER and type(value) is dict]
        if len(wrapped) > 1:
            raise Malformed("must hold one event")
        inner = wrapped[0] if wrapped else document
        version: Version | None = "1.0" if wrapped else "0.3" if "kind" in document else None
        is_task = inner is document.get("task") if wrapped else document.get("kind", "task") == "task"
        keys = ("taskId", "task_id", "id") if is_task else ("taskId", "task_id")
        return cls(document, len(body), version, [inner[key] for key in keys if inner.get(key) not in (None, "")])

    def read(self, dropped: dict[str, str]) -> Payload:
        """The event in the canonical form. Raises Malformed."""
        schema = JSON03 if self.version == "0.3" else V1
        context = CodecContext(schema, dropped, self.size)
        return Payload(schema.read("Event", self.document, context), context)


def written_for_10(event: Payload) -> bytes:
    event.value.get("statusUpdate", {}).pop("final", None)
    return dumps(V1.write("Event", event.value, event.context), event.context.source_bytes)


def written_for_03(event: Payload, task: Payload | None) -> bytes:
    """A webhook of 0.3 reads only a task. `event` is one, or a status update to lay over `task`. Raises Malformed."""
    context = event.context
    if update := event.value.get("statusUpdate"):
        if "metadata" in update:
            context.drop("StatusUpdate.metadata")
        if task is None:
            context.drop("Task.artifacts")
            context.drop("Task.history")
            fields = {"id": update.get("taskId", ""), "contextId": update.get("contextId", "")}
        else:
            fields = task.value
            context.unknown_fields += task.context.unknown_fields
            context.source_bytes += task.context.source_bytes
        # The read may have run ahead of the event, and would then report the same end twice.
        whole = {**fields, "status": update["status"]}
    else:
        whole = event.value["task"]
    return dumps(JSON03.write("Task", whole, context), context.source_bytes)
