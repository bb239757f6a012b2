"""The ways in which signers turn a card into the payload of its signature.

A form has two steps: `cover` selects the part of the card that is signed, and `serialise` turns that part into bytes.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import rfc8785

from gateway.protocol.bindings.dialect import Version
from gateway.protocol.cards.fields import CARD, IMPLICIT, OAUTH_FLOWS, SCHEME_TYPES, FieldType, ListOf, MapOf

_DEFAULTS_V03 = {"preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}
_FLOW_NAMES_V03 = [flow.name for flow in OAUTH_FLOWS.fields if flow.exists_in("0.3")]


def _select(value: Any, field_type: FieldType, version: Version, *, keep_unknown: bool = False) -> Any:
    """Copy the fields that `version` defines, leaving out nulls and the default values of implicit fields."""
    if isinstance(field_type, ListOf):
        field_type = field_type.item
    if isinstance(field_type, type | ListOf) or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [_select(item, field_type, version, keep_unknown=keep_unknown) for item in value]
    selected = {}
    for name, item in value.items():
        if isinstance(field_type, MapOf):
            item_type, is_default = field_type.value, False
        elif field := field_type.find(name, version):
            item_type, is_default = field.type, not item and field.presence_in(version) is IMPLICIT
        else:
            if keep_unknown:
                selected[name] = item
            continue
        if item is not None and not is_default:
            selected[name] = _select(item, item_type, version, keep_unknown=keep_unknown)
    return selected


def _without_empties(value: Any) -> Any:
    """Remove nulls and empty values at any depth, as the SDKs do. Return None if nothing is left."""
    if isinstance(value, dict):
        return {name: kept for name, item in value.items() if (kept := _without_empties(item)) is not None} or None
    if isinstance(value, list):
        return [kept for item in value if (kept := _without_empties(item)) is not None] or None
    return None if value == "" else value


def _cover_spec(card: dict[str, Any]) -> Any:
    return _select(card, CARD, "1.0", keep_unknown=True)


def _cover_sdk_v1(card: dict[str, Any]) -> Any:
    """The 1.x SDKs sign their protobuf message. The Python SDK first converts a 0.3 card into that message."""
    card = _with_requirements(card)
    if "supportedInterfaces" not in card and card.get("url"):
        old = _DEFAULTS_V03 | card
        offers = [{"url": old["url"], "transport": old["preferredTransport"]}, *(old.get("additionalInterfaces") or [])]
        card["supportedInterfaces"] = [
            {"url": o.get("url"), "protocolBinding": o.get("transport"), "protocolVersion": old["protocolVersion"]}
            for o in offers
        ]
    if card.get("supportsAuthenticatedExtendedCard"):
        card["capabilities"] = {"extendedAgentCard": True} | card.get("capabilities", {})
    card["skills"] = [_with_requirements(skill) for skill in card.get("skills") or []]
    card["securitySchemes"] = {name: _scheme_as_v1(s) for name, s in (card.get("securitySchemes") or {}).items()}
    return _select(card, CARD, "1.0")


def _with_requirements(holder: dict[str, Any]) -> dict[str, Any]:
    converted = [
        {"schemes": {name: {"list": scopes} for name, scopes in requirement.items()}}
        for requirement in holder.get("security") or []
    ]
    return {"securityRequirements": converted} | holder


def _scheme_as_v1(scheme: dict[str, Any]) -> dict[str, Any]:
    kind = SCHEME_TYPES.get(scheme.get("type", ""))
    if kind is None or kind.wrapper in scheme:
        return scheme
    flows = scheme.get("flows") or {}
    first_flow = [(name, flows[name]) for name in _FLOW_NAMES_V03 if flows.get(name) is not None][:1]
    return {kind.wrapper: scheme | {"location": scheme.get("in"), "flows": dict(first_flow)}}


def _cover_sdk_v03(card: dict[str, Any]) -> Any:
    covered = _select(card | {"securitySchemes": None}, CARD, "0.3")
    if schemes := card.get("securitySchemes"):
        # A scheme's `type` is not signed, but it decides which of the other fields are.
        covered["securitySchemes"] = {
            name: _select(scheme, SCHEME_TYPES[scheme["type"]].body, "0.3") for name, scheme in schemes.items()
        }
    return covered


def _serialise_sdk_v03(covered: dict[str, Any]) -> bytes:
    payload = {name: value for name, value in covered.items() if value != _DEFAULTS_V03.get(name)}
    payload["securitySchemes"] = {name: s | {"type": None} for name, s in covered.get("securitySchemes", {}).items()}
    return json.dumps(_without_empties(payload), separators=(",", ":"), sort_keys=True).encode()


class _Form(NamedTuple):
    cover: Callable[[dict[str, Any]], dict[str, Any]]
    serialise: Callable[[dict[str, Any]], bytes]  # it may skip empty and default values, and nothing else


FORMS = (
    _Form(_cover_spec, rfc8785.dumps),  # A2A 1.0, section 8.4.1
    _Form(_cover_sdk_v1, lambda covered: rfc8785.dumps(_without_empties(covered))),  # a2a-sdk and @a2a-js/sdk 1.x
    _Form(_cover_sdk_v03, _serialise_sdk_v03),  # a2a-sdk 0.3
)
