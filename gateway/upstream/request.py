"""A call as every upstream sees it, whichever way it came in."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple

from gateway.protocol.bindings.dialect import Dialect, Params, Query
from gateway.protocol.errors import Malformed
from gateway.protocol.operations import UNKNOWN, Operation
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.schemas import CodecContext, Json
from gateway.runtime.budget import Lease
from gateway.runtime.pacer import PACED_BYTES

RawHeaders = Sequence[tuple[bytes, bytes]]
Edit = Callable[[Params], None]

# The parsed form of a larger body is kept only until its task first waits.
_KEEP_PARSED_BYTES = 1 << 11


class Body:
    """The text of a request, from which each attempt gets params of its own to use up."""

    __slots__ = ("_lease", "_parse", "_parsed", "_size")

    def __init__(self, parse: Callable[[], Params], parsed: Params | None, size: int, lease: Lease) -> None:
        """The text of `size` bytes is charged to `lease` already. `parsed` spares the first attempt a `parse`."""
        self._parse, self._parsed, self._size, self._lease = parse, parsed, size, lease
        if size > _KEEP_PARSED_BYTES:
            asyncio.get_running_loop().call_soon(self._drop_parsed)

    def take_parsed(self) -> Params | None:
        parsed, self._parsed = self._parsed, None
        return parsed

    async def parse(self) -> Params:
        if self._size > PACED_BYTES:
            await self._lease.wait_to_parse(self._size)
        return self._parse()

    def release(self) -> None:
        """Let go of the text, once the call can no longer be retried."""
        self._lease.charge(-self._size)
        self._parse, self._parsed, self._size = _released, None, 0

    def _drop_parsed(self) -> None:
        self._parsed = None


def _released() -> Params:
    raise RuntimeError("a request was sent after its body had been released")


@dataclass(slots=True)
class Options:
    """What the params ask for, as far as anything between the caller and the agent acts on it."""

    task_id: Final[str] = ""
    config_id: Final[str] = ""
    tenant: Final[str] = ""
    history_length: Final[int | None] = None
    waits: Final[bool | None] = None
    """Whether a send asks to wait for its task. None if it says nothing."""
    push_config: Final[Json | None] = None
    has_files: Final[bool] = False
    defect: Final[Malformed | None] = None
    is_bare_config: Final[bool] = False
    """The body is a push config, without the request message around it that the proto of 0.3 has."""

    @classmethod
    def of(cls, params: Params) -> "Options":
        value, has_files, defect = params.value, bool(params.context.files), params.defect
        if len(value) == 1 and "message" in value and not (has_files or defect or "taskId" in value["message"]):
            return NO_OPTIONS  # most calls are a message and nothing else
        tenant = value.get("tenant", "")
        if "message" in value:
            task_id, configuration = value["message"].get("taskId", ""), value.get("configuration", {})
            at_once, config = configuration.get("returnImmediately"), configuration.get("taskPushNotificationConfig")
            waits = not at_once if at_once is not None else None if config is None else False
            length = configuration.get("historyLength")
            return cls(task_id, "", tenant, length, waits, _push_config(config), has_files, defect)
        if "taskId" in value or "url" in value:
            ids = value.get("taskId", ""), value.get("id", ""), tenant
            config = _push_config(value) if "url" in value else None
            is_bare = type(params.body) is dict and "config" not in params.body
            return cls(*ids, push_config=config, defect=defect, is_bare_config=is_bare)
        return cls(value.get("id", ""), "", tenant, value.get("historyLength"), waits=False, defect=defect)


NO_OPTIONS = Options()


def _push_config(config: Json | None) -> Json | None:
    """A copy that outlasts the params, which are used up when they are written."""
    if config is None:
        return None
    authentication = dict(config.get("authentication", {}))
    return {"url": config.get("url", ""), "token": config.get("token", ""), "authentication": authentication}


class Detour(NamedTuple):
    """Where a request goes, if that is not where its dialect puts the operation."""

    verb: str = ""
    sibling: str = ""
    """It replaces the last segment of the endpoint's path."""
    method: str = ""


NO_DETOUR = Detour()


@dataclass(slots=True)
class Request:
    operation: Final[Operation]
    dialect: Final[Dialect]
    """The caller's dialect."""
    body: Final[Body]
    options: Final[Options]
    id: Final[Any] = None
    """The caller's JSON-RPC id."""
    headers: Final[RawHeaders] = ()
    query: Final[Query] = ()
    client: Final[str] = ""
    """The caller's name or, if it has no key, its address. Connections to agents are not shared between clients."""
    bytes_encoding: Final[BytesEncoding] = "single"
    """How often the caller puts file bytes in base64."""
    detour: Final[Detour] = NO_DETOUR
    edits: Final[tuple[Edit, ...]] = ()
    """The changes that wrappers have asked for. A transport applies them to the params before it encodes those."""

    def with_edit(self, edit: Edit) -> "Request":
        return replace(self, edits=(*self.edits, edit))

    def prepare(self, params: Params, verbatim: bool, tenant: str) -> None:
        """Make a transport's copy of the params ready to be encoded. `tenant` is the card's. Raises Malformed."""
        if verbatim or self.operation is UNKNOWN:
            params.verbatim = params.context.schema is not None  # the gateway's own reads came in no form
        for edit in self.edits:
            edit(params)
        if tenant:
            params.set_tenant(tenant)

    def follow_up(self, operation: Operation, params: Json, lease: Lease) -> "Request":
        """A read of the gateway's own, on behalf of the same caller and for the same tenant."""
        if self.options.tenant:
            params = params | {"tenant": self.options.tenant}
        own = self.own(operation, self.dialect, params, lease, self.client)
        return replace(own, id=self.id, headers=self.headers, query=self.query, bytes_encoding=self.bytes_encoding)

    @classmethod
    def own(cls, operation: Operation, dialect: Dialect, params: Json, lease: Lease, client: str) -> "Request":
        """A request that the gateway makes itself. `params` are in the canonical form."""

        def parse() -> Params:
            return Params(dict(params), CodecContext(None, {}))

        return cls(operation, dialect, Body(parse, None, 0, lease), Options.of(parse()), client=client)
