"""All that is known about one call while it lasts."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gateway.discovery.agents import Agent
from gateway.discovery.resolution import Resolution
from gateway.discovery.routes import Route
from gateway.protocol import quirks
from gateway.protocol.addresses import Address
from gateway.protocol.bindings.dialect import invalid_params
from gateway.protocol.calls import Call
from gateway.protocol.errors import Malformed
from gateway.protocol.operations import Operation
from gateway.protocol.schemas import CodecContext, Json
from gateway.runtime.budget import Lease
from gateway.telemetry.metrics import OTHER


@dataclass(slots=True, eq=False, repr=False)
class Exchange:
    call: Call
    headers: Sequence[tuple[bytes, bytes]]
    lease: Lease
    started: float = field(default_factory=time.perf_counter)
    dropped: dict[str, str] = field(default_factory=dict)

    # Who calls whom.
    agent: Agent = field(init=False)
    agent_name: str = OTHER
    agent_url: str = field(init=False)
    """The agent's URL at this gateway."""
    caller_name: str = ""
    caller_doubles_bytes: bool = False
    client: str = ""
    """The caller's name or, if it has no key, its address."""
    callers_of: Callable[[Address], frozenset[str]] = field(init=False)

    # The canonical request, and what it asks for, which is kept when the request is let go.
    request: tuple[Json, CodecContext] | None = None
    operation: Operation = field(init=False)
    has_files: bool = False
    has_push_config: bool = False
    waits: bool = True
    history_length: int | None = field(init=False)
    task_id: str = field(init=False)
    config_id: str = ""
    tenant: str = field(init=False)

    # The way to the agent.
    resolution: Resolution = field(init=False)
    resolve_seconds: float = 0
    route: Route | None = None
    healed: bool = False
    sent_headers: bytes = field(init=False)
    sent_query: str = ""

    # The way back.
    reply_headers: Sequence[tuple[str, str]] = ()
    latest_reply: bytes = b""
    """For a task that is being waited for."""
    answered: bool = False
    """A stream has said all that the caller waits for."""

    def decode(self) -> tuple[Json, CodecContext]:
        self.operation, params, notes = self.call.decode(self.agent.limits, self.dropped)
        wishes = params
        if "message" in params:
            self.task_id = params["message"].get("taskId", "")
            wishes = params.get("configuration", params)
            self.waits = not wishes.get("returnImmediately")
            self.has_push_config = "taskPushNotificationConfig" in wishes
        elif "taskId" in params:
            self.task_id, self.config_id = params["taskId"], params.get("id", "")
            self.has_push_config = "url" in params
        else:
            self.task_id = params.get("id", "")
        self.history_length = wishes.get("historyLength")
        self.tenant = params.get("tenant", "")
        if notes.files:
            self.has_files = True
            try:
                if self.caller_doubles_bytes:
                    quirks.undouble_bytes(notes.files)
            except Malformed as error:
                raise invalid_params(error, self.call.dialect) from error
        self.request = params, notes
        return self.request

    def take_request(self) -> tuple[Json, CodecContext]:
        """The canonical request, to be used up. It is decoded again if it was let go."""
        request, self.request = self.request or self.decode(), None
        return request

    def drop_parsed_request(self) -> None:
        self.request = None
