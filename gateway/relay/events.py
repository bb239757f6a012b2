"""Evening out a stream, so that its events come as the caller's version promises. It needs no I/O."""

from collections.abc import Sequence

from gateway.protocol.errors import Malformed
from gateway.protocol.schemas import Json
from gateway.protocol.states import RUNNING, SETTLED, TERMINAL, UNSPECIFIED

_MAX_ARTIFACTS = 1000
_MAX_ID_LENGTH = 256


class Course:
    """What a stream has shown so far."""

    __slots__ = (
        "_artifacts",
        "_dropped",
        "_for_03",
        "_history_length",
        "_ids",
        "_knows_all",
        "declared_over",
        "may_end",
        "over",
        "started",
        "state",
    )

    def __init__(self, for_03: bool, subscribed: bool, history_length: int | None, dropped: dict[str, str]) -> None:
        self._for_03, self._history_length, self._dropped = for_03, history_length, dropped
        self._artifacts: set[int] = set()
        self._ids: Json = {}
        # A subscriber may hold artifacts from before it joined.
        self._knows_all = not subscribed
        self.state = UNSPECIFIED
        self.started = False
        self.may_end = False
        """A close now would be a proper end."""
        self.over = self.declared_over = False
        """A break now would lose nothing that matters; and the agent has itself called an event the last."""

    def admit(self, event: Json) -> Sequence[Json]:
        """The events that stand for this one."""
        started, self.started = self.started, True
        if update := event.get("artifactUpdate"):
            self.may_end = self.over  # more is being made, whatever the last state was
            # fasta2a sets `append` on an artifact's first chunk, on which the SDKs' clients raise.
            artifact = hash(update["artifact"].get("artifactId"))
            if artifact not in self._artifacts and self._remember(artifact) and update.get("append"):
                update["append"] = False
        elif update := event.get("statusUpdate"):
            self._on_status(update)
        elif task := event.get("task"):
            # The 0.3 Python client raises on a second task, and on a message that is not the first event.
            if started and self._for_03:
                return self._as_updates(task)
            self._on_task(task)
        else:
            if started and self._for_03 and self._ids:
                event = self._as_status(event["message"])
            self.may_end, self.over = self.state not in RUNNING, self.over or not started
        if update and not ("taskId" in update and "contextId" in update):
            update |= self._ids | update
        if update and not self._ids:
            self._ids = _ids(update.get("taskId"), update.get("contextId"))
        return (event,)

    def is_repeat(self, event: Json) -> bool:
        """Whether admitting this event, just after one like it, would leave the course as it is."""
        if update := event.get("artifactUpdate"):
            return bool(update.get("append"))
        return "statusUpdate" in event and event["statusUpdate"]["status"]["state"] == self.state

    def _remember(self, artifact: int) -> bool:
        """Whether the artifact is certainly new."""
        if len(self._artifacts) >= _MAX_ARTIFACTS:
            return False
        self._artifacts.add(artifact)
        return self._knows_all

    def _enter(self, state: str) -> None:
        self.state, self.may_end, self.over = state, state in SETTLED, state in TERMINAL

    def _on_status(self, update: Json) -> None:
        declared = update.pop("final", None)
        self._enter(update["status"]["state"])
        if self._for_03:
            # 1.0 has no flag, and the Python SDK 1.x, speaking 0.3, leaves it off at input-required.
            update["final"] = self.may_end = self.may_end or bool(declared)
        # Where there is no flag, a terminal state is the last word.
        self.declared_over = self.over if declared is None else declared and self.may_end
        self.over = self.over or self.declared_over

    def _on_task(self, task: Json) -> None:
        self._enter(task["status"]["state"])
        self.declared_over = self.over
        self._ids = _ids(task["id"], task.get("contextId"))
        self._knows_all = True
        for artifact in task.get("artifacts", ()):
            self._remember(hash(artifact.get("artifactId")))
        if self._history_length is not None:
            trim_history(task, self._history_length)

    def _as_updates(self, task: Json) -> list[Json]:
        ids, artifacts = _ids(task["id"], task.get("contextId")), task.get("artifacts", ())
        if "taskId" not in ids or len(artifacts) > _MAX_ARTIFACTS:
            raise Malformed("is a second task, with too long an id or too many artifacts to become events of 0.3")
        lost = {"history": task.get("history")}
        status = {"statusUpdate": {**ids, "status": task["status"]}}
        if "metadata" in task:
            status["statusUpdate"]["metadata"] = task["metadata"]
        if was_over := self.over:
            # An HTTP+JSON 1.0 agent may repeat the task at the end, and the caller has had its final event.
            new = [item for item in artifacts if hash(item.get("artifactId")) not in self._artifacts]
            lost |= {"artifacts": len(new) < len(artifacts), "metadata": task.get("metadata")}
            lost["status.message"], artifacts = task["status"].get("message"), new
        self._dropped |= {f"Task.{name}": f"Task.{name}" for name, value in lost.items() if value}
        events = [{"artifactUpdate": {**ids, "artifact": artifact}} for artifact in artifacts]
        return [admitted for event in (events if was_over else [*events, status]) for admitted in self.admit(event)]

    def _as_status(self, message: Json) -> Json:
        status = {"state": self.state, "message": message}
        return {"statusUpdate": {**self._ids, "status": status, "final": self.state in SETTLED}}


def _ids(task_id: str | None, context_id: str | None) -> Json:
    """For events that lack them. An id is copied into each of those, so a long one is not."""
    ids = {"taskId": task_id, "contextId": context_id}
    return {key: value for key, value in ids.items() if value and len(value) <= _MAX_ID_LENGTH}


def trim_history(task: Json, length: int) -> None:
    """The 0.2 Python SDK ignores historyLength, and every 0.3 agent takes 0 for "all"."""
    if len(task.get("history", ())) > length:
        if length:
            task["history"] = task["history"][-length:]
        else:
            del task["history"]
