"""Each rule on both sides: `card()` breaks none, and each change here breaks exactly one."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.protocol.errors import Reason, Stage
from gateway.protocol.urls import Url
from gateway.validator.report import grade
from gateway.validator.rules import RULES
from gateway.validator.subject import Served, Subject
from tests.validator.cards import EXAMPLE, INTERFACE, SKILL, URL, card, card_10, changed, codes, graded

BEARER = {"key": {"type": "http", "scheme": "bearer"}}
GRPC = {"url": "example.com:443", "protocolBinding": "GRPC", "protocolVersion": "1.0"}
API_KEY = {"location": "header", "name": "Key"}
FIRST = "$.supportedInterfaces[0]"


def skill(**changes):
    return card(skills=[changed(SKILL, **changes)])


def interface(**changes):
    return card_10(changed(INTERFACE, **changes))


FAULTS = [
    (card(name=None), "name_missing", "$.name", "name is missing."),
    (card(name=" "), "name_missing", "$.name", "name is empty."),
    (card(name={"en": "x"}), "name_missing", "$.name", "is an object, but must be a string"),
    (card(version=None), "version_missing", "$.version", "is missing"),
    (card(url=None, endpoint=URL), "endpoint_missing", "$.url", "The card gives no address in"),
    (card(url=""), "endpoint_missing", "$.url", "no address"),
    (card(url=None, supportedInterfaces=INTERFACE), "endpoint_missing", "$.supportedInterfaces", "no address"),
    (card(url=None, supportedInterfaces=[URL]), "endpoint_missing", f"{FIRST}.url", "[0] is a string, but must be an"),
    (card_10() | {"supportedInterfaces": INTERFACE}, "endpoint_missing", "$.supportedInterfaces", "must be a list"),
    (
        card(securitySchemes=BEARER, securityRequirements=[{"schemes": {"key": {}}}], security=[{"old": []}]),
        "security_scheme_undefined",
        "$.security[0]",
        '"old"',
    ),
    (card(securitySchemes={"k": {"type": "oauth2"}}), "security_scheme_invalid", "$.securitySchemes.k", '"flows"'),
    (
        card(securitySchemes={"k": {"type": "apiKey", "name": "Key"}}),
        "security_scheme_invalid",
        "$.securitySchemes.k",
        '"in"',
    ),
    (card_10(changed(GRPC, protocolBinding="gRPC")), "binding_misspelled", f"{FIRST}.protocolBinding", '"GRPC"'),
    (card_10(changed(GRPC, url=URL)), "grpc_address_is_url", f"{FIRST}.url", '"example.com:443"'),
    (skill(id=" "), "field_missing", "$.skills[0].id", "is empty"),
    (card(provider={"organization": "Example", "url": ""}), "field_missing", "$.provider.url", "is empty"),
    (card(url="http://example.com/"), "endpoint_not_https", "$.url", "plain http"),
    (card(url="http://0.0.0.0:80/"), "invalid_endpoint", "$.url", "an address to listen on"),
    (card(url="https://YOUR-HOST/"), "invalid_endpoint", "$.url", "a placeholder"),
    (card(url=7), "invalid_endpoint", "$.url", "url is not a string."),
    (card(preferredTransport="stdio"), "unsupported_binding", "$.preferredTransport", '"stdio"'),
    (interface(protocolBinding=None, type="chat"), "unsupported_binding", f"{FIRST}.protocolBinding", '"type"'),
    (card(protocolVersion="0.1"), "unsupported_version", "$.protocolVersion", "A2A 0.1"),
    (card(skills=[SKILL, SKILL]), "skill_id_duplicate", "$.skills[1].id", "so is skills[0].id"),
    (card(security=[{"key": []}]), "security_scheme_undefined", "$.security[0]", '"key"'),
    (card(security=[{"k": []}], securitySchemes=[1]), "security_scheme_undefined", "$.securitySchemes", "a list"),
    (
        skill(securityRequirements=[{"schemes": {"other": {}}}]) | {"securitySchemes": BEARER},
        "security_scheme_undefined",
        "$.skills[0].securityRequirements[0]",
        '"other"',
    ),
    (card(description=""), "description_missing", "$.description", "is empty"),
    (card(skills=None), "skills_missing", "$.skills", "is missing"),
    (card(skills={}), "skills_missing", "$.skills", "is empty"),
    (skill(description=None), "skill_description_missing", "$.skills[0].description", "is missing"),
    (card(protocolVersion=None), "protocol_version_missing", "$.protocolVersion", "is missing"),
    (interface(protocolVersion=None), "protocol_version_missing", f"{FIRST}.protocolVersion", "is missing"),
    (card(protocolVersion="latest"), "protocol_version_unclear", "$.protocolVersion", "no version number"),
    (card(protocolVersion="1.0"), "protocol_version_unclear", "$.protocolVersion", "the shape of 0.3"),
    (card(additionalInterfaces=["x"]), "interface_unusable", "$.additionalInterfaces[0].url", "is empty"),
    (card(preferredTransport="rest"), "binding_misspelled", "$.preferredTransport", '"HTTP+JSON"'),
    (card(securitySchemes={"a b": {"type": "x"}}), "security_scheme_invalid", '$.securitySchemes["a b"]', '"x"'),
    (card(securitySchemes={"k": {"scheme": "basic"}}), "security_scheme_invalid", "$.securitySchemes.k", 'no "type"'),
    (card(securitySchemes={"k": 1}), "security_scheme_invalid", "$.securitySchemes.k", "no scheme"),
    (card(version=2), "field_type_wrong", "$.version", "is a number, but must be a string"),
    (card(description=5), "field_type_wrong", "$.description", "a number"),
    (card(capabilities=["streaming"]), "field_type_wrong", "$.capabilities", '{"streaming": true}'),
    (card(capabilities={"streaming": "yes"}), "field_type_wrong", "$.capabilities.streaming", "true or false"),
    (card(provider="Example"), "field_type_wrong", "$.provider", '"organization" and "url"'),
    (card(skills=["refund"]), "field_type_wrong", "$.skills[0]", "must be an object"),
    (skill(tags=""), "field_type_wrong", "$.skills[0].tags", "a list of strings"),
    (skill(id=None), "field_missing", "$.skills[0].id", "is missing"),
    (interface(protocolBinding=None), "field_missing", f"{FIRST}.protocolBinding", '"JSONRPC"'),
    (card(iconUrl=None, icon_url=URL), "field_snake_case", "$.icon_url", '"iconUrl"'),
    (skill(examples=[]), "skill_examples_missing", "$.skills[0].examples", "is empty"),
    (skill(tags=None), "skill_tags_missing", "$.skills[0].tags", "is missing"),
    (card(provider={}), "provider_missing", "$.provider", "is empty"),
    (card(documentationUrl=None), "documentation_url_missing", "$.documentationUrl", "is missing"),
    (card(iconUrl=""), "icon_url_missing", "$.iconUrl", "is empty"),
]


@pytest.mark.parametrize(("document", "code", "path", "words"), FAULTS, ids=[row[1] for row in FAULTS])
def test_one_fault_is_one_issue_at_its_place(document, code, path, words):
    [issue] = graded(document)["issues"]
    assert (issue["code"], issue["path"]) == (code, path)
    assert words in issue["problem"]
    assert issue["message"] == f"{issue['problem']} {issue['remedy']}"


@pytest.mark.parametrize(
    "document",
    [
        card(),
        card(protocolVersion="0.2.5"),
        card_10(INTERFACE),
        card_10(GRPC),
        card_10(INTERFACE, changed(INTERFACE, protocolBinding="WEBSOCKET")),
        card(supportedInterfaces=[INTERFACE], additionalInterfaces=[{"url": URL, "transport": "HTTP+JSON"}]),
        card(skills=[SKILL, changed(SKILL, id="other")]),
        card(security=[{"key": []}], securitySchemes=BEARER),
        card(securitySchemes={"k": {"type": "apiKey", "in": "header", "name": "Key"}}),
        card(securitySchemes={"k": {"apiKeySecurityScheme": API_KEY}}),
        card(securitySchemes={"k": {"scheme": {"$case": "apiKeySecurityScheme", "value": API_KEY}}}),
        card(
            securitySchemes={"k": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": URL, "scopes": {}}}}}
        ),
        card(icon_url=URL, anything={"of": ["our", "own"]}),
    ],
)
def test_sound_card_has_no_issue(document):
    report = graded(document)
    assert (report["issues"], report["score"], report["grade"], report["ok"]) == ([], 100, "A", True)


@pytest.mark.parametrize(("seconds", "expected"), [(2.0, []), (2.1, ["card_slow"])])
def test_card_is_slow_over_two_seconds(seconds, expected):
    url = Url.parse(URL)
    served = Served([url], "application/a2a+json", seconds, readable_by_browsers=True)
    assert codes(grade(Subject(card(), url, served), {})) == expected


@pytest.mark.parametrize(
    ("document", "score", "letter"),
    [
        (EXAMPLE, 79, "B"),
        (skill(description=None, tags=[], examples=[]) | {"provider": {}, "iconUrl": ""}, 90, "A"),
        (card(description=None, skills=[]), 88, "B"),
        (EXAMPLE | {"capabilities": 1}, 73, "C"),
        (card(name=None), 49, "D"),
        (card(name=None, version=None, skills=[], description=None), 38, "F"),
        ({}, 4, "F"),
        ({"skills": [SKILL, SKILL], "security": [{"k": []}]}, 0, "F"),
    ],
)
def test_score_and_grade(document, score, letter):
    report = graded(document)
    assert (report["score"], report["grade"]) == (score, letter)


def test_rule_counts_once_and_says_in_how_many_places():
    report = graded(card(skills=[changed(SKILL, id=str(n), tags=None) for n in range(3000)]))
    [issue] = report["issues"]
    assert (report["score"], issue["count"], issue["path"]) == (99, 3000, "$.skills[0].tags")
    assert "first of 3000 places (also skills[1].tags, skills[2].tags, skills[3].tags, ...)" in issue["message"]


def test_fault_in_many_places_is_still_charged_once():
    assert codes(graded(card(skills=[changed(SKILL, id=str(n), tags="") for n in range(1500)]))) == ["field_type_wrong"]


@pytest.mark.parametrize(
    "changes",
    [
        {"skills": [{}] * 20_000},
        {"skills": [changed(SKILL, id=str(n), tags=[1] * 10_000) for n in range(2)]},
        {"supportedInterfaces": [{}] * 20_000},
        {"securitySchemes": dict.fromkeys(map(str, range(20_000)), 1)},
        {"security": [{"key": []}] * 20_000},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_long_list_is_read_only_so_far(changes):
    worst = max(graded(card(**changes))["issues"], key=lambda issue: issue["count"])
    assert worst["count"] <= 10_000
    assert "first of at least" in worst["problem"]


def test_error_at_the_end_of_a_long_list_is_found():
    report = graded(card(skills=[SKILL, *[{}] * 20_000, changed(SKILL, security=[{"key": []}])]))
    assert codes(report)[:2] == ["skill_id_duplicate", "security_scheme_undefined"]


def test_fault_in_the_second_spelling_of_a_list_is_reported():
    assert codes(graded(card(defaultInputModes=[], default_input_modes=[1]))) == ["field_type_wrong"]


def test_report_is_small_whatever_the_card_holds():
    long = "x" * 50_000
    skills = [{"id": long}, {"id": long}, *[{"security": [{str(n): []}], "tags": 1} for n in range(2000)]]
    report = graded(card(name=long, url=long, skills=skills, securitySchemes={long: {"type": long}}))
    assert len(json.dumps(report)) < 10_000


def test_object_that_the_gateway_takes_for_no_card_does_not_pass():
    report = graded(changed(EXAMPLE, skills=None))
    assert (report["ok"], codes(report)[0], report["route"]["reason"]) == (False, "card_invalid", "card_invalid")
    assert "skills_missing" in codes(report)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (b"", "card_invalid", "is empty"),
        (b"[]", "card_invalid", "no object"),
        (b"<html>", "card_invalid", "home page"),
        (b'{"a": "\xff"}', "card_invalid", "not valid utf-8"),
        (b"[" * 5000 + b"]" * 5000, "card_too_large", "nested deeper"),
        (b" " * (1 << 20) + b"{}", "card_too_large", "1048576 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_object_gets_one_error_and_no_points(body, code, words):
    report = graded(body)
    assert (codes(report), report["score"], report["grade"]) == ([code], 0, "F")
    assert words in report["issues"][0]["message"]


def test_broken_json_has_line_and_column():
    [issue] = graded(b'{\n  "name": "x"\n  "url": 1\n}')["issues"]
    assert (issue["line"], issue["column"]) == (3, 3)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_line_is_that_of_the_value_or_of_the_object_that_lacks_it(encoding, newline):
    lines = [
        "",
        '{"description": "one \\n \\"name\\": é", "name": "first", "big": 1' + "0" * 5000 + ",",
        ' "skills": [{"id": "a", "description": "d"},',
        '   {"id": "a"}],',
        ' "icon_url": "",',
        ' "url": "", "name": ""}',
    ]
    found = {issue["code"]: issue["line"] for issue in graded(newline.join(lines).encode(encoding))["issues"]}
    wanted = {"version_missing": 2, "skill_tags_missing": 3, "skill_id_duplicate": 4, "field_snake_case": 5}
    assert found.items() >= (wanted | {"name_missing": 6, "skill_description_missing": 4}).items()


@pytest.mark.parametrize(
    ("document", "old", "new"),
    [
        (card(), "can use this card directly", "needs supportedInterfaces"),
        (card_10(INTERFACE), "needs url", "can use this card directly"),
        (card_10(GRPC), "needs url", "can use this card directly"),
        (skill(tags=None) | {"supportedInterfaces": [INTERFACE]}, "needs skills[*].tags", "can use this card directly"),
        (card(capabilities=[]), "cannot use capabilities", "needs supportedInterfaces and cannot use capabilities"),
        (card(url="/a2a"), "cannot use url", "needs supportedInterfaces"),
        (card(preferredTransport="jsonrpc"), "cannot use preferredTransport", "needs supportedInterfaces"),
        (interface(protocolVersion="0.3"), "needs url", "cannot use supportedInterfaces[0].protocolVersion"),
    ],
)
def test_direct_clients_and_what_they_want_for(document, old, new):
    for (version, client), said in zip(graded(document)["clients"].items(), (old, new), strict=True):
        assert client["message"] == f"A {version} client {said}."
        assert client["usable"] == said.startswith("can use")


NAMES = st.sampled_from(
    [*card(), *SKILL, *INTERFACE, "supported_interfaces", "additionalInterfaces", "security", "securitySchemes", "type"]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 0.3, "", "1.0", "9", URL, "http://a", "/", "REST", "\x1b[2J\ud800", INTERFACE]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=300)
@given(st.dictionaries(NAMES, VALUES, max_size=5))
def test_any_object_is_graded_and_none_passes_that_the_gateway_refuses(changes):
    report = graded(card(**changes))
    assert not (report["ok"] and "reason" in report["route"])
    assert len(set(codes(report))) == len(codes(report))
    assert all(issue["message"].isprintable() and issue["path"].isprintable() for issue in report["issues"])


def test_every_miss_reason_is_an_error():
    misses = {reason.value for reason in Reason if reason.stage is Stage.MISS} - {"no_endpoint"} | {"endpoint_missing"}
    assert misses <= {code for code, rule in RULES.items() if rule.level == "error"}


def test_manual_lists_every_code_with_its_level_and_remedy():
    manual = (Path(__file__).parents[2] / "docs/validator.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (error|warning|tip) \| .+ \| (.+) \|$", manual, re.M)
    assert rows == [(rule.code, rule.level, rule.remedy) for rule in RULES.values()]
