"""What must hold of a run. Each check is a plain function that yields what is wrong with the ledgers."""

import itertools
import re
from collections import Counter

from tests.soak.ledger import ABSENT, LARGE_BYTES
from tests.soak.wire import AGENTS, ALL_AGENTS, ALL_PAIRS, GRPC_DIALECTS, PAIRS_ACROSS_VERSIONS, STREAMING

MISSES = {"connect_failed", "card_timeout", "card_unavailable", "card_not_found"}
BROKEN = {"agent_unreachable", "agent_invalid_response", "stream_interrupted"}
AGENT_DOWN = BROKEN | {"agent_timeout"} | (MISSES - {"card_not_found"})
# The outcomes that each script may have when nothing else goes wrong.
OUTCOMES = {
    "answer": {"ok"},
    "refuse": {"agent_error"},
    "hang": {"agent_timeout", "stream_interrupted"},
    "endless": set(),
    "reset": BROKEN,
    "truncate": BROKEN,
    "stop_early": BROKEN,
}
FAULTS = ("restart", "pause", "freeze", "cut")
DROPS = ("restart", "cut")
KINDS = ("call", "stream")
CHANGES_STATE = {"send", "stream", "cancel"}
TRANSPORTS = {True: "TLS", False: "plain text"}
DELIVERED = 204
RECOVERY_SECONDS = 2
AFTERMATH_SECONDS = RECOVERY_SECONDS + 5  # a miss is remembered for 5 s
# A run of ten minutes makes some 100,000 calls, so this finds a leak of about 100 bytes a call.
MEMORY_SLACK_BYTES = 8 << 20
COUNT_SLACK = 2

CHECKS = {}


def check(name):
    return lambda function: CHECKS.setdefault(name, function)


def show(call):
    route = f"{call.dialect} {call.operation} to {call.agent}, {call.plan.script}"
    return f"{call.id} ({route}) ended as {call.outcome or 'nothing'} {call.message[:200]}".rstrip()


def arrived_whole(call):
    """Whether the caller has all that an agent sends in answer to the call: the error, or every piece and the end."""
    if call.owners != {call.id}:
        return False
    if call.plan.script == "refuse":
        return call.outcome == "agent_error"
    return call.outcome == "ok" and call.finished and call.chunks == list(range(1, call.plan.chunks + 1))


def answer_is_owed(run, call):
    """Whether the agent answered, and neither it nor the caller gave the answer a reason to get lost."""
    return run.noted(call, "answered") and call.outcome != "hung_up" and not run.disturbed(call, RECOVERY_SECONDS)


def outcomes_allowed(run, call):
    """How the call may end, given its script and what was done to its agent meanwhile."""
    if call.agent == ABSENT:
        return {"card_not_found"}
    allowed = set(OUTCOMES[call.plan.script])
    if run.disturbed(call, AFTERMATH_SECONDS):
        allowed |= AGENT_DOWN if run.disturbed(call, RECOVERY_SECONDS) else AGENT_DOWN & MISSES
    return allowed


@check("no message was delivered twice, or to another agent")
def delivered_once(run):
    for call in run.calls:
        agents = [note.agent for note in run.noted(call, "received")]
        if set(agents) - {call.agent} or (len(agents) > 1 and call.operation in CHANGES_STATE):
            yield f"{call.id} ({call.operation} to {call.agent}) was received by {agents}"
    for stranger in {note.id for note in run.notes} - {call.id for call in run.calls}:
        yield f"{stranger} was received but never sent"


@check("no answer reached the wrong caller")
def right_caller(run):
    for call in run.calls:
        if others := call.owners - {call.id}:
            yield f"{call.id} got the answer to {sorted(others)}"


@check("nothing cut, altered or invented was reported as a success")
def successes_are_whole(run):
    for call in run.calls:
        if call.chunks != list(range(1, len(call.chunks) + 1)):
            yield f"{show(call)}, with the pieces {call.chunks}"
        elif call.outcome == "ok" and not (call.finished and len(call.chunks) == call.plan.chunks):
            yield f"{show(call)}, with {len(call.chunks)} of {call.plan.chunks} pieces, finished={call.finished}"
        elif (call.finished or call.outcome == "agent_error") and not run.noted(call, "answered"):
            yield f"{show(call)}, but its agent never answered"


@check("whatever an undisturbed agent answered reached its caller whole")
def answers_arrive(run):
    for call in run.calls:
        if answer_is_owed(run, call) and not arrived_whole(call):
            over = TRANSPORTS[run.noted(call, "answered")[0].tls]
            yield f"over {over}, {len(call.chunks)} of {call.plan.chunks} pieces arrived: {show(call)}"


@check("every request was answered, or failed with a reason that fits what happened to it")
def answered_or_explained(run):
    for call in run.calls:
        if call.ended < run.terminated and call.outcome != "hung_up":
            allowed = outcomes_allowed(run, call)
            if call.outcome not in allowed:
                yield f"{show(call)}; expected {sorted(allowed)}"


@check("a caller that hung up freed its agent")
def hang_ups_pass_on(run):
    for call in run.calls:
        if (
            call.outcome != "hung_up"
            or call.plan.script not in ("endless", "hang")
            or run.disturbed(call, RECOVERY_SECONDS)
        ):
            continue
        # On a busy machine a request can be read, and passed on, well after its caller has gone.
        due = [max(call.ended, note.time) + RECOVERY_SECONDS for note in run.noted(call, "received")]
        if sum(note.time < max(due) for note in run.noted(call, "abandoned")) < len(due):
            yield f"{show(call)}, but its agent's connection stayed open"


@check("the metrics add up to the ledger")
def metrics_add_up(run):
    calls = [call for call in run.calls if call.started < run.last.time]
    # Per (agent, operation, caller's dialect, outcome): what the gateway counted beyond what callers saw.
    surplus, misses = Counter(), Counter()
    for labels, value in run.last.metrics.get("a2a_gateway_requests_total", ()):
        surplus[labels["agent"], labels["operation"], labels["caller_dialect"], labels["outcome"]] += value
        if labels["outcome"] in MISSES:
            misses[labels["agent"], labels["outcome"]] += value
        if labels["outcome"] == "ok" and labels["agent_dialect"] != ALL_AGENTS.get(labels["agent"]):
            yield f"wrong agent_dialect in {labels}"
    # A caller that hung up saw no outcome. Its call counts as disconnected, or as whatever it had just come to,
    # and may be missing only if it never reached an agent.
    possible, hung_up, delivered = Counter(), Counter(), Counter()
    for call in calls:
        group = (call.agent, call.operation, call.dialect)
        if call.outcome == "hung_up":
            hung_up[group] += 1
            delivered[group] += bool(run.noted(call, "received"))
            possible.update((*group, outcome) for outcome in outcomes_allowed(run, call) | {"caller_disconnected"})
        else:
            surplus[*group, call.outcome] -= 1
    counted = Counter()
    for series, extra in surplus.items():
        counted[series[:3]] += extra
        # A body that was never read whole names no operation. Over gRPC, it names no agent instead.
        unnamed = series[0] == "other" if series[2] in GRPC_DIALECTS else series[1] == "unknown"
        unread = unnamed and series[3] == "caller_disconnected"
        if not unread and not 0 <= extra <= possible[series]:
            yield f"requests_total{series} is off by {extra:+g}; hang-ups explain up to {possible[series]}"
    for group in hung_up:
        if not delivered[group] <= counted[group] <= hung_up[group]:
            yield f"{group}: {hung_up[group]} hung up, {delivered[group]} were delivered, {counted[group]:g} counted"
    if counted.total() > hung_up.total():
        yield f"{counted.total() - hung_up.total():g} more requests were counted than made"
    for labels, value in run.last.metrics.get("a2a_gateway_resolution_misses_total", ()):
        misses[labels["agent"], labels["reason"]] -= value
    yield from (f"resolution_misses_total{series} is off by {-gap:+g}" for series, gap in misses.items() if gap)


@check("no notification arrived twice, altered, out of order or at another's webhook")
def notifications_are_sound(run):
    posted = {(note.id, note.number) for note in run.notes if note.event == "posted"}
    latest = {}
    for arrival in run.arrivals:
        if (arrival.id, arrival.number) not in posted:
            yield f"the webhook of {arrival.id} got a notification that was not posted so (number {arrival.number})"
            continue
        if arrival.number <= latest.get(arrival.id, 0):
            yield f"the webhook of {arrival.id} got notification {arrival.number} after {latest[arrival.id]}"
        latest[arrival.id] = arrival.number


@check("every notification arrived, or was turned away after SIGTERM, and its agent was told which")
def notifications_arrive(run):
    arrived = {(arrival.id, arrival.number) for arrival in run.arrivals}
    for call in run.calls:
        ends = {note.number: note for note in run.noted(call, "post_ended")}
        if call.outcome == "ok" and len(ends) != call.plan.pushes:
            yield f"{show(call)}, with {len(ends)} of {call.plan.pushes} notifications posted"
        for post in run.noted(call, "posted"):
            end, came = ends.get(post.number), (call.id, post.number) in arrived
            if end and end.status == DELIVERED:
                sound = came
            elif run.troubled(call.agent, post.time, end.time if end else post.time + AFTERMATH_SECONDS):
                continue
            else:
                turned_away = end and end.status in (0, 503) and end.time > run.terminated
                sound = turned_away and not came and post.time > run.terminated - RECOVERY_SECONDS
            if not sound:
                told = f"the status {end.status}" if end else "no answer"
                yield f"notification {post.number} of {call.id} got {told}, and {'arrived' if came else 'was lost'}"


@check("the count of deliveries adds up to the webhook's ledger")
def deliveries_add_up(run):
    agents = {call.id: call.agent for call in run.calls}
    arrived = Counter(agents.get(arrival.id) for arrival in run.arrivals if arrival.time < run.last.time)
    for agent in ALL_AGENTS:
        if (counted := run.last.value("push_deliveries_total", agent=agent, outcome="delivered")) != arrived[agent]:
            yield f"{arrived[agent]} notifications of {agent} arrived, and {counted:g} were counted"


@check("memory, descriptors and tasks were flat after warm-up")
def resources_are_flat(run):
    warm, last = run.warm, run.last
    # Idle connections are kept for reuse, but no more are needed than one for each caller and each card.
    bounds = {
        "resident bytes": (last.rss_bytes, warm.rss_bytes + MEMORY_SLACK_BYTES),
        "descriptors": (last.descriptors, warm.descriptors + COUNT_SLACK),
        "tasks": (last.value("asyncio_tasks"), warm.value("asyncio_tasks") + COUNT_SLACK),
        "connections to agents": (last.agent_connections, run.workers + len(AGENTS) + 1),
    }
    for gauge in ("active_calls", "active_streams", "buffered_bytes"):
        bounds[gauge] = (last.value(gauge), 0)
    yield from (
        f"{name}: {value:.0f} at rest, above {most:.0f}" for name, (value, most) in bounds.items() if value > most
    )
    for gauge in ("asyncio_tasks", "active_calls", "active_streams", "buffered_bytes"):
        if f"a2a_gateway_{gauge}" not in last.metrics:
            yield f"a2a_gateway_{gauge} is missing"


@check("good files took effect on SIGHUP, and bad ones kept the old settings")
def reloads_hold(run):
    good = [reload for reload in run.reloads if reload.good]
    known = {1} | {reload.generation for reload in good}
    for call in run.calls:
        due = max((reload.generation for reload in good if reload.done < call.started), default=1)
        for note in run.noted(call, "received"):
            if note.generation not in known or note.generation < due:
                yield f"{call.id} was sent with the settings of file {note.generation}, when file {due} was in force"
    for outcome, count in (("ok", len(good)), ("failed", len(run.reloads) - len(good))):
        if (counted := run.last.value("config_reloads_total", outcome=outcome)) != count:
            yield f"{count} reloads should be {outcome}, {counted:g} were"


@check("SIGTERM lost no accepted call, and open streams were told why they ended")
def shutdown_loses_nothing(run):
    if run.exit_code != 0:
        yield f"the exit code was {run.exit_code}"
    for call in run.calls:
        if call.ended < run.terminated or call.outcome == "ok":
            continue
        told = "shutting down" in call.message
        if run.noted(call, "received"):
            if not (call.operation in STREAMING and call.outcome == "stream_interrupted" and told):
                yield f"{show(call)}, although it had reached its agent"
        elif not told and (call.outcome != "dropped" or call.started < run.terminated - RECOVERY_SECONDS):
            yield f"{show(call)}, rather than being turned away"


def log_problems(log):
    return [
        line[:300]
        for line in log.splitlines()
        if re.search(r"Traceback|\wWarning|never retrieved|internal_error|MemoryError", line)
    ]


@check("the gateway logged no crash and no unclosed resource")
def log_is_clean(run):
    yield from log_problems(run.log)


def closing(kind, tls, backed_up):
    pace = "large and read slowly" if backed_up else "small"
    return f"a {kind} over {TRANSPORTS[tls]}, {pace}, whose agent closed right after its last byte"


def closings(run, call, kind):
    """Describe the call if its agent closed behind the answer, and `answers_arrive` had to judge it."""
    large = call.plan.chunks * call.plan.padding >= LARGE_BYTES
    if answer_is_owed(run, call) and large == bool(call.lag):
        yield from (closing(kind, note.tls, large) for note in run.noted(call, "closed"))


def grpc_trials(run, call, kind):
    """Describe what the call put to the test on either gRPC side."""
    agent_dialect, received = ALL_AGENTS.get(call.agent), run.noted(call, "received")
    for side, dialect in (("caller", call.dialect), ("agent", agent_dialect)):
        if dialect not in GRPC_DIALECTS or not received:
            continue
        if call.outcome == "hung_up":
            yield f"a hang-up with a gRPC {side}"
        if call.lag and kind == "stream" and call.outcome == "ok":
            yield f"a stream read slowly with a gRPC {side}"
        if call.started < run.terminated < call.ended:
            yield f"a {kind} open at SIGTERM with a gRPC {side}"


def deliveries(run, call):
    for post, end in zip(run.noted(call, "posted"), run.noted(call, "post_ended"), strict=False):
        if end.status == DELIVERED:
            yield f"a delivery from {call.agent} for {call.dialect}"
            if post.time < run.terminated < end.time:
                yield "a delivery open at SIGTERM"


@check("the run held every kind of traffic and fault")
def run_was_thorough(run):
    seen = set()
    for call in run.calls:
        kind = "stream" if call.operation in STREAMING else "call"
        if call.outcome == "ok":
            seen.add(f"a good {kind} from {call.dialect} to {call.agent}")
        seen.update(closings(run, call, kind), grpc_trials(run, call, kind), deliveries(run, call))
        if run.noted(call, "received"):
            seen.add("a hang-up" if call.outcome == "hung_up" else f"the script {call.plan.script}")
            if call.started < run.terminated < call.ended:
                seen.add(f"a {kind} open at SIGTERM")
    seen |= {f"the fault {fault.kind}" for fault in run.faults}
    seen |= {f"the fault {fault.kind} over gRPC" for fault in run.faults if ALL_AGENTS[fault.agent] in GRPC_DIALECTS}
    trials = ("a hang-up", "a stream read slowly", "a call open at SIGTERM", "a stream open at SIGTERM")
    seen |= {f"a {'good' if reload.good else 'bad'} reload" for reload in run.reloads}
    wanted = {
        *(f"a good {kind} from {dialect} to {agent}" for dialect, agent in ALL_PAIRS for kind in KINDS),
        *(f"a delivery from {agent} for {dialect}" for dialect, agent in PAIRS_ACROSS_VERSIONS),
        *(f"{trial} with a gRPC {side}" for trial in trials for side in ("caller", "agent")),
        *(f"the fault {kind} over gRPC" for kind in DROPS),
        "a delivery open at SIGTERM",
        *itertools.starmap(closing, itertools.product(KINDS, TRANSPORTS, (True, False))),
        *(f"the script {script}" for script in OUTCOMES),
        *(f"the fault {kind}" for kind in FAULTS),
        *("a hang-up", "a call open at SIGTERM", "a stream open at SIGTERM", "a good reload", "a bad reload"),
    }
    yield from (f"it lacked {what}" for what in sorted(wanted - seen))
