"""Follows the events of one stream, to know whether it may end and which artifacts exist. It does no I/O."""

from enum import IntEnum

from gateway.protocol.operations import STREAM
from gateway.protocol.schemas import V1, Json, Payload
from gateway.protocol.states import AUTH_REQUIRED, INTERRUPTED, SETTLED, TERMINAL, UNSPECIFIED
from gateway.upstream.request import Request

MAX_ARTIFACTS = 1000


class Phase(IntEnum):
    NOT_STARTED = 0
    RUNNING = 1
    """A close now means that the stream was cut."""
    MAY_END = 2
    """A clean close is a proper end, but more events may come."""
    COMPLETE = 3
    """The caller has its answer, so not even a broken connection is an error."""
    FINAL = 4
    """The agent has sent its final event."""


class StreamState:
    __slots__ = ("_artifacts", "_has_ended", "_knows_all_artifacts", "phase", "task_state")

    def __init__(self, request: Request) -> None:
        self._artifacts: set[int] = set()
        # A caller that subscribes to a task, or continues one, may hold artifacts from before this stream.
        options = request.options
        self._knows_all_artifacts = request.operation is STREAM and not (options.task_id or options.defect)
        self._has_ended = False
        self.task_state = UNSPECIFIED
        self.phase = Phase.NOT_STARTED

    def follow(self, event: Payload) -> list[Payload]:
        """The events that the caller gets for this one."""
        value = event.value
        if update := value.get("artifactUpdate"):
            self._on_artifact(event, update)
        elif update := value.get("statusUpdate"):
            self._on_status(update, update.get("final"))
            if "final" in update and event.context.schema is V1:
                # 1.0 has no such field, and the Java SDK refuses an event that has one.
                for form in event.forms("statusUpdate"):
                    del form["final"]
            if self.task_state == UNSPECIFIED:
                self._on_unknown()
        elif task := value.get("task"):
            self._on_task(task)
        elif value:
            self._on_message()
        else:
            self._on_unknown()
        return [event]

    def _on_unknown(self) -> None:
        """An event whose meaning is not known may have made an artifact, or have been the last."""
        self._knows_all_artifacts, self.phase = False, max(self.phase, Phase.MAY_END)

    def _on_artifact(self, event: Payload, update: Json) -> None:
        if self.phase < Phase.COMPLETE or (self.phase is Phase.COMPLETE and self.task_state in INTERRUPTED):
            self._enter(Phase.RUNNING)  # more is being made, whatever the last state was
        # fasta2a sets `append` on an artifact's first chunk, on which the SDKs' clients raise.
        artifact = hash(update["artifact"].get("artifactId"))
        if artifact not in self._artifacts and self._remember(artifact) and update.get("append"):
            for form in event.forms("artifactUpdate"):
                form["append"] = False

    def _on_status(self, update: Json, declared_final: bool | None, ends_if_declared: bool = True) -> None:
        self.task_state = state = update["status"]["state"]
        # Where there is no flag, a terminal state marks the final event.
        is_final = state in TERMINAL if declared_final is None else declared_final
        self._enter(Phase.FINAL if is_final and (ends_if_declared or state in SETTLED) else _phase_at(state))

    def _on_task(self, task: Json) -> None:
        self.task_state = state = task["status"]["state"]
        repeats_the_end = self.phase is Phase.FINAL and state in SETTLED
        self._enter(Phase.FINAL if state in TERMINAL or repeats_the_end else _phase_at(state))
        self._knows_all_artifacts = True
        for artifact in task.get("artifacts", ()):
            self._remember(hash(artifact.get("artifactId")))

    def _enter(self, phase: Phase) -> None:
        """Once the task has ended, no stray event can make the stream count as cut."""
        self.phase = max(self.phase, phase) if self._has_ended else phase
        self._has_ended = self._has_ended or self.task_state in TERMINAL

    def _on_message(self) -> None:
        self.phase = Phase.COMPLETE if self.phase is Phase.NOT_STARTED else max(self.phase, Phase.MAY_END)

    def _remember(self, artifact: int) -> bool:
        """Returns whether the artifact is certainly new."""
        if len(self._artifacts) >= MAX_ARTIFACTS:
            return False
        self._artifacts.add(artifact)
        return self._knows_all_artifacts


def _phase_at(state: str) -> Phase:
    return Phase.MAY_END if state == AUTH_REQUIRED else Phase.COMPLETE if state in SETTLED else Phase.RUNNING
