"""What callers send and what the canned agent answers. The content is random, and the same in every run."""

import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from benchmarks.dialects import JSONRPC_10, Dialect

SENTENCES = [
    "Please compare invoice 2026-0417 with the order, and say why they differ by €1,284.50. ",
    'The supplier wrote: "we shipped 12 pallets, not 14", but the receipt disagrees. ',
    "Zoë in Kraków signed for them on 3 March; her note is attached.\n",
    "If the rate changed (see section 4.2), use the one that held on the day of delivery. ",
    "Don't round anything until the end, and keep tax on a line of its own. ",
    "Two items are still open:\n- freight to 東京\n- the café's deposit\n\n",
    "It was booked twice — once by hand, once by the nightly import. ",
    "Has anyone asked the warehouse whether the rest arrived later? ",
    "The totals for the other three months match to the cent, so this looks like a single slip. ",
    "A short summary will do, with a link such as https://billing.example/invoices?page=2 for the rest. ",
]


def prose(size_bytes, seed=0):
    sentences = random.Random(f"{size_bytes}/{seed}").choices(SENTENCES, k=size_bytes // 50 + 1)
    return "".join(sentences).encode()[:size_bytes].decode(errors="ignore")


def message(dialect, number, content):
    message_id = uuid.UUID(bytes=random.Random(number).randbytes(16), version=4)
    return dialect.message(str(message_id), "agent" if number % 2 else "user", content)


@dataclass(frozen=True)
class Work:
    name: str
    operation: str
    content: str | bytes | None  # of the caller's message
    results: Callable[[Dialect], list[dict]]  # one, or a stream's events
    connections: int = 32

    @property
    def streams(self):
        return self.operation == "stream"

    @property
    def file_name(self):
        return f"{self.name}.{'sse' if self.streams else 'json'}"

    def request(self, dialect):
        return dialect.request(self.operation, self.content and message(dialect, 0, self.content))

    def answers(self, dialect):
        return [dialect.answer(result) for result in self.results(dialect)]

    def answer_bytes(self, dialect):
        frame = b"data: %s\r\n\r\n" if self.streams else b"%s"
        return b"".join(frame % orjson.dumps(answer) for answer in self.answers(dialect))


def send(name, content, answer, **options):
    def results(dialect):
        history = [message(dialect, 0, prose(120))]
        return [dialect.wrap("task", dialect.task("completed", artifacts=[dialect.artifact(answer)], history=history))]

    return Work(name, "send", content, results, **options)


def get(name, length):
    def results(dialect):
        return [dialect.task("completed", history=[message(dialect, n, prose(200, n)) for n in range(length)])]

    return Work(name, "get", None, results)


def stream(name, length):
    def results(dialect):
        pieces = [dialect.artifact(prose(24, n)) for n in range(length - 2)]
        final = {"final": True} if dialect.version == "0.3" else {}
        return [
            dialect.wrap("task", dialect.task("working")),
            dialect.update("artifact-update", artifact=pieces[0]),
            *(dialect.update("artifact-update", artifact=piece, append=True) for piece in pieces[1:]),
            dialect.update("status-update", status=dialect.status("completed"), **final),
        ]

    return Work(name, "stream", prose(650), results)


def status_stream(name, length):
    """Each event is a message with an id of its own."""

    def results(dialect):
        first, *_, last = BURST.results(dialect)
        final = {"final": False} if dialect.version == "0.3" else {}
        said = [{"message": message(dialect, 2 * n + 1, prose(24, n))} for n in range(length - 2)]
        updates = [dialect.update("status-update", status=dialect.status("working") | each, **final) for each in said]
        return [first, *updates, last]

    return Work(name, "stream", prose(650), results)


SEND = send("send", prose(650), prose(300))
NOTIFICATION = send("notification", None, prose(500))
TEXT = send("text", prose(100_000), prose(100_000, seed=1))
ASCII_TEXT = send("ascii", *(prose(100_000, seed).encode("ascii", "replace").decode() for seed in (0, 1)))
# The file goes both ways. Thirty-two such calls at once would be more than the gateway's default max_buffered_bytes.
FILE = send("file", random.Random(1).randbytes(5_000_000), random.Random(2).randbytes(5_000_000), connections=8)
GET = get("get", 2)
HISTORY_100 = get("history-100", 100)
HISTORY_1000 = get("history-1000", 1000)
CANCEL = Work("cancel", "cancel", None, GET.results)
BURST = stream("burst", 1000)
STATUS_BURST = status_stream("statuses", 1000)
SHORT_STREAM = stream("short", 3)
# agent.conf sends the start of this one and then all but stops.
OPEN_STREAM = stream("open", 100)
WORKS = [
    SEND,
    TEXT,
    ASCII_TEXT,
    FILE,
    GET,
    HISTORY_100,
    HISTORY_1000,
    CANCEL,
    BURST,
    STATUS_BURST,
    SHORT_STREAM,
    OPEN_STREAM,
]


def card(dialect=JSONRPC_10, url="https://billing.example/a2a", skills=3):
    """A sound card, but for the examples of its last skill: a validator that reports them has read it all."""
    listed = [
        {
            "id": f"reconcile-{n:05}",
            "name": f"Reconcile ledger {n:05}",
            "description": "Compares invoices with orders and explains each difference.",
            "tags": ["billing", "audit"],
            "examples": ["Why is this invoice higher than the order?"],
        }
        for n in range(skills)
    ]
    del listed[-1]["examples"]
    return {
        "name": "Billing",
        "description": "Answers questions about invoices.",
        "version": "1.4.0",
        **dialect.interface(url),
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": listed,
    }


def card_of_size(size_bytes):
    """The card with as many skills as fit."""
    two, three = (len(orjson.dumps(card(skills=n))) for n in (2, 3))
    return card(skills=(size_bytes - two) // (three - two))
