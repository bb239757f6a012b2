"""What each party writes down. Times are `time.monotonic()`, which on Linux is one clock for all processes."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

ID_PREFIX = "call-"
PUSHED_PREFIX = "task-of-"  # before the id of a call, it names the task that notifications are about
PLAN_HEADER = "X-Soak-Plan"
GENERATION_HEADER = "X-Soak-Generation"
ABSENT = "absent"  # a configured agent that has no card
# An answer of this size is several times what the sockets between the gateway and a narrow caller hold.
LARGE_BYTES = 1 << 19


@dataclass(slots=True)
class Plan:
    """What the caller asks the agent to do. The scripts are the methods of `Exchange`."""

    script: str = "answer"
    chunks: int = 1
    pause: float = 0  # before the body is read, and between events
    padding: int = 0  # spaces to add to each piece of text, or to the message of a refusal
    echo: bool = True
    close: bool = False  # the connection, cleanly and right after the last byte of the answer
    subscribes: bool = False  # so a get with this plan is the gateway's own, made since the first event is late
    pushes: int = 0  # notifications to post before the answer


@dataclass(slots=True)
class Call:
    """A line of the callers' ledger."""

    id: str
    dialect: str
    agent: str
    operation: str
    plan: Plan = field(default_factory=Plan)
    started: float = 0
    ended: float = 0
    # `ok` (it ended with no error, which is all that an SDK looks at), `agent_error`, a reason of the gateway's,
    # `hung_up` (we did), `dropped` (the connection failed), `silence` or `unreadable`.
    outcome: str = ""
    message: str = ""
    owners: set = field(default_factory=set)  # every request id that the answer held
    chunks: list = field(default_factory=list)  # the numbers of the pieces of text; None for an altered one
    finished: bool = False  # a terminal state arrived
    stall: float = 0  # for this long after it started, the caller reads none of the answer's body
    lag: float = 0  # the caller waits this long after each read
    webhook: str = ""  # the URL in its push config


@dataclass(slots=True)
class Note:
    """A line of an agent's ledger. It is written before the deed, so it is there even if the agent is killed."""

    id: str
    agent: str
    # `received`, `answered`, `closed`, or `abandoned` when the gateway closed the connection first.
    # A notification has `posted`, and afterwards `post_ended`.
    event: str
    time: float
    generation: int = 0  # of the settings with which the gateway sent the request
    tls: bool = False
    number: int = 0  # of a notification
    status: int = 0  # with which a post ended; 0 if the connection failed


@dataclass(slots=True)
class Arrival:
    """A line of the webhook's ledger."""

    id: str  # of the call that named the webhook
    number: int | None  # None if it was altered, in the wrong version, about another task, or without the token
    time: float


@dataclass
class Fault:
    agent: str
    kind: str
    started: float
    ended: float


@dataclass
class Reload:
    generation: int
    good: bool
    done: float


@dataclass
class Rest:
    """The gateway's state with no call in flight."""

    time: float
    metrics: dict  # name -> [(labels, value)]
    rss_bytes: int  # without the heap's free pages
    descriptors: int  # other than connections to agents
    agent_connections: int

    def value(self, name, **labels):
        return total(self.metrics, name, **labels)


@dataclass
class Run:
    workers: int
    calls: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    arrivals: list = field(default_factory=list)
    faults: list = field(default_factory=list)
    reloads: list = field(default_factory=list)
    warm: Rest | None = None
    last: Rest | None = None
    terminated: float = float("inf")
    exit_code: int | None = None
    log: str = ""

    @cached_property
    def _notes_by_id(self):
        index = defaultdict(list)
        for note in self.notes:
            index[note.id].append(note)
        return index

    def noted(self, call, event):
        return [note for note in self._notes_by_id.get(call.id, ()) if note.event == event]

    def disturbed(self, call, grace):
        """Whether the call met a fault of its agent, or came within `grace` seconds after one."""
        # A call that was hung up on lives on at the far end until the news gets there.
        ended = call.ended + (grace if call.outcome == "hung_up" else 0)
        return self.troubled(call.agent, call.started - grace, ended)

    def troubled(self, agent, start, end):
        return any(fault.agent == agent and fault.started <= end and start <= fault.ended for fault in self.faults)


def refusal(call_id, plan):
    """The message of the error with which an agent refuses a call."""
    return f"No, {' ' * plan.padding}{call_id}"


def total(metrics, name, **labels):
    """Sum a gateway metric over the series that have these labels."""
    return sum(value for found, value in metrics.get(f"a2a_gateway_{name}", ()) if labels.items() <= found.items())
