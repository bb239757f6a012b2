"""/api/validate: its forms, its limit, what it may reach, and its description."""

import asyncio
import json
import threading

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate as validate_openapi

from tests.validator.cards import EXAMPLE, card, codes

API = "/api/validate"
CALLERS = {"all": {"key": "key-of-all"}, "narrow": {"key": "key-of-narrow", "agents": ["billing"]}}


def key(name):
    return {"A2A-Gateway-Key": f"key-of-{name}"}


async def test_example_scores_79(gateway):
    report = (await gateway.post(API, {"card": EXAMPLE})).json
    assert (report["ok"], report["score"], report["grade"]) == (True, 79, "B")
    assert report["counts"] == {"error": 0, "warning": 3, "tip": 3}


async def test_pasted_card_causes_no_traffic(gateway, agent):
    assert (await gateway.post(API, {"card": card(url=agent.url)})).status == 200
    assert (await gateway.post(API, card(url=agent.url))).status == 400
    assert agent.seen == []


async def test_card_as_text_has_line_numbers(gateway):
    report = (await gateway.post(API, {"card": json.dumps(EXAMPLE, indent=1)})).json
    assert report["issues"][1].items() >= {"code": "skills_missing", "line": 5}.items()


async def test_number_beyond_a_double_is_still_a_number(gateway):
    body = json.dumps({"card": card(description=10**30)}).encode()
    assert (await gateway.post(API, body)).json["issues"][0]["problem"].startswith("description is a number")


async def test_body_that_arrives_in_pieces(gateway):
    async def pieces():
        yield b'{"card":'
        await asyncio.sleep(0.02)
        yield json.dumps(EXAMPLE).encode() + b"}"

    assert (await gateway.request("POST", API, data=pieces())).json["score"] == 79
    assert gateway.state.budget.used_bytes == 0


@pytest.mark.parametrize("padding", ["", "x" * 300_000], ids=["small", "large"])
async def test_cards_beyond_the_queue_are_refused(gateway, padding):
    free = threading.Event()
    busy = asyncio.create_task(gateway.state.in_background(free.wait))
    posts = [asyncio.create_task(gateway.post(API, {"card": EXAMPLE | {"x": padding}})) for _ in range(40)]
    try:
        refused = await next(asyncio.as_completed(posts, timeout=30))
    finally:
        free.set()
    assert (refused.status, refused.reason, refused.headers["Retry-After"]) == (503, "overloaded", "1")
    assert [reply.status for reply in await asyncio.gather(*posts)].count(200) >= 17
    await busy
    assert (await gateway.post(API, {"card": EXAMPLE})).status == 200


@pytest.mark.parametrize(
    ("query", "document", "status"), [("", {}, 200), ("?strict=1", {}, 422), ("?strict=1", EXAMPLE, 200)]
)
async def test_strict_fails_only_a_card_with_errors(gateway, query, document, status):
    assert (await gateway.post(API + query, {"card": document})).status == status


@pytest.mark.parametrize(
    ("query", "body", "status", "words"),
    [
        ("", b"", 400, "neither url nor card"),
        ("", [], 400, "neither url nor card"),
        ("", {"url": 5}, 400, 'no "card"'),
        ("?url=a.test", {"card": {}}, 400, "both"),
        ("?strict=yes", {"card": {}}, 400, "0 or 1"),
        ("", b'{"card":\n{,}}', 400, "line 2, column 2"),
        ("", b"[" * 300 + b"]" * 300, 413, "nested deeper"),
        ("", b" " * 4000, 413, "max_card_bytes"),
        ("?url=http://a.test/a/%252e%252e/b.json", b"", 400, '".."'),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_bad_request_names_its_cause(make_gateway, query, body, status, words):
    reply = await (await make_gateway(limits={"max_card_bytes": 1000})).post(API + query, body)
    assert reply.status == status
    assert words in reply.message


async def test_61st_live_validation_is_refused_and_pasted_cards_are_not_counted(gateway):
    for number in range(60):
        assert (await gateway.post(API, {"card": EXAMPLE})).status == 200
        claimed = {"X-Forwarded-For": f"10.0.0.{number}"}
        assert (await gateway.get(f"{API}?url=nowhere.test", headers=claimed)).status == 200
    refused = await gateway.post(API, {"url": "nowhere.test"})
    assert refused.status == 429
    assert 0 < int(refused.headers["Retry-After"]) <= 3600
    assert (await gateway.post(API, {"card": EXAMPLE})).status == 200


async def test_behind_a_trusted_proxy_each_client_has_its_own_limit(make_gateway):
    gateway = await make_gateway(trusted_proxies=["127.0.0.1"], limits={"validations": "1/hour"})
    clients = ["10.0.0.1", "10.0.0.2", "10.0.0.1"]
    replies = [await gateway.get(f"{API}?url=nowhere.test", headers={"X-Forwarded-For": ip}) for ip in clients]
    assert [reply.status for reply in replies] == [200, 200, 429]


async def test_page_on_another_origin_is_refused(gateway):
    assert (await gateway.post(API, {"card": {}}, headers={"Origin": "https://other.example"})).status == 403


async def test_typed_host_may_not_be_private(make_gateway, agent):
    gateway = await make_gateway(internal=[])
    for target in (agent.name, agent.url):
        report = (await gateway.get(f"{API}?url={target}")).json
        assert codes(report) == ["blocked"]
        assert "--internal" in report["issues"][0]["remedy"]
    assert agent.seen == []


async def test_configured_name_is_graded_with_no_secret_and_no_override(make_gateway, agent, make_agent):
    override = await make_agent()
    billing = {
        "url": f"http://user:s3cret@{agent.name}/?token=s3cret",
        "endpoint": f"{override.url}/hidden",
        "headers": {"X-Api-Key": "s3cret"},
        "oauth2": {"token_url": override.url, "client_id": "gateway", "client_secret": "s3cret"},
    }
    gateway = await make_gateway(internal=[], callers=CALLERS, agents={"billing": billing})
    reply = await gateway.get(f"{API}?url=billing", headers=key("narrow"))
    assert reply.json["name"] == "Test"
    assert override.seen == []
    assert not any(word in reply.body for word in (b"s3cret", b"hidden"))
    assert len(agent.calls) == 2
    for seen in agent.seen:
        assert "s3cret" not in f"{seen.path} {seen.headers}"
        assert not {"authorization", "a2a-gateway-key"} & set(map(str.lower, seen.headers))


async def test_configured_host_gets_no_secret(make_gateway, agent):
    gateway = await make_gateway(agents={agent.name: {"headers": {"X-Api-Key": "s3cret"}}})
    for target in (agent.name, agent.url):
        assert (await gateway.get(f"{API}?url={target}")).json["name"] == "Test"
    assert not any("X-Api-Key" in seen.headers for seen in agent.seen)


async def test_configured_card_file_is_graded(make_gateway, tmp_path):
    (file := tmp_path / "card.json").write_text(json.dumps(EXAMPLE))
    gateway = await make_gateway(agents={"billing": {"card_file": str(file)}})
    assert (await gateway.get(f"{API}?url=billing&endpoint=0")).json["score"] == 79


@pytest.mark.parametrize("allow_anonymous", [False, True])
async def test_without_a_key_there_are_no_internal_hosts_and_no_names(make_gateway, agent, allow_anonymous):
    agents = {"billing": {"url": agent.url}}
    gateway = await make_gateway(callers=CALLERS, agents=agents, allow_anonymous=allow_anonymous)
    assert codes((await gateway.get(f"{API}?url={agent.url}")).json) == ["blocked"]
    named, unknown = [(await gateway.get(f"{API}?url={name}")).json for name in ("billing", "unknown")]
    assert json.dumps(named["issues"]).replace("billing", "unknown") == json.dumps(unknown["issues"])
    assert (await gateway.post(API, {"card": EXAMPLE})).status == 200
    assert agent.seen == []


async def test_key_reaches_only_its_scope(make_gateway, agent):
    hosts = {"billing": ["127.0.0.1"]}
    gateway = await make_gateway(hosts, callers=CALLERS, agents={"billing": {"url": agent.url}})
    for target in (agent.name, "http://billing/"):
        assert (await gateway.get(f"{API}?url={target}", headers=key("narrow"))).status == 403
    assert (await gateway.get(f"{API}?url={agent.name}", headers=key("nobody"))).status == 401
    assert agent.seen == []
    assert (await gateway.get(f"{API}?url={agent.name}", headers=key("all"))).json["name"] == "Test"


async def test_real_responses_match_the_description(make_validator, flawless):
    gateway = await make_validator(limits={"validations": "3/hour"})
    description = (await gateway.get("/openapi.json")).json
    validate_openapi(description)
    live = [f"?url={flawless.name}", f"?url={flawless.name}&endpoint=0", "?url=nowhere.test&strict=1", "?url=a", ""]
    replies = [("get", await gateway.get(API + query)) for query in live]
    pasted = [EXAMPLE, {}, "{", json.dumps(EXAMPLE)]
    replies += [("post", await gateway.post(API, {"card": document})) for document in pasted]
    assert {reply.status for _, reply in replies} == {200, 400, 422, 429}
    for verb, reply in replies:
        response = description["paths"][API][verb]["responses"][str(reply.status)]["$ref"]
        schema = {"$ref": f"{response}/content/application~1json/schema", "components": description["components"]}
        Draft202012Validator(schema).validate(reply.json)
