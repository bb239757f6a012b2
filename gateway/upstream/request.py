"""A call as every upstream sees it, whichever way it came in."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gateway.protocol.bindings.dialect import Dialect, Envelope, Query
from gateway.protocol.operations import Operation
from gateway.protocol.schemas import CodecContext, Json, Payload
from gateway.runtime.budget import Lease
from gateway.runtime.pacer import PACED_BYTES

RawHeaders = Sequence[tuple[bytes, bytes]]
Edit = Callable[[Payload], None]

# The parsed form of a larger body is kept only until its task first waits.
_KEEP_PARSED_BYTES = 1 << 11


class Body:
    """The text of a request, from which each attempt gets params of its own to use up."""

    __slots__ = ("_lease", "_parse", "_parsed", "_size")

    def __init__(self, parse: Callable[[], Payload], parsed: Payload | None, size: int, lease: Lease) -> None:
        """The text of `size` bytes is charged to `lease` already. `parsed` spares the first attempt a `parse`."""
        self._parse, self._parsed, self._size, self._lease = parse, parsed, size, lease
        if size > _KEEP_PARSED_BYTES:
            asyncio.get_running_loop().call_soon(self._drop_parsed)

    async def params(self) -> Payload:
        parsed, self._parsed = self._parsed, None
        if parsed is None and self._size > PACED_BYTES:
            await self._lease.wait_to_parse(self._size)
        return parsed or self._parse()

    def release(self) -> None:
        """Let go of the text, once the call can no longer be retried."""
        self._lease.charge(-self._size)
        self._parse, self._parsed, self._size = _released, None, 0

    def _drop_parsed(self) -> None:
        self._parsed = None


def _released() -> Payload:
    raise RuntimeError("a request was sent after its body had been released")


class Options(NamedTuple):
    """What the params ask for, as far as anything between the caller and the agent acts on it."""

    task_id: str = ""
    config_id: str = ""
    tenant: str = ""
    history_length: int | None = None
    waits: bool = True
    has_push_config: bool = False
    has_files: bool = False

    @classmethod
    def of(cls, params: Payload) -> "Options":
        value, has_files = params.value, bool(params.context.files)
        tenant = value.get("tenant", "")
        if "message" in value:
            task_id, configuration = value["message"].get("taskId", ""), value.get("configuration", value)
            waits, pushes = not configuration.get("returnImmediately"), "taskPushNotificationConfig" in configuration
            return cls(task_id, "", tenant, configuration.get("historyLength"), waits, pushes, has_files)
        if "taskId" in value:
            return cls(value["taskId"], value.get("id", ""), tenant, has_push_config="url" in value)
        return cls(value.get("id", ""), "", tenant, value.get("historyLength"))


class Request(NamedTuple):
    operation: Operation
    dialect: Dialect
    """The caller's dialect."""
    body: Body
    options: Options
    id: Any = None
    """The caller's JSON-RPC id."""
    headers: RawHeaders = ()
    query: Query = ()
    client: str = ""
    """The caller's name or, if it has no key, its address. Connections to agents are not shared between clients."""
    edits: tuple[Edit, ...] = ()
    """The changes that wrappers have asked for in the params."""

    @classmethod
    def of(cls, envelope: Envelope, params: Payload, body: Body, headers: RawHeaders, client: str) -> "Request":
        dialect, call_id, operation, query = envelope
        return cls(operation, dialect, body, Options.of(params), call_id, headers, query, client)

    async def params(self) -> Payload:
        params = await self.body.params()
        for edit in self.edits:
            edit(params)
        return params

    def with_edit(self, edit: Edit) -> "Request":
        return self._replace(edits=(*self.edits, edit))

    def follow_up(self, operation: Operation, params: Json, lease: Lease) -> "Request":
        """A read of the gateway's own, on behalf of the same caller and for the same tenant."""
        if self.options.tenant:
            params = params | {"tenant": self.options.tenant}

        def parse() -> Payload:
            return Payload(dict(params), CodecContext(None, {}))

        return self._replace(
            operation=operation, body=Body(parse, None, 0, lease), options=Options.of(parse()), edits=()
        )
