"""The live checks, against scripted agents on loopback."""

import asyncio
import json
import ssl

import pytest
import trustme
from aiohttp import web
from joserfc.jwk import ECKey

from tests.support import CARD_PATH, closed_port, rpc_error
from tests.validator.cards import INTERFACE, card, card_10, changed, codes

LEGACY_PATH = "/.well-known/agent.json"


def status(code, **options):
    return lambda seen: web.Response(status=code, **options)


def redirect(to):
    return status(302, headers={"Location": to})


async def test_flawless_agent_scores_100_and_is_only_asked_for_a_task(validate, flawless):
    report = await validate(flawless)
    assert (report["score"], report["issues"]) == (100, [])
    assert report["route"] == {"endpoint": f"{flawless.url}/a2a", "dialect": "jsonrpc-0.3", "certain": True}
    assert report["fetched"]["url"] == flawless.url + CARD_PATH
    assert [step["step"] for step in report["steps"]] == ["fetch", "interface", "probe"]
    assert [seen.json["method"] for seen in flawless.calls] == ["tasks/get"]


async def test_endpoint_0_skips_the_probe(validate, flawless):
    assert (await validate(flawless, "&endpoint=0"))["probe"] is None
    assert flawless.calls == []


async def test_cache_is_neither_read_nor_filled(make_validator, flawless):
    gateway = await make_validator()
    await gateway.validate(flawless)
    await gateway.card(flawless)
    await gateway.validate(flawless)
    assert len(flawless.fetches) == 3


async def test_card_url_is_fetched_as_given(validate, flawless):
    flawless.pages[LEGACY_PATH] = flawless.serve
    assert codes(await validate(flawless.url + LEGACY_PATH)) == []
    assert [seen.path for seen in flawless.fetches] == [LEGACY_PATH]


@pytest.mark.parametrize(("first", "words"), [(None, "answers 404"), ({"error": "not found"}, "holds no valid card")])
async def test_legacy_path(validate, flawless, first, words):
    flawless.pages = {CARD_PATH: first, LEGACY_PATH: flawless.serve}
    [issue] = (await validate(flawless))["issues"]
    assert issue["code"] == "legacy_path"
    assert f"{CARD_PATH} {words}" in issue["problem"]


async def test_content_type(validate, flawless):
    flawless.pages[CARD_PATH] = lambda seen: flawless.serve(seen, content_type="text/plain")
    [issue] = (await validate(flawless))["issues"]
    assert (issue["code"], issue["problem"]) == ("content_type_wrong", 'The card is served as "text/plain".')


@pytest.mark.parametrize(("allowed", "expected"), [("echo", []), ("https://other.example", ["cors_missing"])])
async def test_cors(validate, flawless, allowed, expected):
    flawless.pages[CARD_PATH] = lambda seen: web.json_response(
        flawless.card, headers={"Access-Control-Allow-Origin": allowed.replace("echo", seen.headers["Origin"])}
    )
    assert codes(await validate(flawless)) == expected


async def test_server_that_refuses_an_origin_only_lacks_cors(validate, flawless):
    flawless.pages[CARD_PATH] = lambda seen: web.Response(status=403) if "Origin" in seen.headers else flawless.card
    assert codes(await validate(flawless)) == ["cors_missing"]


@pytest.mark.parametrize(("to", "code"), [("/card", "card_redirected"), ("/again", "card_redirect_chain")])
async def test_one_redirect_is_a_warning_and_two_are_an_error(validate, flawless, to, code):
    flawless.pages = {CARD_PATH: redirect(to), "/again": redirect("/card"), "/card": flawless.serve}
    report = await validate(flawless)
    assert (codes(report), report["ok"]) == ([code], to == "/card")
    assert f"{flawless.url}{CARD_PATH} redirects to {flawless.url}{to}" in report["issues"][0]["message"]


@pytest.mark.parametrize(
    ("page", "code"),
    [
        (None, "card_not_found"),
        (status(403), "card_denied"),
        (status(500), "card_unavailable"),
        (status(200, text="<html>", content_type="text/html"), "card_invalid"),
        (["x" * 3000], "card_too_large"),
    ],
)
async def test_miss_is_the_gateways_own(make_validator, flawless, page, code):
    gateway = await make_validator(limits={"max_card_bytes": 2000})
    flawless.pages[CARD_PATH] = page
    report = await gateway.validate(flawless)
    assert (codes(report), report["score"]) == ([code], 0)
    assert (await gateway.card(flawless)).reason == code


async def test_host_that_cannot_be_reached(validate, agent):
    assert codes(await validate("nowhere.test")) == ["dns_failed"]
    assert codes(await validate("a%20b")) == ["invalid_address"]
    assert codes(await validate(f"127.0.0.1:{closed_port()}")) == ["connect_failed"]
    assert codes(await validate(agent)) == ["tls_failed"]


async def test_card_that_never_comes(make_validator, flawless):
    gateway = await make_validator(limits={"card_timeout_seconds": 0.05})
    flawless.pages[CARD_PATH] = lambda seen: asyncio.Event().wait()
    assert codes(await gateway.validate(flawless)) == ["card_timeout"]


async def test_overload_is_not_the_cards_fault(make_validator, flawless):
    gateway = await make_validator(limits={"max_buffered_bytes": 100})
    reply = await gateway.get(f"/api/validate?url={flawless.name}")
    assert (reply.status, reply.reason) == (503, "overloaded")


@pytest.mark.parametrize("elsewhere", [None, {"error": "not found"}, status(200, text="<p>", content_type="text/html")])
async def test_broken_json_has_its_position_whatever_other_paths_answer(validate, flawless, elsewhere):
    flawless.pages[LEGACY_PATH] = elsewhere
    flawless.pages[CARD_PATH] = status(200, text='{\n"a" 1}')
    [issue] = (await validate(flawless))["issues"]
    assert (issue["line"], issue["column"]) == (2, 5)


async def test_answer_at_every_path_does_not_hide_a_login(validate, flawless):
    flawless.pages = {CARD_PATH: status(401), LEGACY_PATH: {"error": "not found"}}
    [issue] = (await validate(flawless))["issues"]
    assert f"{CARD_PATH} answered 401" in issue["problem"]


async def test_served_card_without_a_name_is_graded_field_by_field(validate, flawless):
    del flawless.card["name"]
    report = await validate(flawless)
    assert (codes(report), report["route"]["reason"]) == (["name_missing"], "card_invalid")


async def test_unsigned_card_where_keys_are_configured(make_validator, flawless, tmp_path):
    (keys := tmp_path / "keys.json").write_text(json.dumps(ECKey.generate_key().as_dict()))
    gateway = await make_validator(agent_settings={"signing_keys": str(keys)})
    assert codes(await gateway.validate(flawless)) == ["signature_invalid"]


async def test_plain_http_on_an_https_card_is_charged_once(validate, flawless):
    flawless.card["url"] = f"http://{flawless.name}/a2a"
    report = await validate(flawless)
    assert (codes(report), report["route"]["reason"]) == (["endpoint_not_https"], "invalid_endpoint")


async def test_relative_endpoint(validate, flawless):
    flawless.card["url"] = "/a2a"
    assert codes(await validate(flawless)) == ["endpoint_relative"]


@pytest.mark.parametrize(
    ("answer", "outcome", "expected"),
    [
        (None, "not_a2a", ["endpoint_not_a2a"]),
        (status(200, text="<html>", content_type="text/html"), "not_a2a", ["endpoint_not_a2a"]),
        (status(401), "needs_credentials", []),
        (lambda seen: web.json_response(rpc_error(-32000), status=403), "needs_credentials", []),
        (status(502), "open", ["endpoint_unconfirmed"]),
        (
            lambda seen: rpc_error(-32001 if seen.json["method"] == "GetTask" else -32601),
            "other_version",
            ["endpoint_version_mismatch"],
        ),
    ],
)
async def test_probe(validate, flawless, answer, outcome, expected):
    flawless.answer = answer
    report = await validate(flawless)
    assert (codes(report), report["probe"][0]["outcome"]) == (expected, outcome)
    assert report["clients"]["0.3"]["usable"] == report["ok"]
    assert [seen.json["method"] for seen in flawless.calls] == ["tasks/get", "GetTask"]


@pytest.mark.parametrize("host", ["127.0.0.1", "nowhere.test"])
async def test_endpoint_that_cannot_be_reached_is_an_error(validate, flawless, host):
    flawless.card["url"] = f"https://{host}:{closed_port()}/"
    [issue] = (await validate(flawless))["issues"]
    assert (issue["code"], issue["path"]) == ("endpoint_not_a2a", "$.url")


async def test_endpoint_that_redirects_says_where_to(validate, flawless):
    flawless.answer = status(307, headers={"Location": "/a2a/?key=s3cret"})
    [issue] = (await validate(flawless))["issues"]
    assert "307 to /a2a/?key=..., and calls follow no redirect" in issue["problem"]


async def test_overload_during_the_probe_is_not_the_endpoints_fault(make_validator, flawless):
    gateway = await make_validator(limits={"max_buffered_bytes": 5000})
    flawless.answer = status(200, text="x" * 50_000)
    reply = await gateway.get(f"/api/validate?url={flawless.name}")
    assert (reply.status, reply.reason, len(flawless.calls)) == (503, "overloaded", 1)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize(
    ("declared", "trusted", "outcome"),
    [(True, True, "needs_credentials"), (False, True, "not_a2a"), (True, False, "not_a2a")],
)
async def test_client_certificate_is_a_credential_if_the_card_says_so(
    validate, flawless, make_agent, authority, version, declared, trusted, outcome
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (authority[2] if trusted else trustme.CA()).issue_cert("127.0.0.1").configure_cert(context)
    context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, version
    guarded = await make_agent(ssl=context)
    flawless.card = card(url=f"{guarded.url}/a2a", securitySchemes={"tls": {"type": "mutualTLS"}} if declared else None)
    report = await validate(flawless)
    assert (report["probe"][0]["outcome"], report["ok"]) == (outcome, outcome != "not_a2a")


async def test_endpoint_outside_the_policy_is_not_called(validate, flawless, make_agent):
    other = await make_agent(host="127.0.0.2")
    flawless.card["url"] = f"https://{other.name}/"
    report = await validate(flawless)
    assert (codes(report), report["route"]["reason"], other.seen) == (["blocked"], "blocked", [])
    assert "--internal" in report["issues"][0]["message"]


async def test_uncertain_version_is_settled_as_the_gateway_settles_it(make_validator, flawless):
    gateway = await make_validator()
    flawless.card = card_10(changed(INTERFACE, url=f"{flawless.url}/a2a", protocolVersion=None))
    report = await gateway.validate(flawless)
    resolution = (await gateway.get(f"{gateway.base(flawless)}/resolution")).json
    assert codes(report) == ["protocol_version_missing"]
    assert report["route"]["dialect"] == resolution["dialect"] == "jsonrpc-0.3"


async def test_interface_of_each_version_is_probed(validate, flawless):
    flawless.card = card(url=f"{flawless.url}/a2a", supportedInterfaces=[INTERFACE | {"url": f"{flawless.url}/gone"}])
    flawless.pages["/gone"] = None
    report = await validate(flawless)
    assert [issue["path"] for issue in report["issues"]] == ["$.supportedInterfaces[0].url"]
    assert report["route"]["dialect"] == "jsonrpc-0.3"
