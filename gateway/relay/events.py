"""Evening out a stream, so that its events come as the caller's version promises. It needs no I/O."""

from collections.abc import Sequence

from gateway.protocol.schemas import Json
from gateway.protocol.states import RUNNING, SETTLED, TERMINAL, UNSPECIFIED

_MAX_ARTIFACTS = 1000


class Course:
    """What a stream has shown so far."""

    __slots__ = (
        "_artifacts",
        "_dropped",
        "_for_03",
        "_history_length",
        "_ids",
        "_knows_all",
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
        self.over = False
        """Nothing that matters can follow."""

    def admit(self, event: Json) -> Sequence[Json]:
        """The events that stand for this one."""
        started, self.started = self.started, True
        if update := event.get("artifactUpdate"):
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
            if started and self._for_03:
                event = self._as_status(event["message"])
            self.may_end, self.over = self.state not in RUNNING, self.over or not started
        if not self._ids and update:
            self._ids = {key: update[key] for key in ("taskId", "contextId") if key in update}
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
        declared = update.pop("final", False)
        self._enter(update["status"]["state"])
        if self._for_03:
            # 1.0 has no flag, and the Python SDK 1.x, speaking 0.3, leaves it off at input-required.
            update["final"] = self.may_end = self.may_end or declared
        self.over = self.over or (declared and self.may_end)

    def _on_task(self, task: Json) -> None:
        self._enter(task["status"]["state"])
        self._ids = _ids_of(task)
        self._knows_all = True
        for artifact in task.get("artifacts", ()):
            self._remember(hash(artifact.get("artifactId")))
        if self._history_length is not None:
            trim_history(task, self._history_length)

    def _as_updates(self, task: Json) -> list[Json]:
        ids, was_over = _ids_of(task), self.over
        if task.get("history"):
            self._dropped["Task.history"] = "Task.history"
        artifacts = task.get("artifacts", ())
        if was_over:  # an HTTP+JSON 1.0 agent may repeat the task at the end
            artifacts = [item for item in artifacts if hash(item.get("artifactId")) not in self._artifacts]
        events = [{"artifactUpdate": {**ids, "artifact": artifact}} for artifact in artifacts]
        if not was_over:
            metadata = {"metadata": task["metadata"]} if "metadata" in task else {}
            events.append({"statusUpdate": {**ids, "status": task["status"], **metadata}})
        return [admitted for event in events for admitted in self.admit(event)]

    def _as_status(self, message: Json) -> Json:
        status = {"state": self.state, "message": message}
        return {"statusUpdate": {**self._ids, "status": status, "final": self.state in SETTLED}}


def _ids_of(task: Json) -> Json:
    return {"taskId": task["id"], "contextId": task.get("contextId", "")}


def trim_history(task: Json, length: int) -> None:
    """The 0.2 Python SDK ignores historyLength, and every 0.3 agent takes 0 for "all"."""
    if len(task.get("history", ())) > length:
        if length:
            task["history"] = task["history"][-length:]
        else:
            del task["history"]
