"""Blocking, historyLength, tenants and ids: what a request asks for besides its message."""

import pytest

from tests.support import DIALECTS
from tests.translation.pairs import J1, J3, PAIRS, R1, R3, Events, Request, method
from tests.translation.samples import ANSWER, CONFIG, DONE, HELLO, REPLY, REQUESTS, RESULTS, STARTED, TASK, each, hello


@pytest.mark.parametrize("agent", DIALECTS)
async def test_wish_to_wait_keeps_its_meaning(pairs, agent):
    for caller, configuration, waits in [
        (J3, None, True),
        (J3, {}, True),
        (J3, {"blocking": True}, True),
        (J3, {"blocking": False}, False),
        (R3, None, True),
        (R3, {}, False),
        (R3, {"blocking": True}, True),
        (R3, {"blocking": False}, False),
        (J1, None, True),
        (J1, {"returnImmediately": False}, True),
        (J1, {"returnImmediately": True}, False),
        (R1, {}, True),
        (R1, {"return_immediately": True}, False),
    ]:
        outcome = await pairs.call(caller, agent, hello(caller, configuration=configuration), REPLY[agent])
        received = outcome.params.get("configuration", {})
        asked = received["blocking"] if agent in (J3, R3) else not received.get("returnImmediately", False)
        assert asked is waits, (caller, configuration)


async def test_send_that_does_not_wait_returns_the_running_task(pairs):
    at_once = each({"blocking": False}, {}, {"returnImmediately": True})
    for caller, agent in PAIRS:
        outcome = await pairs.call(caller, agent, hello(caller, configuration=at_once[caller]), STARTED[agent])
        assert (outcome.result, len(outcome.seen)) == (STARTED[caller], 1)


def get(dialect, length):
    verb, path, body = REQUESTS["get"][dialect]
    return Request(
        verb, path.replace("=2", f"={length}"), body and body | {"params": {"id": "T", "historyLength": length}}
    )


def with_history(dialect):
    return TASK[dialect] | {"history": [HELLO[dialect], ANSWER[dialect]]}


async def test_history_is_cut_to_its_last_messages_when_the_agent_ignores_the_wish(pairs):
    for caller, agent in PAIRS:
        outcome = await pairs.call(caller, agent, get(caller, 1), with_history(agent))
        assert (outcome.received, outcome.result["history"]) == (get(agent, 1), [ANSWER[caller]])


async def test_zero_history_is_none_for_a_10_caller(pairs):
    for caller, agent in PAIRS[8:]:
        task = with_history(agent)
        result = task if agent == J3 else {"task": task}
        wish = {"configuration": {"historyLength": 0}}
        got = await pairs.call(caller, agent, get(caller, 0), task)
        sent = await pairs.call(caller, agent, hello(caller, **wish), result)
        streamed = await pairs.call(caller, agent, hello(caller, True, **wish), Events([result, DONE[agent]]))
        without = {key: value for key, value in TASK[caller].items() if key != "history"}
        assert got.result == sent.result["task"] == streamed.result[0]["task"] == without


async def test_zero_history_is_all_for_a_03_caller(pairs):
    for caller, agent in PAIRS[:8]:
        outcome = await pairs.call(caller, agent, get(caller, 0), with_history(agent))
        assert outcome.result == with_history(caller)
        assert ("historyLength" in str(outcome.received)) == (caller == agent)


def for_tenant(request, tenant, segment=None):
    if not request.path:
        return request._replace(body=request.body | {"params": request.body["params"] | {"tenant": tenant}})
    return request._replace(path=f"/{segment or tenant}{request.path}")


@pytest.mark.parametrize("operation", RESULTS)
async def test_tenant_of_the_interface_goes_into_every_request_and_replaces_the_callers(pairs, operation):
    requests = REQUESTS[operation]
    for agent in (J1, R1):
        pairs.agents[agent].card["supportedInterfaces"][0]["tenant"] = "acme"
        for caller in DIALECTS:
            request = for_tenant(requests[caller], "other") if caller in (J1, R1) else requests[caller]
            outcome = await pairs.call(caller, agent, request, RESULTS[operation][agent])
            assert outcome.received == for_tenant(requests[agent], "acme")


async def test_tenant_of_a_caller_is_passed_on_or_reported(pairs):
    for caller, agent in PAIRS[8:]:
        outcome = await pairs.call(caller, agent, for_tenant(REQUESTS["get"][caller], "v1"), TASK[agent])
        if agent in (J1, R1):
            assert (outcome.received, outcome.dropped) == (for_tenant(REQUESTS["get"][agent], "v1"), set())
        else:
            assert (outcome.received, outcome.dropped) == (REQUESTS["get"][agent], {"GetRequest.tenant"})


AWKWARD = {
    "a/b": "a%2Fb",
    "../../admin": "..%2F..%2Fadmin",
    "a?b=c#d": "a%3Fb%3Dc%23d",
    "%2F%": "%252F%25",
    "%2e%2e": "%252e%252e",
    "a\r\nX-Evil: 1": "a%0D%0AX-Evil%3A%201",
    "T:cancel": "T%3Acancel",
    "{id}+é\\": "%7Bid%7D%2B%C3%A9%5C",
    "\ud83d": "%ED%A0%BD",
}


def deleting(dialect, value, segment):
    route = f"/tasks/{segment}/pushNotificationConfigs/{segment}"
    return {
        J3: method("tasks/pushNotificationConfig/delete", {"id": value, "pushNotificationConfigId": value}),
        R3: Request("DELETE", f"/v1{route}"),
        J1: method("DeleteTaskPushNotificationConfig", {"taskId": value, "id": value}),
        R1: Request("DELETE", route),
    }[dialect]


@pytest.mark.parametrize(("value", "segment"), AWKWARD.items(), ids=AWKWARD.values())
async def test_ids_and_tenants_stay_one_segment(pairs, value, segment):
    for caller, agent in PAIRS:
        request, expected = deleting(caller, value, segment), deleting(agent, value, segment)
        if {caller, agent} <= {J1, R1}:
            request, expected = for_tenant(request, value, segment), for_tenant(expected, value, segment)
        assert (await pairs.call(caller, agent, request, {})).received == expected, (caller, agent)


async def test_ids_in_the_name_of_a_rest_03_config_are_read_back_whole(pairs):
    config = CONFIG[R3] | {"name": "tasks/a/b\n/pushNotificationConfigs/P"}
    outcome = await pairs.call(J1, R3, REQUESTS["push_get"][J1], config)
    assert outcome.result["taskId"] == "a/b\n"


async def test_id_that_is_no_segment_is_invalid_params(pairs):
    for value, segment in (("", ""), (".", "%2E"), ("..", "%2e%2E"), ("..", "..")):
        for caller in DIALECTS:
            requests = [deleting(caller, value, segment)]
            if value and caller in (J1, R1):
                requests.append(for_tenant(REQUESTS["get"][caller], value, segment))
            for request in requests:
                outcome = await pairs.call(caller, R1, request)
                assert (outcome.code, outcome.seen) == ("INVALID_PARAMS" if caller == R1 else -32602, []), request


async def test_id_that_is_not_text_is_refused_and_not_altered(pairs):
    for caller, request in ((R1, Request("GET", "/tasks/a%FFb")), (J1, method("GetTask", {"id": 7}))):
        outcome = await pairs.call(caller, J1, request, TASK[J1])
        assert (outcome.seen, outcome.reply.reason) == ([], "invalid_request")


async def test_id_in_the_path_beats_one_in_the_body(pairs):
    request = Request("POST", "/tasks/T/pushNotificationConfigs", CONFIG[R1] | {"taskId": "U", "task_id": "V"})
    assert (await pairs.call(R1, J1, request, CONFIG[J1])).params == CONFIG[J1]


async def test_id_is_allowed_up_to_4096_characters(pairs):
    longest = method("GetTask", {"id": "x" * 4096})
    assert (await pairs.call(J1, J1, longest, TASK[J1])).received == longest
    outcome = await pairs.call(J1, J1, method("GetTask", {"id": "x" * 4097}))
    assert (outcome.code, outcome.seen) == (-32602, [])
