"""Normalizes a stream, so that its events come as the caller's version promises, and a cut stream ends in an error."""

from contextlib import aclosing
from enum import IntEnum

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.errors import GatewayError, Malformed, Reason
from gateway.protocol.operations import STREAM, SUBSCRIBE
from gateway.protocol.schemas import Json, Payload
from gateway.protocol.states import RUNNING, SETTLED, TERMINAL, UNSPECIFIED
from gateway.upstream import failures
from gateway.upstream.base import CallContext, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request

_MAX_ARTIFACTS = 1000
_MAX_ID_LENGTH = 256
# Some agents keep the connection open after their final event.
_AFTER_FINAL_SECONDS = 2


class Phase(IntEnum):
    NOT_STARTED = 0
    RUNNING = 1
    """A close now means that the stream was cut."""
    MAY_END = 2
    """A clean close is a proper end, but more events may come."""
    COMPLETE = 3
    """After this, a disconnect is not an error."""
    FINAL = 4
    """The agent has sent its final event."""


class NormalizeStream(Workaround):
    operations = (STREAM, SUBSCRIBE)

    async def stream(self, request: Request, context: CallContext) -> Stream:
        normalizer = StreamNormalizer(request, self.endpoint, context.dropped)
        idle_seconds = context.idle_seconds
        try:
            async with aclosing(self.inner.stream(request, context)) as stream:
                async for events in stream:
                    error = events.rewrite(normalizer.normalize)
                    events.may_end = normalizer.phase >= Phase.MAY_END
                    context.idle_seconds = _AFTER_FINAL_SECONDS if normalizer.phase is Phase.FINAL else idle_seconds
                    yield events
                    if error:
                        raise error
        except GatewayError as failure:
            if failure.reason is not Reason.STREAM_INTERRUPTED or normalizer.phase < Phase.COMPLETE:
                raise
        if normalizer.phase is Phase.NOT_STARTED:
            raise failures.interrupted(self.endpoint, "ended its stream with no event", started=False)
        if normalizer.phase is Phase.RUNNING:
            raise failures.interrupted(
                self.endpoint, "closed its stream while the task was still working", started=True
            )


class StreamNormalizer:
    """The state of one stream. It does no I/O."""

    __slots__ = ("_artifacts", "_dropped", "_endpoint", "_for_03", "_ids", "_knows_all_artifacts", "_state", "phase")

    def __init__(self, request: Request, endpoint: Endpoint, dropped: dict[str, str]) -> None:
        self._for_03, self._endpoint, self._dropped = request.dialect.is_03, endpoint, dropped
        self._artifacts: set[int] = set()
        self._ids: Json = {}
        # A subscriber may hold artifacts from before it joined.
        self._knows_all_artifacts = request.operation is not SUBSCRIBE
        self._state = UNSPECIFIED
        self.phase = Phase.NOT_STARTED

    def normalize(self, event: Payload) -> list[Payload]:
        """The events that stand for this one."""
        value, first = event.value, self.phase is Phase.NOT_STARTED
        if update := value.get("artifactUpdate"):
            self._on_artifact(update)
        elif update := value.get("statusUpdate"):
            self._on_status(update)
        elif task := value.get("task"):
            # The Python client of 0.3 raises on a second task, and on a message that is not the first event.
            if self._for_03 and not first:
                updates = [Payload(update, event.context) for update in self._as_updates(task)]
                return [normalized for update in updates for normalized in self.normalize(update)]
            self._on_task(task)
        else:
            self._on_message(first)
            if self._for_03 and self._ids:
                return [Payload(self._as_status(value["message"]), event.context)]
        if update:
            self._fill_in_ids(update)
        return [event]

    def _on_artifact(self, update: Json) -> None:
        if self.phase < Phase.COMPLETE:
            self.phase = Phase.RUNNING  # more is being made, whatever the last state was
        # fasta2a sets `append` on an artifact's first chunk, on which the SDKs' clients raise.
        artifact = hash(update["artifact"].get("artifactId"))
        if artifact not in self._artifacts and self._remember(artifact) and update.get("append"):
            update["append"] = False

    def _on_status(self, update: Json) -> None:
        declared = update.pop("final", None)
        self._state = state = update["status"]["state"]
        may_end = state in SETTLED or (self._for_03 and bool(declared))
        if self._for_03:
            # 1.0 has no flag, and the Python SDK 1.x, speaking 0.3, leaves it off at input-required.
            update["final"] = may_end
        # Where there is no flag, a terminal state marks the final event.
        if (may_end and declared) or (declared is None and state in TERMINAL):
            self.phase = Phase.FINAL
        else:
            self.phase = Phase.COMPLETE if state in TERMINAL else Phase.MAY_END if may_end else Phase.RUNNING

    def _on_task(self, task: Json) -> None:
        self._state = state = task["status"]["state"]
        self.phase = Phase.FINAL if state in TERMINAL else Phase.MAY_END if state in SETTLED else Phase.RUNNING
        self._ids = _ids(task["id"], task.get("contextId"))
        self._knows_all_artifacts = True
        for artifact in task.get("artifacts", ()):
            self._remember(hash(artifact.get("artifactId")))

    def _on_message(self, first: bool) -> None:
        if first:
            self.phase = Phase.COMPLETE
        elif self.phase < Phase.COMPLETE:
            self.phase = Phase.RUNNING if self._state in RUNNING else Phase.MAY_END

    def _fill_in_ids(self, update: Json) -> None:
        if not ("taskId" in update and "contextId" in update):
            update |= self._ids | update
        if not self._ids:
            self._ids = _ids(update.get("taskId"), update.get("contextId"))

    def _remember(self, artifact: int) -> bool:
        """Returns whether the artifact is certainly new."""
        if len(self._artifacts) >= _MAX_ARTIFACTS:
            return False
        self._artifacts.add(artifact)
        return self._knows_all_artifacts

    def _as_updates(self, task: Json) -> list[Json]:
        ids, artifacts = _ids(task["id"], task.get("contextId")), task.get("artifacts", ())
        if "taskId" not in ids or len(artifacts) > _MAX_ARTIFACTS:
            problem = "is a second task, with too long an id or too many artifacts to become events of 0.3"
            raise failures.malformed_answer(self._endpoint, Malformed(problem))
        lost = {"history": task.get("history")}
        status = {"statusUpdate": {**ids, "status": task["status"]}}
        if "metadata" in task:
            status["statusUpdate"]["metadata"] = task["metadata"]
        if complete := self.phase >= Phase.COMPLETE:
            # An HTTP+JSON 1.0 agent may repeat the task at the end, when the caller has had its final event.
            new = [item for item in artifacts if hash(item.get("artifactId")) not in self._artifacts]
            lost |= {"artifacts": len(new) < len(artifacts), "metadata": task.get("metadata")}
            lost["status.message"], artifacts = task["status"].get("message"), new
        self._dropped |= {f"Task.{name}": f"Task.{name}" for name, value in lost.items() if value}
        updates = [{"artifactUpdate": {**ids, "artifact": artifact}} for artifact in artifacts]
        return updates if complete else [*updates, status]

    def _as_status(self, message: Json) -> Json:
        status = {"state": self._state, "message": message}
        return {"statusUpdate": {**self._ids, "status": status, "final": self._state in SETTLED}}


def _ids(task_id: str | None, context_id: str | None) -> Json:
    """The ids to add to events that lack them. A long id is left out, since it would be copied into each."""
    ids = {"taskId": task_id, "contextId": context_id}
    return {key: value for key, value in ids.items() if value and len(value) <= _MAX_ID_LENGTH}
