"""All that is known about one call while it lasts."""

import time
from collections.abc import Sequence

from gateway.discovery.agents import Agent
from gateway.discovery.resolution import Resolution
from gateway.discovery.routes import Route
from gateway.egress.budget import Lease
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import invalid_params
from gateway.protocol.calls import Call
from gateway.protocol.errors import Malformed
from gateway.protocol.operations import Operation
from gateway.protocol.schemas import Json, Notes
from gateway.telemetry.metrics import OTHER


class Exchange:
    agent: Agent
    operation: Operation
    resolution: Resolution
    agent_url: str
    """The agent's URL at this gateway."""

    # Most calls leave these as they are.
    agent_name = OTHER
    caller_name = ""
    route: Route | None = None
    latest_reply = b""
    """For a task that is being waited for."""
    answered = False
    """A stream has said all that the caller waits for."""
    resolve_seconds = 0.0
    caller_doubles_bytes = False
    shares_identity = False
    """Other callers reach this agent too."""
    sent_headers = b""
    sent_query = ""
    reply_headers: Sequence[tuple[str, str]] = ()

    # What the request asks for, kept when its parsed form is let go.
    has_files = False
    has_push_config = False
    waits = True
    history_length: int | None = None
    task_id = ""
    config_id = ""
    tenant = ""

    request: tuple[Json, Notes] | None = None

    def __init__(self, call: Call, headers: Sequence[tuple[bytes, bytes]], lease: Lease) -> None:
        self.call, self.headers, self.lease = call, headers, lease
        self.started = time.perf_counter()
        self.dropped: dict[str, str] = {}

    def decode(self) -> tuple[Json, Notes]:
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

    def take_request(self) -> tuple[Json, Notes]:
        """The canonical request, to be used up. It is decoded again if it was let go."""
        request, self.request = self.request or self.decode(), None
        return request

    def let_go(self) -> None:
        self.request = None
