"""Push configs: their forms, and the rule that a webhook gets only what it can read."""

import pytest
from aiohttp import web

from tests.translation.pairs import J1, J3, PAIRS, R1, R3, Refusal, Request, method
from tests.translation.samples import CONFIG, CONFIGS, HOOK_03, HOOK_10, REPLY, REQUESTS, each, hello

IN_A_SEND = each(
    {"pushNotificationConfig": HOOK_03}, {"pushNotification": HOOK_03}, {"taskPushNotificationConfig": HOOK_10}
)
WITHOUT_ID = {key: value for key, value in HOOK_03.items() if key != "id"}


async def test_config_passes_within_a_version_and_is_refused_between_versions(make_pairs):
    pairs = await make_pairs()
    for caller, agent in PAIRS:
        for request, answer in (
            (REQUESTS["push_set"][caller], CONFIG),
            (hello(caller, configuration=IN_A_SEND[caller]), REPLY),
        ):
            outcome = await pairs.call(caller, agent, request, answer[agent])
            if caller[-3:] == agent[-3:]:
                assert outcome.result == answer[caller]
            else:
                code = "PUSH_NOTIFICATION_NOT_SUPPORTED" if caller == R1 else -32003
                assert (outcome.code, outcome.seen) == (code, [])
                assert "push: direct" in outcome.error["message"]


async def test_config_in_a_send_is_translated_with_push_direct(pairs):
    for caller, agent in PAIRS:
        outcome = await pairs.call(caller, agent, hello(caller, configuration=IN_A_SEND[caller]), REPLY[agent])
        assert IN_A_SEND[agent].items() <= outcome.params["configuration"].items()


async def test_rest_03_config_is_read_in_all_its_forms_and_written_as_the_wrapper(pairs):
    nameless = {"pushNotificationConfig": WITHOUT_ID}
    for query, body in [
        ("", CONFIG[R3]),
        ("", {"config": CONFIG[R3]}),
        ("", {"parent": "tasks/T", "configId": "P", "config": CONFIG[R3]}),
        ("", {"parent": "tasks/T", "config_id": "P", "config": {"push_notification_config": WITHOUT_ID}}),
        ("", {"name": "tasks/T/pushNotificationConfigs/P", **nameless}),
        # The proto makes `config` the body, which leaves the query for the other fields of the request.
        ("?configId=P", nameless),
    ]:
        request = Request("POST", f"/v1/tasks/T/pushNotificationConfigs{query}", body)
        for agent in (R3, J3, J1):
            outcome = await pairs.call(R3, agent, request, CONFIG[agent])
            assert (outcome.received, outcome.dropped) == (REQUESTS["push_set"][agent], set()), request


async def test_config_without_an_id_is_given_none(pairs):
    request = method("tasks/pushNotificationConfig/set", {"taskId": "T", "pushNotificationConfig": {"url": "u"}})
    named = {"name": "tasks/T/pushNotificationConfigs/", "pushNotificationConfig": {"url": "u"}}
    assert (await pairs.call(J3, R3, request, CONFIG[R3])).params == {"parent": "tasks/T", "config": named}
    assert (await pairs.call(J3, R1, request, CONFIG[R1])).params == {"taskId": "T", "url": "u"}


async def test_schemes_after_the_first_are_reported_toward_10_alone(pairs):
    hook = HOOK_03 | {"authentication": {"schemes": ["Bearer", "Basic"], "credentials": "X"}}
    request = method("tasks/pushNotificationConfig/set", {"taskId": "T", "pushNotificationConfig": hook})
    outcome = await pairs.call(J3, J1, request, CONFIG[J1])
    assert (outcome.params, outcome.dropped) == (CONFIG[J1], {"Authentication.schemes"})
    for agent in (J3, R3):
        outcome = await pairs.call(J3, agent, request, CONFIG[agent])
        assert (outcome.params.get("config", outcome.params)["pushNotificationConfig"], outcome.dropped) == (
            hook,
            set(),
        )


async def test_authentication_without_a_scheme_gains_none(pairs):
    hook = {"url": "u", "authentication": {"schemes": [], "credentials": "X"}}
    request = method("tasks/pushNotificationConfig/set", {"taskId": "T", "pushNotificationConfig": hook})
    assert (await pairs.call(J3, J3, request, CONFIG[J3])).received == request
    assert (await pairs.call(J3, J1, request, CONFIG[J1])).params["authentication"] == {"credentials": "X"}


@pytest.mark.parametrize("no_id", [{}, {"pushNotificationConfigId": ""}])
async def test_get_without_a_config_id_takes_one_from_the_list(pairs, no_id):
    request = method("tasks/pushNotificationConfig/get", {"id": "T", **no_id})
    for agent in (R3, J1, R1):
        outcome = await pairs.call(J3, agent, request, CONFIGS[agent])
        assert (outcome.received, outcome.result) == (REQUESTS["push_list"][agent], CONFIG[J3])
        assert (await pairs.call(J3, agent, request, {})).code == -32001


async def test_agent_that_answers_a_get_with_another_config_is_not_believed(pairs):
    other = {"taskId": "T", "pushNotificationConfig": HOOK_03 | {"id": "first"}}
    outcome = await pairs.call(J1, J3, REQUESTS["push_get"][J1], other, [other, CONFIG[J3]])
    assert outcome.result == CONFIG[J1]


async def test_list_is_read_as_an_array_or_an_object_and_may_be_empty(pairs):
    assert (await pairs.call(J1, R3, REQUESTS["push_list"][J1], [CONFIG[R3]])).result == CONFIGS[J1]
    assert (await pairs.call(J3, J1, REQUESTS["push_list"][J3], {})).result == []


async def test_paging_is_passed_on_or_reported(pairs):
    request = method("ListTaskPushNotificationConfigs", {"taskId": "T", "pageSize": 2, "pageToken": "p"})
    outcome = await pairs.call(J1, R3, request, CONFIGS[R3] | {"nextPageToken": "q"})
    assert outcome.received.path == "/v1/tasks/T/pushNotificationConfigs?pageSize=2&pageToken=p"
    assert outcome.result["nextPageToken"] == "q"
    outcome = await pairs.call(J1, J3, request, CONFIGS[J3])
    assert outcome.dropped == {"PushListRequest.pageSize", "PushListRequest.pageToken"}
    outcome = await pairs.call(J3, J1, REQUESTS["push_list"][J3], CONFIGS[J1] | {"nextPageToken": "q"})
    assert (outcome.result, outcome.dropped) == (CONFIGS[J3], {"PushList.nextPageToken"})


async def test_delete_succeeds_on_an_answer_with_nothing_in_it(pairs):
    for agent, answer in ((J3, Refusal(200, {"id": 1, "jsonrpc": "2.0"})), (R1, web.Response(status=204))):
        assert (await pairs.call(R1, agent, REQUESTS["push_delete"][R1], answer)).result == {}


async def test_task_id_of_a_config_in_a_send_is_reported_toward_03(pairs):
    request = hello(J1, configuration={"taskPushNotificationConfig": CONFIG[J1]})
    for agent in (J3, R3):
        assert (await pairs.call(J1, agent, request, REPLY[agent])).dropped == {"PushConfig.taskId"}
