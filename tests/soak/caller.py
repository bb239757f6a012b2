"""Makes calls through the gateway and writes down what came back. Judging it is left to the checks."""

import asyncio
import contextlib
import itertools
import re
import socket
import time

import aiohttp
import orjson

from tests.soak.ledger import ID_PREFIX, PLAN_HEADER, Call, refusal
from tests.soak.wire import ALL_DIALECTS, DIALECTS, WITH_MESSAGE

ANY_ID = re.compile(ID_PREFIX + r"\d{8}")
UPLOAD_PIECE_BYTES = 1 << 18
NARROW_WINDOW_BYTES = 1 << 15
ETHERNET_SEGMENT_BYTES = 1460
_numbers = itertools.count()


def new_call(dialect, agent, operation, plan):
    return Call(f"{ID_PREFIX}{next(_numbers):08}", dialect, agent, operation, plan)


def text_of(call, filler):
    return call.id + filler if call.operation in WITH_MESSAGE else call.id


@contextlib.contextmanager
def recording(call, hang_up_after):
    """Write down when a call starts and ends, and how it ended unless an error has told that."""
    call.started = time.monotonic()
    try:
        yield
        call.outcome = call.outcome or "ok"
    except TimeoutError:
        call.outcome = "hung_up" if hang_up_after else "silence"
    except aiohttp.ClientError as error:
        call.outcome, call.message = "dropped", f"{type(error).__name__}: {error}"
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        call.outcome, call.message = "unreadable", repr(error)[:500]
    call.ended = time.monotonic()


async def upload(parts):
    """Send a body in pieces, so that many large ones need no copies."""
    for view in map(memoryview, parts):
        for start in range(0, len(view), UPLOAD_PIECE_BYTES):
            yield view[start : start + UPLOAD_PIECE_BYTES]


async def upload_half(body):
    yield body[: len(body) // 2]
    await asyncio.Future()


def request_body(call, document, template, halfway):
    """Return the length that is announced, and what is sent."""
    if template:
        parts = [piece for part in template for piece in (call.id.encode(), part)][1:]
        return sum(map(len, parts)), upload(parts)
    body = orjson.dumps(document) if document else b""
    return len(body), upload_half(body) if body and halfway else body


def narrow_socket(address):
    """A socket with a small window. Its segments are small too, since Linux sizes the sender's buffer by them."""
    result = socket.socket(*address[:3])
    result.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, NARROW_WINDOW_BYTES)
    result.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, ETHERNET_SEGMENT_BYTES)
    return result


class Caller:
    """A pool of connections to the gateway. A call with no end after `patience` seconds has the outcome `silence`.

    Loopback holds megabytes that a caller has not read. What a `narrow` caller has not read stays with the gateway.
    """

    def __init__(self, url, patience, narrow=False):
        self.url, self.patience, self.narrow = url, patience, narrow

    async def __aenter__(self):
        connector = aiohttp.TCPConnector(limit=0, socket_factory=narrow_socket if self.narrow else None)
        buffering = {"read_bufsize": NARROW_WINDOW_BYTES} if self.narrow else {}
        self.session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(), **buffering)
        return self

    async def __aexit__(self, *_):
        await self.session.close()

    async def make(self, call, filler="", template=None, hang_up_after=None, halfway=False):
        """Make `call` and fill it in. A `template` stands in for its body, and is split where the id goes."""
        text = text_of(call, filler)
        verb, path, headers, document = DIALECTS[call.dialect].request(
            call.operation, call.id, text, None, call.webhook
        )
        length, data = request_body(call, document, template, halfway)
        headers |= {PLAN_HEADER: orjson.dumps(call.plan).decode(), "Content-Length": str(length)}
        url = f"{self.url}/agents/{call.agent}{path}"
        with recording(call, hang_up_after):
            async with (
                asyncio.timeout(hang_up_after or self.patience),
                self.session.request(verb, url, headers=headers, data=data) as response,
            ):
                async for payload in payloads(response, reads(call, response)):
                    record(call, text, response, payload)
        return call


async def reads(call, response):
    """Yield the bytes of the body, no sooner and no faster than the call's caller reads."""
    if call.stall:
        await asyncio.sleep(call.started + call.stall - time.monotonic())
    async for piece in response.content.iter_any():
        yield piece
        if call.lag:
            await asyncio.sleep(call.lag)


async def payloads(response, pieces):
    """Yield the body, or the data of each whole event."""
    if response.content_type != "text/event-stream":
        yield b"".join([piece async for piece in pieces])
        return
    rest, lines = b"", []
    async for piece in pieces:
        *whole, rest = (rest + piece).split(b"\n")
        for line in whole:
            if line.startswith(b"data:"):
                lines.append(line[5:])
            elif lines and not line.strip():
                yield b"\n".join(lines)
                lines = []


def record(call, text, response, payload):
    if call.outcome:
        raise ValueError(f"an event after the error {call.outcome}")
    dialect = DIALECTS[call.dialect]
    call.owners.update(ANY_ID.findall(payload.decode()))
    document = orjson.loads(payload)
    error = document.get("error", document)
    if isinstance(error.get("message"), str):
        # Once a stream has begun it is too late for the header.
        in_stream = first_word(error["message"]) if response.content_type == "text/event-stream" else None
        record_error(call, error["message"], response.headers.get("A2A-Gateway-Error", in_stream))
        return
    if response.status != 200 or (dialect.rpc and document["id"] != call.id):
        raise ValueError(f"status {response.status}: {payload[:300]}")
    record_result(call, text, document)


def record_result(call, text, document):
    dialect = ALL_DIALECTS[call.dialect]
    key, fields = dialect.unwrap(document)
    for artifact in [fields["artifact"]] if key == "artifactUpdate" else fields.get("artifacts", ()):
        number, _, echo = artifact["parts"][0]["text"].partition(" ")
        call.chunks.append(int(number) if echo == text + " " * call.plan.padding else None)
    if key != "artifactUpdate":
        terminal = dialect.state("canceled" if call.operation == "cancel" else "completed")
        call.finished = fields["status"]["state"] == terminal


def first_word(message):
    return re.match(r"\w*", message)[0]


def record_error(call, message, named):
    """`named` is the reason in A2A-Gateway-Error, with which the message of a gateway's error must begin."""
    call.message = message[:1000]
    if message == refusal(call.id, call.plan):
        call.outcome = "agent_error"
    elif named and named == first_word(message):
        call.outcome = named
    else:
        raise ValueError(f"A2A-Gateway-Error is {named} for the message {call.message}")
