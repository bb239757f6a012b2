"""A thin HTTP client, for checking answers and for timing single calls to the microsecond."""

import socket
import time
from dataclasses import dataclass, field

import httptools
import orjson

from benchmarks import BenchmarkError


def encode(port, verb, path, body=None, headers=None):
    content = b"" if body is None else orjson.dumps(body)
    fields = {"Host": f"127.0.0.1:{port}", "User-Agent": "benchmark/1.0", "Accept": "*/*", **(headers or {})}
    if verb == "POST":
        fields |= {"Content-Type": "application/json", "Content-Length": len(content)}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{verb} {path} HTTP/1.1\r\n{head}\r\n".encode() + content


@dataclass
class Answer:
    status: int = 0
    body: bytearray = field(default_factory=bytearray)
    complete: bool = False
    seconds: float = 0  # until the first event of a stream, or the end of anything else

    def on_body(self, data):
        self.body += data

    def on_message_complete(self):
        self.complete = True

    def __str__(self):
        return f"{self.status} {self.body[:400].decode(errors='replace')}"


class Connection(socket.socket):
    def __init__(self, port):
        super().__init__()
        self.settimeout(30)
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            self.connect(("127.0.0.1", port))
        except OSError:
            self.close()
            raise

    def ask(self, request, *, status=200, streams=False, leave_open=False):
        """The answer, which must have that status. `leave_open` returns at a stream's first event."""
        answer = Answer()
        parser = httptools.HttpResponseParser(answer)
        start = time.perf_counter()
        self.sendall(request)
        while not answer.complete and not (leave_open and answer.seconds):
            data = self.recv(65536)
            elapsed = time.perf_counter() - start
            if not data:
                raise BenchmarkError(f"the connection closed before the answer ended: {answer}")
            parser.feed_data(data)
            answer.status = parser.get_status_code()
            has_event = streams and (b"}\n\n" in answer.body or b"}\r\n\r\n" in answer.body)
            if not answer.seconds and (has_event or answer.complete):
                answer.seconds = elapsed
        if answer.status != status:
            raise BenchmarkError(f"{request.splitlines()[0].decode()} answered {answer}")
        return answer


def get(port, path):
    with Connection(port) as connection:
        return connection.ask(encode(port, "GET", path))
