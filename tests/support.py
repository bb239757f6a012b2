"""Real parts on loopback for the tests: a gateway in this process, and agents whose answers are scripted."""

import asyncio
import inspect
import io
import json
import socket
from dataclasses import dataclass
from urllib.parse import quote

from aiohttp import web
from multidict import CIMultiDict
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

CARD_PATH = "/.well-known/agent-card.json"
DIALECTS = ("jsonrpc-0.3", "rest-0.3", "jsonrpc-1.0", "rest-1.0")
MESSAGE = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "hi"}]}


class Clock:
    """The gateway's clock for the ages of cards and misses."""

    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


def card_for(url, dialect="jsonrpc-1.0", **fields):
    binding, version = dialect.split("-")
    binding = {"jsonrpc": "JSONRPC", "rest": "HTTP+JSON"}[binding]
    card = {"name": "Test", "description": "For tests.", "version": "1", "capabilities": {"streaming": True}}
    card |= {"defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"], "skills": []}
    if version == "1.0":
        card["supportedInterfaces"] = [{"url": url, "protocolBinding": binding, "protocolVersion": "1.0"}]
    else:
        card |= {"url": url, "preferredTransport": binding, "protocolVersion": "0.3.0"}
    return card | fields


def rpc(method, params, call_id=1):
    return {"jsonrpc": "2.0", "id": call_id, "method": method, "params": params}


def rpc_result(result, call_id=1):
    return {"jsonrpc": "2.0", "id": call_id, "result": result}


def rpc_error(code, message="", call_id=1):
    return {"jsonrpc": "2.0", "id": call_id, "error": {"code": code, "message": message}}


def sse(*events):
    """A whole stream, as a handler's answer. An event is a JSON value, or the bytes to send."""
    frames = [event if isinstance(event, bytes) else f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return web.Response(body=b"".join(frames), content_type="text/event-stream")


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


async def eventually(condition):
    async with asyncio.timeout(10):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@dataclass
class Seen:
    """A request that an agent received. `path` is as it was sent, with its query."""

    method: str
    path: str
    headers: CIMultiDict
    body: bytes
    request: web.BaseRequest

    @property
    def json(self):
        return json.loads(self.body)


class Agent:
    """Serves `card` at the well-known path and gives every other request to `answer`, or to its entry in `pages`.

    Each of these is a JSON value, a web.Response (sent once), or a function, sync or async, from a Seen to either.
    """

    def __init__(self):
        self.card = None
        self.answer = None
        self.pages = {}
        self.seen = []

    async def start(self, dialect, host, port, ssl):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port, ssl_context=ssl, backlog=1024).start()
        self.port = self._runner.addresses[0][1]
        self.name = f"{host}:{self.port}"
        self.url = f"{'https' if ssl else 'http'}://{self.name}"
        self.card = card_for(f"{self.url}/a2a", dialect)

    async def stop(self):
        if self._runner.server:
            await self._runner.cleanup()

    @property
    def fetches(self):
        return [seen for seen in self.seen if "/.well-known/" in seen.path]

    @property
    def calls(self):
        return [seen for seen in self.seen if "/.well-known/" not in seen.path]

    async def _handle(self, request):
        body = await request.content.read()
        self.seen.append(seen := Seen(request.method, request.raw_path, CIMultiDict(request.headers), body, request))
        default = self.card if request.path == CARD_PATH else None if "/.well-known/" in request.path else self.answer
        answer = self.pages.get(request.path, default)
        if callable(answer):
            answer = answer(seen)
        if inspect.isawaitable(answer):
            answer = await answer
        if answer is None:
            return web.Response(status=404, text="Not here")
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)


@dataclass
class Reply:
    status: int
    phrase: str
    headers: CIMultiDict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def events(self):
        return [json.loads(line[6:]) for line in self.body.split(b"\n") if line.startswith(b"data: ")]

    @property
    def reason(self):
        return self.headers.get("A2A-Gateway-Error")

    @property
    def message(self):
        """Of an error, in any dialect; in a stream, of the last event."""
        document = self.events[-1] if "event-stream" in self.headers["Content-Type"] else self.json
        return document.get("error", document)["message"]


class Running:
    """A gateway, seen from outside. `state` and `listeners` are its insides."""

    def __init__(self, state, listeners, clock, session):
        self.state, self.listeners, self.clock, self.session = state, listeners, clock, session
        self.port = state.addresses["listen"].port
        self.url = f"http://127.0.0.1:{self.port}"

    def base(self, agent):
        return "/agents/" + quote(getattr(agent, "name", agent), safe=":")

    async def request(self, method, path, **options):
        url = URL(self.url + path, encoded=True)
        async with self.session.request(method, url, allow_redirects=False, **options) as response:
            return Reply(response.status, response.reason, CIMultiDict(response.headers), await response.read())

    async def get(self, path, **options):
        return await self.request("GET", path, **options)

    async def post(self, path, body=None, **options):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        return await self.request(
            "POST", path, data=io.BytesIO(data) if len(data or b"") > 1 << 19 else data, **options
        )

    async def card(self, agent, **options):
        return await self.get(self.base(agent) + CARD_PATH, **options)

    async def send(self, agent, message=MESSAGE, **options):
        """A send in HTTP+JSON 1.0, where our errors have their own status."""
        return await self.post(self.base(agent) + "/message:send", {"message": message}, **options)

    async def stream(self, agent, message=MESSAGE, **options):
        return await self.post(self.base(agent) + "/message:stream", {"message": message}, **options)

    async def rpc(self, agent, method, params, call_id=1, **options):
        return await self.post(self.base(agent), rpc(method, params, call_id), **options)

    def metric(self, name, **labels):
        """The sum of the series of a2a_gateway_<name> that have these labels."""
        families = text_string_to_metric_families(self.state.metrics.render().decode())
        samples = [sample for family in families for sample in family.samples if sample.name == f"a2a_gateway_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
