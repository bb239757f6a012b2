"""The soak's checks can fail: each is shown a sound pair of ledgers, and then doctored ones."""

from dataclasses import replace

import pytest

from tests.soak import checks, sizes, webhook, wire
from tests.soak.floods import FLOODS, flood_problems
from tests.soak.ledger import LARGE_BYTES, Arrival, Call, Fault, Note, Plan, Reload, Rest, Run


def requests(operation, outcome, count, agent_dialect="rest-1.0"):
    labels = {"agent": "rest-10", "caller_dialect": "jsonrpc-0.3", "agent_dialect": agent_dialect}
    return labels | {"operation": operation, "outcome": outcome}, count


def rest(time, counted):
    metrics = {
        "a2a_gateway_requests_total": counted,
        "a2a_gateway_config_reloads_total": [({"outcome": "ok"}, 1), ({"outcome": "failed"}, 1)],
        "a2a_gateway_push_deliveries_total": [({"agent": "rest-10", "outcome": "delivered"}, 2)],
        "a2a_gateway_asyncio_tasks": [({}, 3)],
        "a2a_gateway_active_calls": [({}, 0)],
        "a2a_gateway_active_streams": [({}, 0)],
        "a2a_gateway_buffered_bytes": [({}, 0)],
    }
    return Rest(time, metrics, rss_bytes=60 << 20, descriptors=12, agent_connections=2)


def sound_run():
    def call(name, operation, plan, started, outcome, **seen):
        return Call(
            name, "jsonrpc-0.3", "rest-10", operation, plan, started, started + 1, outcome, owners={name}, **seen
        )

    goodbye = "stream_interrupted: the gateway is shutting down"
    calls = [
        call("sent", "send", Plan(pushes=2), 10, "ok", chunks=[1], finished=True),
        call("streamed", "stream", Plan(chunks=2), 12, "ok", chunks=[1, 2], finished=True),
        call("cut", "stream", Plan("stop_early"), 14, "stream_interrupted", chunks=[1]),
        call("left", "stream", Plan("endless"), 16, "hung_up", chunks=[1, 2, 3]),
        call("refused", "send", Plan("refuse"), 20, "agent_error"),
        call("unlucky", "send", Plan(), 30, "agent_unreachable"),
        call("drained", "send", Plan(pushes=2), 99.5, "ok", chunks=[1], finished=True),
        call("told", "stream", Plan("endless"), 99.5, "stream_interrupted", message=goodbye),
        call("late", "send", Plan(), 101, "dropped"),
    ]
    events = {
        "received": {"sent": 10, "streamed": 12, "cut": 14, "left": 16, "refused": 20, "drained": 99.6, "told": 99.6},
        "answered": {"sent": 10, "streamed": 13, "refused": 20, "drained": 100.4},
        "abandoned": {"left": 17.1},
    }
    notes = [
        Note(name, "rest-10", event, time, generation=1 if time < 50 else 2)
        for event, times in events.items()
        for name, time in times.items()
    ]
    # The last post comes after SIGTERM, and finds the port closed.
    posts = [("sent", 1, 10, 204), ("sent", 2, 10.4, 204), ("drained", 1, 99.8, 204), ("drained", 2, 100.1, 0)]
    for name, number, time, status in posts:
        notes.append(Note(name, "rest-10", "posted", time, number=number))
        notes.append(Note(name, "rest-10", "post_ended", time + 0.3, number=number, status=status))
    counted = [
        requests("send", "ok", 1),
        requests("send", "agent_error", 1),
        requests("send", "agent_unreachable", 1),
        requests("stream", "ok", 1),
        requests("stream", "stream_interrupted", 1),
        requests("stream", "caller_disconnected", 1),
    ]
    return Run(
        workers=4,
        calls=calls,
        notes=notes,
        arrivals=[Arrival(name, number, time) for name, number, time, status in posts if status],
        faults=[Fault("rest-10", "restart", 29, 32)],
        reloads=[Reload(2, good=True, done=50), Reload(3, good=False, done=60)],
        warm=rest(5, []),
        last=rest(90, counted),
        terminated=100,
        exit_code=0,
    )


def change_call(name, **changes):
    def doctor(run):
        run.calls = [replace(call, **changes) if call.id == name else call for call in run.calls]

    return doctor


def change_note(name, event, **changes):
    def doctor(run):
        run.notes = [replace(n, **changes) if (n.id, n.event) == (name, event) else n for n in run.notes]

    return doctor


def add_note(name, event):
    return lambda run: run.notes.append(Note(name, "rest-10", event, 99, generation=2))


def add_sample(metric, sample):
    return lambda run: run.last.metrics.setdefault(f"a2a_gateway_{metric}", []).append(sample)


def count(*arguments):
    return add_sample("requests_total", requests(*arguments))


def change_rest(**changes):
    return lambda run: vars(run.last).update(changes)


def change_run(**changes):
    return lambda run: vars(run).update(changes)


def arrive(name, number):
    return lambda run: run.arrivals.append(Arrival(name, number, 100.2))


def lose(name):
    def doctor(run):
        run.arrivals = [arrival for arrival in run.arrivals if arrival.id != name]

    return doctor


def together(*doctors):
    return lambda run: [doctor(run) for doctor in doctors]


def count_unnamed(agent, dialect):
    labels = {"agent": agent, "operation": "send", "caller_dialect": dialect, "outcome": "caller_disconnected"}
    return add_sample("requests_total", (labels, 1))


DOCTORED = {
    checks.notifications_are_sound: {
        "notification twice": arrive("sent", 2),
        "notifications swapped": lambda run: run.arrivals.reverse(),
        "notification altered": arrive("drained", None),
        "notification at another's webhook": arrive("streamed", 1),
    },
    checks.notifications_arrive: {
        "lost but confirmed": lose("sent"),
        "refused with no cause": together(lose("sent"), change_note("sent", "post_ended", status=503)),
        "post never answered": together(
            change_call("sent", outcome="agent_timeout"), change_note("sent", "post_ended", number=9)
        ),
        "notification never posted": change_call("streamed", plan=Plan(chunks=2, pushes=1)),
        "delivery cut by SIGTERM": change_note("drained", "post_ended", status=0),
        "turned away but delivered": arrive("drained", 2),
        "wrong refusal after SIGTERM": together(lose("drained"), change_note("drained", "post_ended", status=404)),
        "waiting post dropped": change_note("drained", "posted", time=95),
    },
    checks.deliveries_add_up: {
        "delivery counted twice": add_sample(
            "push_deliveries_total", ({"agent": "rest-10", "outcome": "delivered"}, 1)
        ),
        "delivery not counted": lambda run: run.last.metrics.pop("a2a_gateway_push_deliveries_total"),
    },
    checks.delivered_once: {
        "twice": add_note("sent", "received"),
        "to another agent": change_note("sent", "received", agent="rest-03"),
        "never sent": add_note("stranger", "received"),
    },
    checks.right_caller: {"another's answer": change_call("sent", owners={"sent", "streamed"})},
    checks.successes_are_whole: {
        "cut stream ends quietly": change_call("cut", outcome="ok"),
        "invented ending": change_call("cut", outcome="ok", finished=True),
        "piece lost": change_call("streamed", chunks=[1]),
        "pieces swapped": change_call("streamed", chunks=[2, 1]),
        "text altered": change_call("sent", chunks=[None]),
    },
    checks.answers_arrive: {
        "tail lost": change_call("streamed", outcome="stream_interrupted", chunks=[1], finished=False),
        "last event lost": change_call("streamed", finished=False),
        "event lost": change_call("streamed", chunks=[2]),
        "error after the last event": change_call("streamed", outcome="stream_interrupted"),
        "answer dropped": change_call("sent", outcome="overloaded", chunks=[], finished=False),
        "error dropped": change_call("refused", outcome="overloaded"),
        "answer swapped": change_call("sent", owners={"streamed"}),
        "answer lost in the drain": change_call("drained", outcome="dropped"),
    },
    checks.answered_or_explained: {
        "no answer": change_call("unlucky", outcome="silence"),
        "connection dropped": change_call("cut", outcome="dropped"),
        "wrong reason": change_call("unlucky", outcome="internal_error"),
        "failure with no fault": change_run(faults=[]),
        "failure from another's fault": change_run(faults=[Fault("rest-03", "restart", 29, 32)]),
        "failure long after the fault": change_call("unlucky", started=35, ended=36),
    },
    checks.hang_ups_pass_on: {"agent kept waiting": change_note("left", "abandoned", time=25)},
    checks.metrics_add_up: {
        "success not counted": count("send", "ok", -1),
        "success counted twice": count("send", "ok", 1),
        "delivered hang-up not counted": count("stream", "caller_disconnected", -1),
        "hang-up counted twice": count("unknown", "caller_disconnected", 1),
        "gRPC hang-up that nobody made": count_unnamed("other", "grpc-1.0"),
        "outcome that nobody saw": count("get", "agent_timeout", 1),
        "wrong dialect": count("send", "ok", 0, "rest-0.3"),
        "miss of no request": add_sample("resolution_misses_total", ({"agent": "a", "reason": "card_timeout"}, 1)),
    },
    checks.resources_are_flat: {
        "memory": change_rest(rss_bytes=69 << 20),
        "descriptors": change_rest(descriptors=15),
        "connections": change_rest(agent_connections=10),
        "tasks": add_sample("asyncio_tasks", ({}, 3)),
        "buffers": add_sample("buffered_bytes", ({}, 1)),
        "gauge missing": lambda run: run.last.metrics.pop("a2a_gateway_asyncio_tasks"),
    },
    checks.reloads_hold: {
        "good file ignored": change_note("drained", "received", generation=1),
        "bad file used": change_note("drained", "received", generation=3),
        "miscounted": add_sample("config_reloads_total", ({"outcome": "failed"}, 1)),
    },
    checks.shutdown_loses_nothing: {
        "accepted call dropped": add_note("late", "received"),
        "waiting call dropped": change_call("late", started=95),
        "stream not told why": change_call("told", message="stream_interrupted: the agent went away"),
        "exit code": change_run(exit_code=-15),
    },
    checks.log_is_clean: {
        "traceback": change_run(log="Traceback (most recent call last):"),
        "unclosed socket": change_run(log="ResourceWarning: unclosed <socket.socket fd=9>"),
    },
}


@pytest.mark.parametrize("check", DOCTORED)
def test_sound_ledgers_pass(check):
    assert list(check(sound_run())) == []


@pytest.mark.parametrize(
    ("check", "doctor"),
    [pytest.param(check, doctor, id=name) for check, cases in DOCTORED.items() for name, doctor in cases.items()],
)
def test_doctored_ledgers_fail(check, doctor):
    run = sound_run()
    doctor(run)
    assert list(check(run))


def test_an_agent_frozen_just_after_a_hang_up_may_notice_it_late():
    run = sound_run()
    change_note("left", "abandoned", time=23)(run)
    run.faults.append(Fault("rest-10", "freeze", 17.001, 23))
    assert list(checks.hang_ups_pass_on(run)) == []


@pytest.mark.parametrize("name", ["left", "unlucky"])
def test_an_answer_may_be_lost_to_a_hang_up_or_a_fault(name):
    run = sound_run()
    add_note(name, "answered")(run)
    assert list(checks.answers_arrive(run)) == []


def test_a_notification_may_be_lost_to_a_fault_of_its_agent():
    run = sound_run()
    together(lose("sent"), change_note("sent", "post_ended", status=0))(run)
    run.faults.append(Fault("rest-10", "restart", 10.1, 11))
    assert list(checks.notifications_arrive(run)) == []


def with_grpc(name, **changes):
    return change_call(name, dialect="grpc-1.0", agent="grpc-03", **changes)


@pytest.mark.parametrize(
    ("what", "doctor"),
    [
        ("a good call from grpc-1.0 to grpc-03", with_grpc("sent")),
        ("a delivery from grpc-03 for grpc-1.0", with_grpc("sent")),
        ("a hang-up with a gRPC caller", with_grpc("left")),
        ("a hang-up with a gRPC agent", with_grpc("left")),
        ("a stream read slowly with a gRPC caller", with_grpc("streamed", lag=1)),
        ("a call open at SIGTERM with a gRPC agent", with_grpc("drained")),
        ("a stream open at SIGTERM with a gRPC caller", with_grpc("told")),
        ("the fault cut over gRPC", change_run(faults=[Fault("grpc-10", "cut", 5, 5)])),
    ],
)
def test_a_run_needs_grpc_and_deliveries(what, doctor):
    run = sound_run()
    assert f"it lacked {what}" in list(checks.run_was_thorough(run))
    doctor(run)
    assert f"it lacked {what}" not in list(checks.run_was_thorough(run))


def test_a_run_needs_a_delivery_open_at_sigterm():
    run, lack = sound_run(), "it lacked a delivery open at SIGTERM"
    assert lack not in list(checks.run_was_thorough(run))
    run.terminated = 101
    assert lack in list(checks.run_was_thorough(run))


def test_the_webhook_reads_only_its_own_version_and_task():
    old, new = (wire.notification(is_old, "task", 1) for is_old in (True, False))
    assert [webhook.number_in(each, True, "task") for each in (old, new)] == [1, None]
    assert [webhook.number_in(each, False, "task") for each in (old, new, {"task": old})] == [None, 1, None]
    assert webhook.number_in(old | {"id": "another"}, True, "task") is None


BACKED_UP = "it lacked a stream over TLS, large and read slowly, whose agent closed right after its last byte"
NOT_BACKED_UP = {
    "plain": change_note("streamed", "closed", tls=False),
    "left open": change_note("streamed", "closed", id="another"),
    "small": change_call("streamed", plan=Plan(chunks=2, close=True)),
    "read at once": change_call("streamed", lag=0),
    "no stream": change_call("streamed", operation="send"),
    "hung up on": change_call("streamed", outcome="hung_up"),
    "disturbed": change_run(faults=[Fault("rest-10", "cut", 12, 12)]),
}


@pytest.mark.parametrize("name", NOT_BACKED_UP)
def test_a_run_needs_a_close_behind_a_backed_up_stream_over_tls(name):
    def lacks(*doctors):
        run = sound_run()
        run.notes.append(Note("streamed", "rest-10", "closed", 13, tls=True))
        for doctor in (change_call("streamed", plan=Plan(chunks=2, padding=LARGE_BYTES, close=True), lag=1), *doctors):
            doctor(run)
        return list(checks.run_was_thorough(run))

    assert BACKED_UP not in lacks()
    assert BACKED_UP in lacks(NOT_BACKED_UP[name])


def test_a_run_that_tried_too_little_fails():
    problems = list(checks.run_was_thorough(sound_run()))
    assert "it lacked a good call from rest-0.3 to jsonrpc-10" in problems
    assert "it lacked the fault freeze" in problems
    assert "it lacked a good call from jsonrpc-0.3 to rest-10" not in problems
    assert "it lacked the fault restart" not in problems


def judge_flood(*doctors, name="large-answers"):
    """Take three calls for a flood: one answered, one with the agent's error, and one that was turned away."""
    run = sound_run()
    for doctor in (change_call("late", outcome="overloaded"), *doctors):
        doctor(run)
    calls = [call for call in run.calls if call.id in ("sent", "refused", "late")]
    return list(flood_problems(FLOODS[name], calls, [], run.notes))


DOCTORED_FLOODS = {
    "answer dropped": change_call("sent", outcome="overloaded"),
    "answer altered": change_call("sent", chunks=[None]),
    "error dropped": change_call("refused", outcome="overloaded"),
    "error altered": change_call("refused", outcome="unreadable"),
    "refused after it was sent": add_note("late", "received"),
    "turned away with no reason": change_call("late", outcome="dropped"),
    "answer invented": change_note("sent", "received", id="another"),
}


@pytest.mark.parametrize("name", DOCTORED_FLOODS)
def test_doctored_flood_fails(name):
    assert judge_flood() == []
    assert judge_flood(DOCTORED_FLOODS[name])


def test_flood_of_requests_must_meet_a_refusal():
    admitted = (change_call("late", outcome="ok", chunks=[1], finished=True), add_note("late", "received"))
    assert judge_flood(*admitted) == []
    assert judge_flood(*admitted, name="text") == ["no call was refused as overloaded"]


def test_flood_of_answers_must_not_be_refused_whole():
    refused = (*(change_call(name, outcome="overloaded") for name in ("sent", "refused")), change_run(notes=[]))
    assert judge_flood(*refused, name="text") == []
    assert judge_flood(*refused) == ["every call was refused, so no answer was put to the test"]


@pytest.mark.parametrize(
    ("limit", "streams", "flood", "hanging"),
    [(2048, 437, 437, 874), (20_000, 8850, 1000, 5000), (22_300, 10_000, 1000, 5000), (1 << 20, 10_000, 1000, 5000)],
)
def test_capacity_sizes_itself_to_the_descriptors(limit, streams, flood, hanging):
    fitted = sizes.fit(limit, FLOODS)
    assert (fitted.streams, fitted.floods["middling-errors"].count, fitted.hanging) == (streams, flood, hanging)


@pytest.mark.parametrize(("limit", "streams", "needed"), [(20_000, 8851, 20_002), (1024, None, 2048)])
def test_capacity_that_cannot_be_met_is_an_error(limit, streams, needed):
    with pytest.raises(sizes.TooFewDescriptors, match=f"needs {needed} descriptors"):
        sizes.fit(limit, FLOODS, streams)


def test_every_check_is_shown_to_fail():
    assert set(checks.CHECKS.values()) == {*DOCTORED, checks.run_was_thorough}
