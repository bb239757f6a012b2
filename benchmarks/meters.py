"""The ways of measuring. Each starts its own server, checks an answer, and returns a Meter that takes one sample."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product

import orjson
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import BenchmarkError, client
from benchmarks.calls import PLAIN_PAIR, checked_answer, documents, request, require, require_bytes
from benchmarks.dialects import DIALECTS, JSONRPC_03, JSONRPC_10
from benchmarks.servers import GATEWAY, HERE, gateway
from benchmarks.work import CANCEL, GET, OPEN_STREAM, SEND, SHORT_STREAM, card, card_of_size

OPEN_STREAMS = 1000
MISS = b"card_not_found"


@dataclass
class Meter:
    label: str
    unit: str
    sample: Callable[[], float]  # in seconds or bytes
    summary: Callable[[list[float]], float] = statistics.median


def wrk(lab, server, requests, expected, connections=32, status=200):
    """A function that sends the requests in turn for some seconds, checks each answer, and returns their number."""
    folder = lab.folder()
    (folder / "requests").write_bytes(b"\0".join(requests))
    (folder / "expected").write_bytes(expected)

    def load(seconds):
        command = ["wrk", "-t1", f"-c{connections}", f"-d{int(seconds) + 30}", "-s", HERE / "load.lua"]
        command += [f"http://127.0.0.1:{server.port}", "--", "requests", "expected", str(connections), str(seconds)]
        command += [str(status)]
        output = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", check=True).stdout
        right, wrong, lost, example = output.partition("counted ")[2].split(" ", 3)
        if int(wrong) or int(lost):
            raise BenchmarkError(f"{server.name} gave {right} right answers, {wrong} wrong, and lost {lost}: {example}")
        return int(right)

    return load


def cpu_meter(lab, server, label, load, check=lambda: None):
    """The server's CPU time for each unit of work. `load(seconds)` returns the units done; `check` is not timed."""

    def sample(seconds=lab.seconds):
        before = server.cpu_seconds()
        units = load(seconds)
        spent = cpu_seconds_at_rest(server) - before
        check()
        return spent / units

    sample(0.1)  # opens the connections to the agent and warms the caches
    return Meter(label, "µs", sample)


def under_load(lab, server, label, requests, expected, connections=32, units=1):
    load = wrk(lab, server, requests, expected, connections)
    return cpu_meter(lab, server, label or server.name, lambda seconds: load(seconds) * units)


def cpu_seconds_at_rest(server):
    """What a server does after it has answered, such as logging, is part of the cost."""
    before, after = 0, server.cpu_seconds()
    while after - before > 0.0005:
        time.sleep(0.01)
        before, after = after, server.cpu_seconds()
    return after


def cpu(lab, start, work=SEND, pair=PLAIN_PAIR, label="", agents=1):
    """For each call, or each event of a stream."""
    server = start(lab)
    expected = checked_answer(lab, server, work, pair)
    requests = [request(server, work, pair, f"a{n}") for n in range(agents)]
    with client.Connection(server.port) as connection:
        for each in requests:
            require_bytes(expected, connection.ask(each))
    return under_load(lab, server, label, requests, expected, work.connections, len(documents(expected)))


def cpu_of_miss(lab):
    server = gateway(lab)
    missing = request(server, agent="missing")
    with client.Connection(server.port) as connection:
        answer = connection.ask(missing)
    require({"error": {"code": -32050}}, orjson.loads(answer.body), "the miss")
    return under_load(lab, server, "miss", [missing], MISS)


def cpu_of_card(lab):
    server = gateway(lab)
    path = server.path(f"/{JSONRPC_10}/a0") + "/.well-known/agent-card.json"
    body = client.get(server.port, path).body
    served = orjson.loads(body)
    require({key: card()[key] for key in ("name", "skills")}, served, "the card")
    require(f"http://127.0.0.1:{server.port}/agents/", served["url"].rpartition("127.0.0.1")[0], "the card's url")
    return under_load(lab, server, "card", [client.encode(server.port, "GET", path)], body)


def timer(lab, server, work=SEND):
    """A function that makes one checked call, always on the same connection, and returns its latency."""
    expected, call = checked_answer(lab, server, work), request(server, work)
    connection = lab.cleanup.enter_context(client.Connection(server.port))

    def seconds():
        answer = connection.ask(call, streams=work.streams)
        require_bytes(expected, answer)
        return answer.seconds

    return seconds


def added_latency(lab, start, work):
    server = start(lab)
    through, direct = timer(lab, server, work), timer(lab, lab.agent, work)

    def median(seconds):
        deadline, taken = time.perf_counter() + lab.seconds / 2, [seconds()]
        while time.perf_counter() < deadline:
            taken.append(seconds())
        return statistics.median(taken)

    return Meter(server.name, "µs", lambda: median(through) - median(direct))


def idle_memory(lab):
    """After one call, so that nothing is left to load."""
    server = gateway(lab)
    checked_answer(lab, server)
    return Meter("resident", "MB", server.resident_bytes)


def stream_memory(lab):
    first_event = OPEN_STREAM.answers(JSONRPC_03)[0]

    def sample():
        server = gateway(lab)  # a new one, since freed memory would be used again
        checked_answer(lab, server, SHORT_STREAM)
        before, call = server.resident_bytes(), request(server, OPEN_STREAM)
        with ExitStack() as streams:
            streams.callback(server.stop)
            for _ in range(OPEN_STREAMS):
                answer = streams.enter_context(client.Connection(server.port)).ask(call, streams=True, leave_open=True)
                require(first_event, documents(answer.body)[0], "the first event")
            grown = server.resident_bytes() - before
            require([OPEN_STREAMS], [each.value for each in metric(server, "active_streams")], "active_streams")
        return grown / OPEN_STREAMS

    return Meter(f"with {OPEN_STREAMS:,} open, each", "KB", sample)


def start_time(lab):
    def sample():
        server = gateway(lab)
        server.stop()
        return server.start_seconds

    return Meter("gateway", "ms", sample)


def run_time(lab, label, command, expected=None):
    def sample():
        start = time.perf_counter()
        process = lab.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        output, errors = process.communicate(timeout=60)
        elapsed = time.perf_counter() - start
        if process.returncode:
            raise BenchmarkError(f"{label} exited with {process.returncode}: {(output + errors)[-400:]}")
        if expected:
            expected(orjson.loads(output))
        return elapsed

    sample()
    return Meter(label, "ms", sample)


def import_time(lab):
    return run_time(lab, "import", [sys.executable, "-c", "import aiohttp.web"])


def command_time(lab, verb, expected):
    file = lab.folder() / "card.json"
    file.write_bytes(orjson.dumps(card()))
    return run_time(lab, verb, [GATEWAY, verb, file, "--json"], expected)


def require_route(route):
    require({"endpoint": card()["supportedInterfaces"][0]["url"], "dialect": str(JSONRPC_10)}, route, "the route")


def require_grade(report):
    require({"ok": True}, report, "the report")
    if "skill_examples_missing" not in [issue["code"] for issue in report["issues"]]:
        raise BenchmarkError(f"the report misses the fault in the last skill: {report!s:.400}")


def metric(server, name):
    families = text_string_to_metric_families(client.get(server.port, "/metrics").body.decode())
    return [sample for family in families for sample in family.samples if sample.name == f"a2a_gateway_{name}"]


def scrape(server, agents):
    """Fills label slots with agents that resolve and as many that miss. Returns a label, a request and its check."""
    with client.Connection(server.port) as connection:
        for n, work, caller in product(range(agents), (SEND, SHORT_STREAM, GET, CANCEL), DIALECTS):
            pair = caller, DIALECTS[(n + 2) % 4]  # a0 is the agent of the plain call
            answer = connection.ask(request(server, work, pair, f"a{n}"))
            require(work.answers(caller), documents(answer.body), "an answer")
            status = 200 if caller.binding == "jsonrpc" else 502
            require_bytes(MISS, connection.ask(request(server, work, pair, f"missing{n}"), status=status))
    resolved = [sample for sample in metric(server, "requests_total") if sample.labels["outcome"] == "ok"]
    for samples in (resolved, metric(server, "resolution_misses_total")):
        require(agents, len({sample.labels["agent"] for sample in samples} - {"other"}), "the number of agent labels")
    call = client.encode(server.port, "GET", "/metrics")
    return f"{agents} + {agents} agents", call, lambda answer: require_bytes(f'missing{agents - 1}"'.encode(), answer)


def validation(server, size_bytes):
    call = client.encode(server.port, "POST", "/api/validate", {"card": card_of_size(size_bytes)})
    return f"{size_bytes / 1024:,.0f} KiB", call, lambda answer: require_grade(orjson.loads(answer.body))


def heavy_timer(lab, server, heavy, size):
    label, call, check = heavy(server, size)
    connection = lab.cleanup.enter_context(client.Connection(server.port))

    def seconds():
        answer = connection.ask(call)
        check(answer)
        return answer.seconds

    return label, seconds


def heavy_time(lab, heavy, size):
    label, seconds = heavy_timer(lab, gateway(lab), heavy, size)
    seconds()
    return Meter(label, "ms", seconds)


def hold_up(lab, heavy, size):
    """The slowest of the plain calls that are made, one after another, while a heavy request runs."""
    server = gateway(lab)
    plain = timer(lab, server)
    label, seconds = heavy_timer(lab, server, heavy, size)
    pool = lab.cleanup.enter_context(ThreadPoolExecutor(1))

    def sample():
        running, worst = pool.submit(seconds), plain()
        while not running.done():
            worst = max(worst, plain())
        running.result()
        return worst

    return Meter(f"{label}, slowest call", "ms", sample, summary=max)
