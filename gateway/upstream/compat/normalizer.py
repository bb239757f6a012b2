"""Rewrites the events of a translated stream, so that they come as the caller's version promises."""

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.errors import Malformed
from gateway.protocol.schemas import Json, Payload
from gateway.protocol.states import AUTH_REQUIRED, SETTLED
from gateway.upstream import failures
from gateway.upstream.compat.stream_state import MAX_ARTIFACTS, Phase, StreamState
from gateway.upstream.request import Request

_MAX_ID_LENGTH = 256
_ENDS_A_STREAM = SETTLED - {AUTH_REQUIRED}


class Normalizer(StreamState):
    __slots__ = ("_dropped", "_endpoint", "_for_03", "_has_task", "_ids")

    def __init__(self, request: Request, endpoint: Endpoint, dropped: dict[str, str]) -> None:
        super().__init__(request)
        self._for_03, self._endpoint, self._dropped = request.dialect.is_03, endpoint, dropped
        self._ids: Json = {}
        self._has_task = False

    def follow(self, event: Payload) -> list[Payload]:
        value = event.value
        if update := value.get("artifactUpdate"):
            self._on_artifact(event, update)
        elif update := value.get("statusUpdate"):
            declared = update.pop("final", None)
            # A caller of 1.0 cannot see the flag, so it could not tell such an end from a cut.
            self._on_status(update, declared, ends_if_declared=self._for_03)
            if self._for_03:
                # 1.0 has no flag, and the Python SDK 1.x, speaking 0.3, leaves it off at input-required.
                update["final"] = bool(declared) or self.task_state in _ENDS_A_STREAM
        elif task := value.get("task"):
            return self._follow_task(event, task)
        else:
            self._on_message()
            # The Python client of 0.3 raises on a message that is not the first event. That of 1.0 stops at one, so
            # it would miss the rest of a stream like Agno's, which has no task at its start and a message per chunk.
            if self._ids and (self._for_03 or not self._has_task):
                return [Payload(self._as_status(value["message"]), event.context)]
        if update:
            self._fill_in_ids(update)
        return [event]

    def _follow_task(self, event: Payload, task: Json) -> list[Payload]:
        # The Python client of 0.3 raises on a task that is not the first event.
        if self._for_03 and self.phase is not Phase.NOT_STARTED:
            updates = [Payload(update, event.context) for update in self._as_updates(task)]
            return [normalized for update in updates for normalized in self.follow(update)]
        self._on_task(task)
        self._ids, self._has_task = _ids(task["id"], task.get("contextId")), True
        return [event]

    def _fill_in_ids(self, update: Json) -> None:
        if not ("taskId" in update and "contextId" in update):
            update |= self._ids | update
        if not self._ids:
            self._ids = _ids(update.get("taskId"), update.get("contextId"))

    def _as_updates(self, task: Json) -> list[Json]:
        ids, artifacts = _ids(task["id"], task.get("contextId")), task.get("artifacts", ())
        if "taskId" not in ids or len(artifacts) > MAX_ARTIFACTS:
            problem = "is a second task, with too long an id or too many artifacts to become events of 0.3"
            raise failures.malformed_answer(self._endpoint, Malformed(problem))
        lost = {"history": task.get("history")}
        status = {"statusUpdate": {**ids, "status": task["status"]}}
        if "metadata" in task:
            status["statusUpdate"]["metadata"] = task["metadata"]
        if complete := self.phase >= Phase.COMPLETE and self.task_state in _ENDS_A_STREAM:
            # An HTTP+JSON 1.0 agent may repeat the task at the end, when the caller has had its final event.
            new = [item for item in artifacts if hash(item.get("artifactId")) not in self._artifacts]
            lost |= {"artifacts": len(new) < len(artifacts), "metadata": task.get("metadata")}
            lost["status.message"], artifacts = task["status"].get("message"), new
        self._dropped |= {f"Task.{name}": f"Task.{name}" for name, value in lost.items() if value}
        updates = [{"artifactUpdate": {**ids, "artifact": artifact}} for artifact in artifacts]
        return updates if complete else [*updates, status]

    def _as_status(self, message: Json) -> Json:
        update = {**self._ids, "status": {"state": self.task_state, "message": message}}
        return {"statusUpdate": update | {"final": self.task_state in _ENDS_A_STREAM} if self._for_03 else update}


def _ids(task_id: str | None, context_id: str | None) -> Json:
    """The ids to add to events that lack them. A long id is left out, since it would be copied into each."""
    ids = {"taskId": task_id, "contextId": context_id}
    return {key: value for key, value in ids.items() if value and len(value) <= _MAX_ID_LENGTH}
