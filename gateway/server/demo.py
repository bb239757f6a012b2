"""A small echo agent that speaks only JSON-RPC 0.3, so that there is something to translate.

`serve --demo` runs it beside the gateway, and `python -m gateway.server.demo HOST:PORT` by itself.
"""

import asyncio
import signal
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiohttp import web
from cachetools import LRUCache

from gateway import __version__
from gateway.config.settings import AgentLimits
from gateway.config.values import Listener
from gateway.downstream.http.replies import error_reply, json_reply
from gateway.protocol.bindings.dialect import invalid_params
from gateway.protocol.bindings.http import Envelope, Incoming, InvalidEnvelope
from gateway.protocol.cards.reading import CARD_PATH
from gateway.protocol.dialects import JSONRPC_03
from gateway.protocol.errors import AgentError, CallError, Code
from gateway.protocol.jsontext import dumps, loads
from gateway.protocol.operations import CANCEL, GET, SEND, STREAM, UNKNOWN
from gateway.protocol.schemas import ABSENT, JSON03, CodecContext, Json
from gateway.server.listeners import Site

_LIMITS = AgentLimits()
_CARD = {
    "name": "Demo",
    "description": "Echoes what it is sent.",
    "version": __version__,
    "protocolVersion": "0.3.0",
    "preferredTransport": "JSONRPC",
    "capabilities": {"streaming": True},
    "defaultInputModes": ["*/*"],
    "defaultOutputModes": ["*/*"],
    "skills": [{"id": "echo", "name": "Echo", "description": "Repeats your message.", "tags": ["demo"]}],
}


class EchoAgent:
    def __init__(self) -> None:
        self._tasks: LRUCache[str, bytes] = LRUCache(8 << 20, len)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.path == CARD_PATH:
            return json_reply(_CARD | {"url": f"http://{request.host}/"})
        if (request.method, request.path) != ("POST", "/"):
            return web.Response(status=404)
        body = await request.clone(client_max_size=_LIMITS.max_body_bytes).read()
        try:
            call, wire, _ = JSONRPC_03.decode_request(Incoming("POST", "", (), body), _LIMITS)
        except InvalidEnvelope as invalid:
            return error_reply(invalid.error, invalid.envelope._replace(dialect=JSONRPC_03, operation=UNKNOWN))
        try:
            return self._answer(call, wire)
        except CallError as error:
            return error_reply(error, Envelope(JSONRPC_03, call.id))

    def _answer(self, call: Envelope, wire: Any) -> web.Response:
        if call.dialect is not JSONRPC_03 or (operation := call.operation) is UNKNOWN:
            raise AgentError(Code.METHOD_NOT_FOUND, "Method not found")
        read = JSONRPC_03.read_params(operation, wire, ABSENT, {})
        if read.defect:
            raise invalid_params(read.defect, JSONRPC_03)
        params = read.value
        if operation in (SEND, STREAM):
            task = _echo(params["message"])
            if len(stored := dumps(task)) <= self._tasks.maxsize:
                self._tasks[task["id"]] = stored
            results = [task] if operation is SEND else _as_events(task)
        elif operation not in (GET, CANCEL):
            raise AgentError(Code.UNSUPPORTED_OPERATION, "The demo agent can send, stream and get.")
        elif params["id"] not in self._tasks:
            raise AgentError(Code.TASK_NOT_FOUND, "Task not found")
        elif operation is CANCEL:
            raise AgentError(Code.TASK_NOT_CANCELABLE, "The task has completed.")
        else:
            results = [loads(self._tasks[params["id"]], _LIMITS)]
        bodies = [JSONRPC_03.encode_result(result, call.id) for result in results]
        if operation is STREAM:
            return web.Response(
                body=b"".join(b"data: %b\n\n" % body for body in bodies), content_type="text/event-stream"
            )
        return web.Response(body=bodies[0], content_type="application/json")


def _refuse(error: BaseException) -> web.Response:
    return error_reply(error if isinstance(error, CallError) else AgentError(Code.INVALID_REQUEST, "Invalid request"))


def _echo(message: Json) -> Any:
    task = {
        "id": str(uuid.uuid4()),
        "contextId": message.get("contextId") or str(uuid.uuid4()),
        "status": {"state": "TASK_STATE_COMPLETED"},
        "artifacts": [{"artifactId": "echo", "parts": message["parts"]}],
    }
    return JSON03.write("Task", task, CodecContext(None, {}))


def _as_events(task: Json) -> list[Json]:
    ids = {"taskId": task["id"], "contextId": task["contextId"]}
    return [
        {"kind": "task", "id": task["id"], "contextId": task["contextId"], "status": {"state": "working"}},
        {"kind": "artifact-update", **ids, "artifact": task["artifacts"][0], "lastChunk": True},
        {"kind": "status-update", **ids, "status": task["status"], "final": True},
    ]


@asynccontextmanager
async def demo_agent(address: str = "127.0.0.1:0") -> AsyncIterator[str]:
    """Yields the agent's URL."""
    site = Site(EchoAgent().handle, _refuse, caller_timeout_seconds=75)
    await site.listen(Listener.parse(address))
    try:
        yield f"http://{site.address}"
    finally:
        await site.close()


async def _run_alone(address: str) -> None:
    stop = asyncio.Event()
    with suppress(NotImplementedError):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with demo_agent(address) as url:
        print(f"The demo agent is at {url}", flush=True)
        await stop.wait()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(_run_alone(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9000"))
