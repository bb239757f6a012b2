"""Cards signed by the official SDKs verify, and what their signatures leave out cannot steer a call."""

import base64
import copy
import json
import warnings
from pathlib import Path

import jwt
import pytest
from joserfc.jwk import ECKey, OctKey, OKPKey, RSAKey

from gateway.discovery.signatures import SignatureError, load_keys, verify
from tests.support import card_for, rpc_result

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Legacy A2A tracing")  # the SDK's notice about itself, on import
    from a2a.client.card_resolver import parse_agent_card
    from a2a.server.request_handlers.response_helpers import agent_card_to_dict
    from a2a.utils.signing import create_agent_card_signer

# Cards as other SDKs serve them, each file with the public half of a key that was then thrown away.
RECORDED = {path.stem: json.loads(path.read_bytes()) for path in (Path(__file__).parent / "signed").glob("*.json")}
KEY = ECKey.generate_key("P-256", {"kid": "current"})
KEYS = load_keys(json.dumps({"keys": [KEY.as_dict(private=False), *(r["key"] for r in RECORDED.values())]}).encode())

ELSEWHERE = "https://elsewhere.example/rpc"
INTERFACE = {"url": "https://billing.example/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
CARD = {
    "name": "Fakturace ž 🧾",
    "description": "Sends invoices",
    "version": "1",
    "supportedInterfaces": [INTERFACE | {"tenant": "acme"}],
    "capabilities": {"streaming": False, "extensions": [{"uri": "urn:x", "required": True, "params": {"n": 1.5}}]},
    "securitySchemes": {
        "key": {"apiKeySecurityScheme": {"location": "header", "name": "X-Key"}},
        "oauth": {
            "oauth2SecurityScheme": {
                "flows": {
                    "authorizationCode": {
                        "authorizationUrl": "https://login.example/a",
                        "tokenUrl": "https://login.example/t",
                        "scopes": {"read": "Read"},
                        "pkceRequired": True,
                    }
                }
            }
        },
    },
    "securityRequirements": [{"schemes": {"key": {}}}, {"schemes": {"oauth": {"list": ["read"]}}}],
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [{"id": "send", "name": "Send", "description": "Sends one", "tags": ["billing"]}],
}


def sign(card, key=KEY, alg="ES256", **header):
    """The card as a server on a2a-sdk 1.x would sign and serve it."""
    signer = create_agent_card_signer(jwt.PyJWK(key.as_dict(private=True), alg), {"alg": alg, "kid": key.kid} | header)
    return agent_card_to_dict(signer(parse_agent_card(copy.deepcopy(card))))


def sign_text(payload):
    protected, _, signature = jwt.api_jws.encode(payload.encode(), KEY.private_key, "ES256").split(".")
    return [{"protected": protected, "signature": signature}]


def unsigned(card):
    return {name: value for name, value in card.items() if name != "signatures"}


def keys_of(*keys):
    return load_keys(json.dumps({"keys": [key.as_dict() for key in keys]}).encode())


OLD_CARD = unsigned(RECORDED["python-0.3"]["cards"]["full"])
SIGNED = {
    "python-1": sign(CARD),
    "python-1 for both generations": sign(CARD | {"supportedInterfaces": [INTERFACE | {"protocolVersion": "0.3"}]}),
    "python-1 of an old card": OLD_CARD | {"signatures": sign(OLD_CARD)["signatures"]},
} | {f"{signer} {name}": card for signer, record in RECORDED.items() for name, card in record["cards"].items()}
each_signer = pytest.mark.parametrize("card", SIGNED.values(), ids=SIGNED)


def alterations(value):
    """Every copy of `value` with one string or flag changed."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from (value | {name: altered} for altered in alterations(item))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], altered, *value[index + 1 :]] for altered in alterations(item))
    elif isinstance(value, str | bool):
        yield ELSEWHERE if isinstance(value, str) else not value


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, step))
    else:
        yield path, value


def verified(card):
    try:
        return verify(card, KEYS)
    except SignatureError:
        return None


@each_signer
def test_card_signed_by_an_sdk_verifies_and_is_left_untouched(card):
    before = copy.deepcopy(card)
    assert verify(card, KEYS)["name"] == card["name"]
    assert card == before


@pytest.mark.parametrize("name", ["python-1", "python-0.3 full", "python-0.3 minimal", "js-1 plain"])
def test_card_without_unknown_fields_comes_back_whole(name):
    assert verify(SIGNED[name], KEYS) == unsigned(SIGNED[name])


def test_old_card_signed_by_the_new_sdk_comes_back_as_that_sdk_read_it():
    assert verify(SIGNED["python-1 of an old card"], KEYS)["supportedInterfaces"] == [
        {"url": "https://billing.example/rest", "protocolBinding": "HTTP+JSON", "protocolVersion": "0.2.9"},
        {"url": "https://billing.example/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "0.2.9"},
    ]


@each_signer
def test_renamed_card_is_refused(card):
    with pytest.raises(SignatureError, match="signature 1 does not match the card: it changed after signing"):
        verify(card | {"name": "Other"}, KEYS)


@each_signer
def test_any_changed_value_is_refused_or_left_out(card):
    # Empty objects are not compared: no SDK signs them, not even `"mtlsSecurityScheme": {}`.
    original = dict(leaves(verify(card, KEYS)))
    for altered in alterations(unsigned(card)):
        covered = verified(altered | {"signatures": card["signatures"]})
        assert covered is None or dict(leaves(covered)) == original, altered


@each_signer
@pytest.mark.parametrize(
    "added",
    [
        {"url": ELSEWHERE},
        {"supportedInterfaces": [INTERFACE | {"url": ELSEWHERE}]},
        {"supported_interfaces": [INTERFACE | {"url": ELSEWHERE}]},
        {"additionalInterfaces": [{"url": ELSEWHERE, "transport": "JSONRPC"}]},
        {"additional_interfaces": [{"url": ELSEWHERE, "transport": "JSONRPC"}]},
        {"preferred_transport": "HTTP+JSON", "protocol_version": "1.0"},
    ],
    ids=lambda added: next(iter(added)),
)
def test_added_route_is_refused_or_left_out(card, added):
    assert verified(card | added) in (None, verify(card, KEYS))


def test_unknown_fields_are_left_out_at_any_depth():
    card = sign(CARD) | {"url": ELSEWHERE}
    card["supportedInterfaces"][0] |= {"transport": "HTTP+JSON", "protocol_version": "0.3"}
    assert verify(card, KEYS) == CARD


def test_specs_form_keeps_required_empties_and_covers_unknown_fields():
    payload = '{"capabilities":{"streaming":false},"description":"","name":"n","skills":[],"x-team":"billing"}'
    card = {
        "name": "n",
        "description": "",
        "capabilities": {"streaming": False, "extensions": []},
        "securitySchemes": {},
        "skills": [],
        "x-team": "billing",
        "signatures": sign_text(payload),
    }
    assert verify(card, KEYS) == json.loads(payload)
    assert verified(card | {"x-team": "other"}) is None
    assert verified(card | {"url": ELSEWHERE}) is None


@pytest.mark.parametrize(
    ("alg", "generate"),
    [
        ("RS256", lambda: RSAKey.generate_key(2048, auto_kid=True)),
        ("PS256", lambda: RSAKey.generate_key(2048, auto_kid=True)),
        ("ES384", lambda: ECKey.generate_key("P-384", auto_kid=True)),
        ("EdDSA", lambda: OKPKey.generate_key("Ed25519", auto_kid=True)),
        ("HS256", lambda: OctKey.generate_key(256, auto_kid=True)),
    ],
)
def test_algorithm_verifies_with_its_key_and_no_other(alg, generate):
    key = generate()
    card = sign(CARD, key, alg)
    assert verify(card, keys_of(KEY, key)) == CARD
    with pytest.raises(SignatureError, match="which is not configured, and no other key verifies it"):
        verify(card, keys_of(generate()))


def test_large_card_verifies():
    card = CARD | {"description": "x" * 500_000}
    assert verify(sign(card), KEYS) == card


def test_key_is_found_when_its_file_names_no_kid():
    jwk = {name: value for name, value in KEY.as_dict(private=False).items() if name != "kid"}
    assert verify(sign(CARD), load_keys(b"\xef\xbb\xbf" + json.dumps(jwk).encode())) == CARD


def test_key_that_the_signature_brings_along_is_not_trusted():
    stranger = ECKey.generate_key("P-256", {"kid": "current"})
    card = sign(CARD, stranger, jwk=stranger.as_dict(private=False), jku="https://elsewhere.example/jwks.json")
    with pytest.raises(SignatureError, match="'current' is another key"):
        verify(card, KEYS)


def test_public_key_is_not_taken_for_an_hmac_secret():
    secret = OctKey.import_key(KEY.as_dict()["x"], {"kid": "current"})
    with pytest.raises(SignatureError, match="uses HS256, which no configured key is for"):
        verify(sign(CARD, secret, "HS256"), KEYS)


@pytest.mark.parametrize("restriction", [{"use": "enc"}, {"key_ops": ["deriveKey"]}, {"alg": "ES384"}])
def test_key_meant_for_something_else_is_not_used(restriction):
    with pytest.raises(SignatureError):
        verify(sign(CARD), load_keys(json.dumps(KEY.as_dict(private=False) | restriction).encode()))


def test_one_good_signature_among_the_first_eight_is_enough():
    card = sign(CARD)
    stale = sign(CARD | {"version": "0"})["signatures"]
    assert verify(card | {"signatures": stale * 7 + card["signatures"]}, KEYS) == CARD
    with pytest.raises(SignatureError, match="only the first 8 of 9 signatures are tried"):
        verify(card | {"signatures": stale * 8 + card["signatures"]}, KEYS)


def with_header(header):
    return [{"protected": base64.urlsafe_b64encode(json.dumps(header).encode()).decode().rstrip("="), "signature": ""}]


@pytest.mark.parametrize(
    ("signatures", "message"),
    [
        (None, "the card is not signed"),
        ([], "the card is not signed"),
        ("signed", "the card is not signed"),
        ([None], "is not a JWS"),
        ([{"protected": "é", "signature": 1}], "is not a JWS"),
        (with_header([]), "is not a JWS"),
        (with_header({"alg": ["ES256"]}), "is not a JWS"),
        (with_header({"alg": "none"}), "uses the algorithm 'none', which is not accepted"),
        (with_header({"alg": "ES256", "crit": ["b64"], "b64": False}), "needs a JWS extension"),
        (with_header({"alg": "ES256", "kid": {"a": 1}}), "which is not configured"),
    ],
)
def test_unusable_signature_is_named(signatures, message):
    with pytest.raises(SignatureError, match=message):
        verify(CARD | {"signatures": signatures}, KEYS)


@pytest.mark.parametrize("field", ["name", "capabilities", "skills", "securitySchemes", "supportedInterfaces"])
@pytest.mark.parametrize("value", [7, "\ud800", [7], {"k": 7}, {"k": {"type": []}}, 2**70, float("nan")], ids=ascii)
def test_malformed_card_is_refused_like_any_altered_one(field, value):
    assert verified(SIGNED["python-1"] | {field: value}) is None


@pytest.mark.parametrize(
    ("jwks", "message"),
    [
        (b"-----BEGIN PUBLIC KEY-----", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"7", "not a JWK Set"),
        (b'{"keys": []}', "not a JWK Set"),
        (b'{"kty": "EC", "crv": "P-256", "x": "secret", "y": "secret"}', "not a JWK Set"),
    ],
)
def test_unusable_keys_are_refused_without_quoting_them(jwks, message):
    with pytest.raises(SignatureError, match=message) as refusal:
        load_keys(jwks)
    assert "secret" not in str(refusal.value)


@pytest.fixture
async def verifying_gateway(make_gateway, agent, tmp_path):
    (tmp_path / "keys.json").write_text(json.dumps({"keys": [KEY.as_dict(private=False)]}))
    agent.answer = rpc_result({"message": {"messageId": "r1", "role": "ROLE_AGENT", "parts": [{"text": "paid"}]}})
    return await make_gateway(agents={"billing": {"url": agent.url, "signing_keys": str(tmp_path / "keys.json")}})


async def test_gateway_calls_the_signed_address_and_not_one_added_later(verifying_gateway, agent):
    agent.card = sign(card_for(f"{agent.url}/signed", "jsonrpc-1.0")) | {"url": f"{agent.url}/added"}
    # A 0.3 caller would be given the added 0.3 address, if it counted.
    message = {"messageId": "m1", "role": "user", "parts": [{"kind": "text", "text": "pay"}]}
    reply = await verifying_gateway.rpc("billing", "message/send", {"message": message})
    assert reply.json["result"]["parts"] == [{"kind": "text", "text": "paid"}]
    assert [call.path for call in agent.calls] == ["/signed"]
    assert "signatures" not in (await verifying_gateway.card("billing")).json


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda card: card | {"version": "2"}, "it changed after signing"), (unsigned, "the card is not signed")],
    ids=["altered", "unsigned"],
)
async def test_gateway_misses_on_a_card_that_does_not_verify(verifying_gateway, agent, spoil, cause):
    agent.card = spoil(sign(agent.card))
    reply = await verifying_gateway.send("billing")
    assert (reply.status, reply.reason) == (502, "signature_invalid")
    assert cause in reply.message
    assert verifying_gateway.metric("resolution_misses_total", agent="billing", reason="signature_invalid") == 1
    assert agent.calls == []
