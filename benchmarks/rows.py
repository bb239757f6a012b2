"""The table of targets: what is measured, against what, and the bound."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from benchmarks import grpc_meters, meters, push
from benchmarks.dialects import DIALECTS
from benchmarks.meters import added_latency, command_time, cpu, heavy_time, hold_up, import_time, scrape, validation
from benchmarks.servers import gateway, guarded_gateway, litellm, nginx, unbuffered_nginx
from benchmarks.work import ASCII_TEXT, BURST, FILE, HISTORY_100, HISTORY_1000, SEND, SHORT_STREAM, STATUS_BURST, TEXT

# Ten times the input may cost this many times as much: half over for caches and noise, where quadratic would be 100.
LINEAR = 15
MIB = 1024 * 1024


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    bound: float
    subject: Callable  # from a Lab to a Meter
    baseline: Callable | None = None  # without one, the bound is in the subject's unit
    at_least: bool = False

    @property
    def needs_litellm(self):
        return self.name.startswith("litellm/")


def beside_nginx(meter, proxy=nginx, **options):
    return partial(meter, start=gateway, **options), partial(meter, start=proxy, **options)


def beside_litellm(work):
    return partial(cpu, start=litellm, work=work), partial(cpu, start=gateway, work=work)


def heavy_rows(name, title, heavy, size):
    full, tenth = (partial(heavy_time, heavy=heavy, size=each) for each in (size, size // 10))
    return [
        Row(f"{name}/linear", f"{title}, against a tenth", LINEAR, full, tenth),
        Row(f"{name}/hold-up", f"{title}: calls held up", 50, partial(hold_up, heavy=heavy, size=size)),
    ]


plain = partial(cpu, start=gateway, label="plain call")
guarded = partial(cpu, start=guarded_gateway, label="guarded")
spread = partial(cpu, start=gateway, label="spread", agents=5000)
long_history = partial(cpu, start=gateway, work=HISTORY_1000, label="1,000 messages")
short_history = partial(cpu, start=gateway, work=HISTORY_100, label="100 messages")
# With 32 streams in flight, LiteLLM would take many seconds to finish each round.
litellm_stream = beside_litellm(replace(BURST, connections=8))
call_latency = beside_nginx(added_latency, work=SEND)
event_latency = beside_nginx(added_latency, unbuffered_nginx, work=SHORT_STREAM)
resolve = partial(command_time, verb="resolve", expected=meters.require_route)
validate = partial(command_time, verb="validate", expected=meters.require_grade)

ROWS = [
    *(
        Row(f"send/{caller}/{agent}", f"1 KB send, {caller} to {agent}", 6, *beside_nginx(cpu, pair=(caller, agent)))
        for caller, agent in product(DIALECTS, DIALECTS)
    ),
    Row("litellm/send", "1 KB send: calls per CPU second, against LiteLLM", 50, *beside_litellm(SEND), at_least=True),
    Row("guarded", "With a caller key, a rate limit and TLS to the agent", 1.6, guarded, plain),
    Row("grpc/caller", "1 KB send, grpc-1.0 to jsonrpc-0.3", 1.5, grpc_meters.grpc_caller, grpc_meters.bare_proxy),
    Row("grpc/agent", "1 KB send, jsonrpc-0.3 to grpc-1.0", 1.5, grpc_meters.grpc_agent, grpc_meters.bare_proxy),
    Row("push", "A delivery: a 1 KB task of 0.3 for a webhook of 1.0", 2, push.delivery, plain),
    Row("text/ascii", "100 KB of ASCII text", 4, *beside_nginx(cpu, work=ASCII_TEXT)),
    Row("text/unicode", "100 KB of text beyond ASCII", 4, *beside_nginx(cpu, work=TEXT)),
    Row("file", "A 5 MB file", 7, *beside_nginx(cpu, work=FILE)),
    Row("history", "A task with 1,000 history messages, against a tenth", LINEAR, long_history, short_history),
    Row("stream/tokens", "A stream of text chunks, per event", 10, *beside_nginx(cpu, unbuffered_nginx, work=BURST)),
    Row(
        "stream/statuses",
        "A stream of status messages, per event",
        10,
        *beside_nginx(cpu, unbuffered_nginx, work=STATUS_BURST),
    ),
    Row("litellm/stream", "A stream: events per CPU second, against LiteLLM", 20, *litellm_stream, at_least=True),
    Row("call-latency", "Latency added to a call", 6, *call_latency),
    Row("event-latency", "Latency added to a stream's first event", 6, *event_latency),
    Row("agents", "Calls spread over 5,000 cached agents", 1.3, spread, plain),
    Row("miss", "A remembered miss", 1.3, meters.cpu_of_miss, plain),
    Row("card", "The served card", 1.3, meters.cpu_of_card, plain),
    Row("memory/idle", "Memory, idle", 65, meters.idle_memory),
    Row("memory/stream", "Memory for each open stream", 40, meters.stream_memory),
    Row("start/serve", "Start until ready", 2.5, meters.start_time, import_time),
    Row("start/resolve", "`resolve` of a file", 2.5, resolve, import_time),
    Row("start/validate", "`validate` of a file", 2.5, validate, import_time),
    *heavy_rows("metrics", "`/metrics` with every label slot full", scrape, 200),
    *heavy_rows("validate", "`/api/validate` on a 1 MiB card", validation, MIB),
]
