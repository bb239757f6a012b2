"""Agents and callers that are bare sockets on loopback, for what no HTTP library would send or do."""

import asyncio
import json
import re
import socket
import struct

import pytest

from tests.support import MESSAGE, eventually

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"

also_over_tls = pytest.mark.parametrize("link", ["http", "https", "tunnel"])
"""Runs a test for each way in which the gateway can reach the `raw` agent."""


def as_bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()


def http_answer(body, status="200 OK", headers=""):
    body = as_bytes(body)
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    return head.encode("latin-1") + body


def http_request(path, body=None, headers=""):
    body = as_bytes({"message": MESSAGE} if body is None else body)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    return head.encode("latin-1") + body


def chunked(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def frame(event):
    return b"data: %b\n\n" % as_bytes(event)


class Peer(asyncio.Protocol):
    """One end of a connection."""

    def __init__(self, on_data=lambda peer: None):
        self.received = bytearray()
        self.closed = self.blocked = False
        self.sent_bytes = 0
        self.on_data = on_data
        self._endless = None

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        self.on_data(self)

    def connection_lost(self, error):
        self.closed = True

    def pause_writing(self):
        self.blocked = True

    def resume_writing(self):
        self.blocked = False
        asyncio.get_running_loop().call_soon(self._pour)

    def write(self, data):
        if not self.transport.is_closing():
            self.sent_bytes += len(data)
            self.transport.write(data)

    def write_for_ever(self, data):
        """As fast as the other end takes it."""
        self._endless = data
        self._pour()

    def _pour(self):
        if self._endless and not self.blocked and not self.transport.is_closing():
            self.write(self._endless)
            asyncio.get_running_loop().call_soon(self._pour)

    async def trickle(self, data, pause_seconds=0.001):
        for byte in data:
            if self.closed:
                return
            self.write(bytes([byte]))
            await asyncio.sleep(pause_seconds)

    def close(self):
        self.transport.close()

    def reset(self):
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    async def receives(self, text):
        await eventually(lambda: text in self.received)

    async def is_closed(self):
        await eventually(lambda: self.closed)


class RawAgent:
    """An endpoint that the test answers by hand. Its card, for HTTP+JSON 1.0, is on an ordinary agent."""

    def __init__(self):
        self.peers, self.requests = [], []
        self.reads_bodies = True
        self.standing_answer = None
        self._waiting = asyncio.Queue()

    async def start(self, ssl=None):
        self._server = await asyncio.get_running_loop().create_server(self._accept, "127.0.0.1", 0, ssl=ssl)
        self.port = self._server.sockets[0].getsockname()[1]

    async def stop(self):
        self._server.close()
        for peer in self.peers:
            if hasattr(peer, "transport"):
                peer.transport.abort()
        await asyncio.sleep(0)

    async def next_request(self):
        """The connection on which the next request came."""
        async with asyncio.timeout(10):
            return await self._waiting.get()

    async def answers(self, calling, data, then=lambda peer: None):
        """The reply to the call `calling`, when the agent's answer to it is `data`."""
        call = asyncio.ensure_future(calling)
        peer = await self.next_request()
        peer.write(data)
        then(peer)
        async with asyncio.timeout(20):
            return await call

    def _accept(self):
        self.peers.append(Peer(self._parse))
        return self.peers[-1]

    def _parse(self, peer):
        if (end := peer.received.find(b"\r\n\r\n")) < 0:
            return
        length = re.search(rb"content-length: (\d+)", peer.received[:end].lower())
        end += 4 + (int(length[1]) if length else 0)
        if not self.reads_bodies:
            peer.transport.pause_reading()
        elif len(peer.received) < end:
            return
        self.requests.append(bytes(peer.received[:end]))
        del peer.received[:end]
        self._waiting.put_nowait(peer)
        if self.standing_answer:
            peer.write(self.standing_answer)


async def nothing_is_held(gateway):
    gauges = ("active_calls", "active_streams", "buffered_bytes")
    await eventually(lambda: not any(map(gateway.metric, gauges)))


async def settles(measure):
    """Returns once `measure()` has stayed the same for a good many turns of the loop."""
    async with asyncio.timeout(20):
        last, turns = None, 0
        while turns < 20:
            last, turns = (last, turns + 1) if (now := measure()) == last else (now, 0)
            await asyncio.sleep(0.003)


async def stalls(peer):
    await settles(lambda: peer.sent_bytes)
    await eventually(lambda: peer.blocked)


async def deaf(dial, gateway, request):
    """A caller that has sent `request` and does not read."""
    caller = await dial(gateway, request)
    caller.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
    caller.transport.pause_reading()
    return caller
