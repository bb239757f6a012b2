"""Builds a call for a server, and checks what the agent was sent and what the caller got back."""

import time

import orjson

from benchmarks import BenchmarkError, client
from benchmarks.dialects import JSONRPC_03, JSONRPC_10
from benchmarks.work import SEND

# Caller's and agent's dialect wherever a row names none, so that every such row is translated.
PLAIN_PAIR = (JSONRPC_03, JSONRPC_10)


def request(server, work=SEND, pair=PLAIN_PAIR, agent="a0", headers=None):
    """A proxy that does not translate is called in the agent's dialect. Only agents named aN exist."""
    dialect = pair[0] if server.translates else pair[1]
    verb, route, body = work.request(dialect)
    headers = server.headers | (headers or {})
    if dialect.version == "1.0":
        headers["A2A-Version"] = "1.0"
    if work is not SEND:
        headers["X-Answer"] = work.file_name
    return client.encode(server.port, verb, server.path(f"/{pair[1]}/{agent}") + route, body, headers)


def require(expected, actual, where):
    """Every expected value is there, exactly. An object may have more fields, such as defaults written out."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key not in actual:
                raise BenchmarkError(f"{where} has no {key}: {actual!s:.400}")
            require(value, actual[key], f"{where}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, (value, found) in enumerate(zip(expected, actual, strict=True)):
            require(value, found, f"{where}[{index}]")
    elif expected != actual:
        raise BenchmarkError(f"{where} should be {expected!r:.200} but is {actual!r:.400}")


def require_bytes(expected, answer):
    if expected not in answer.body:
        raise BenchmarkError(f"expected {bytes(expected[:200])!r} but got {answer}")


def documents(body):
    events = [line.removeprefix(b"data:") for line in body.splitlines() if line.startswith(b"data:")]
    return [orjson.loads(document) for document in events or [body]]


def checked_answer(lab, server, work=SEND, pair=PLAIN_PAIR):
    """Makes the call once, checks both directions field by field, and returns the bytes that timed calls must get."""
    record = lab.directory / "sent.log"
    record.write_bytes(b"")
    with client.Connection(server.port) as connection:
        body = connection.ask(request(server, work, pair, headers={"X-Record": "1"})).body
    require(work.answers(pair[0] if server.translates else pair[1]), documents(body), f"{server.name}'s answer")
    require_forwarded(record, server, work, pair[1])
    return bytes(body)


def require_forwarded(record, server, work, dialect):
    _, route, expected = work.request(dialect)
    path, _, sent = last_call(record).partition(b" ")
    require(f"/{dialect}/a0{route}", path.decode(), f"the path that {server.name} asked for")
    if expected:
        expected.pop("id", None)  # a proxy may number its own calls
        require(expected, orjson.loads(sent), f"{server.name}'s request")


def last_call(record):
    # The agent writes its line only after it has answered.
    for _ in range(500):
        text = record.read_bytes()
        calls = [line for line in text.splitlines() if b"/.well-known/" not in line]
        if calls and text.endswith(b"\n"):
            return calls[-1]
        time.sleep(0.01)
    raise BenchmarkError("the call did not reach the agent")
