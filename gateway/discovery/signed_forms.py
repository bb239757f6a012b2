"""The ways in which signers turn a card into the payload of its signature: what part is covered, and its bytes."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import rfc8785


class _Field(NamedTuple):
    shape: "_Shape | None" = None  # of its value, or of each item of a list; None takes the value whole
    has_presence: bool = False  # required or `optional` in a2a.proto, so the spec signs even a default value


_Shape: TypeAlias = dict[str, _Field]
_EACH = "*"  # in a shape: every key of a map


def _shape(names: str = "", **nested: _Shape) -> _Shape:
    """Plain fields are given as words, with a final `!` on those that have presence."""
    plain = {name.rstrip("!"): _Field(has_presence=name.endswith("!")) for name in names.split()}
    return plain | {name: _Field(shape, name in plain) for name, shape in nested.items()}


def _map(values: _Shape | None = None) -> _Shape:
    return {_EACH: _Field(values, has_presence=True)}


_PROVIDER = _shape("url! organization!")
_EXTENSION = _shape("uri description required params!")
_SKILL = "id! name! description! tags! examples inputModes outputModes"
_CARD = "name! description! version! documentationUrl! iconUrl! defaultInputModes! defaultOutputModes!"
_REQUIREMENT = _shape(schemes=_map(_shape("list")))
_FLOWS_V1 = _shape(
    "authorizationCode! clientCredentials! implicit! password! deviceCode!",
    authorizationCode=_shape("authorizationUrl! tokenUrl! refreshUrl scopes! pkceRequired"),
    clientCredentials=_shape("tokenUrl! refreshUrl scopes!"),
    implicit=_shape("authorizationUrl refreshUrl scopes"),
    password=_shape("tokenUrl refreshUrl scopes"),
    deviceCode=_shape("deviceAuthorizationUrl! tokenUrl! refreshUrl scopes!"),
)
# In the order in which the 1.x SDK prefers them, since 1.0 has room for one.
_FLOWS_V03 = _shape(
    authorizationCode=_shape("authorizationUrl tokenUrl refreshUrl scopes"),
    clientCredentials=_shape("tokenUrl refreshUrl scopes"),
    implicit=_shape("authorizationUrl refreshUrl scopes"),
    password=_shape("tokenUrl refreshUrl scopes"),
)


class _Scheme(NamedTuple):
    v03: _Shape
    v1_name: str
    v1: _Shape


_SCHEMES = {
    "apiKey": _Scheme(_shape("description in name"), "apiKeySecurityScheme", _shape("description location! name!")),
    "http": _Scheme(
        _shape("description scheme bearerFormat"), "httpAuthSecurityScheme", _shape("description scheme! bearerFormat")
    ),
    "oauth2": _Scheme(
        _shape("description oauth2MetadataUrl", flows=_FLOWS_V03),
        "oauth2SecurityScheme",
        _shape("description oauth2MetadataUrl flows!", flows=_FLOWS_V1),
    ),
    "openIdConnect": _Scheme(
        _shape("description openIdConnectUrl"), "openIdConnectSecurityScheme", _shape("description openIdConnectUrl!")
    ),
    "mutualTLS": _Scheme(_shape("description"), "mtlsSecurityScheme", _shape("description")),
}
_CARD_V1 = _shape(
    f"{_CARD} supportedInterfaces! provider! capabilities! skills!",
    supportedInterfaces=_shape("url! protocolBinding! protocolVersion! tenant"),
    provider=_PROVIDER,
    capabilities=_shape("streaming! pushNotifications! extendedAgentCard!", extensions=_EXTENSION),
    securitySchemes=_map({scheme.v1_name: _Field(scheme.v1, has_presence=True) for scheme in _SCHEMES.values()}),
    securityRequirements=_REQUIREMENT,
    skills=_shape(_SKILL, securityRequirements=_REQUIREMENT),
)
_CARD_V03 = _shape(
    f"{_CARD} url preferredTransport protocolVersion supportsAuthenticatedExtendedCard security",
    additionalInterfaces=_shape("url transport"),
    provider=_PROVIDER,
    capabilities=_shape("streaming pushNotifications stateTransitionHistory", extensions=_EXTENSION),
    skills=_shape(f"{_SKILL} security"),
)
_DEFAULTS_V03 = {"preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}


def _select(value: Any, shape: _Shape | None, *, unknown: bool = False, defaults: bool = True) -> Any:
    """Copy the fields that `shape` knows; the switches say whether to keep the others, and proto's defaults."""
    if isinstance(value, list) and shape:
        return [_select(item, shape, unknown=unknown, defaults=defaults) for item in value]
    if not isinstance(value, dict) or not shape:
        return value
    selected = {}
    for name, item in value.items():
        field = shape.get(name) or shape.get(_EACH)
        if field is None:
            if unknown:
                selected[name] = item
        elif item is not None and (item or defaults or field.has_presence):
            selected[name] = _select(item, field.shape, unknown=unknown, defaults=defaults)
    return selected


def _without_empties(value: Any) -> Any:
    """What the SDKs keep of a value, or None: nothing null or empty, at any depth."""
    if isinstance(value, dict):
        return {name: kept for name, item in value.items() if (kept := _without_empties(item)) is not None} or None
    if isinstance(value, list):
        return [kept for item in value if (kept := _without_empties(item)) is not None] or None
    return None if value == "" else value


def _cover_spec(card: dict[str, Any]) -> Any:
    return _select(card, _CARD_V1, unknown=True, defaults=False)


def _cover_sdk_v1(card: dict[str, Any]) -> Any:
    """The 1.x SDKs sign their protobuf message, into which Python's first converts an older card."""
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
    return _select(card, _CARD_V1, defaults=False)


def _with_requirements(holder: dict[str, Any]) -> dict[str, Any]:
    converted = [
        {"schemes": {name: {"list": scopes} for name, scopes in requirement.items()}}
        for requirement in holder.get("security") or []
    ]
    return {"securityRequirements": converted} | holder


def _scheme_as_v1(scheme: dict[str, Any]) -> dict[str, Any]:
    kind = _SCHEMES.get(scheme.get("type", ""))
    if kind is None or kind.v1_name in scheme:
        return scheme
    flows = scheme.get("flows") or {}
    first_flow = [(name, flows[name]) for name in _FLOWS_V03 if flows.get(name) is not None][:1]
    return {kind.v1_name: scheme | {"location": scheme.get("in"), "flows": dict(first_flow)}}


def _cover_sdk_v03(card: dict[str, Any]) -> Any:
    covered = _select(card, _CARD_V03)
    if schemes := card.get("securitySchemes"):
        # A scheme's `type` is not signed, but it decides which of the other fields are.
        covered["securitySchemes"] = {
            name: _select(scheme, _shape("type") | _SCHEMES[scheme["type"]].v03) for name, scheme in schemes.items()
        }
    return covered


def _serialise_sdk_v03(covered: dict[str, Any]) -> bytes:
    payload = {name: value for name, value in covered.items() if value != _DEFAULTS_V03.get(name)}
    payload["securitySchemes"] = {name: s | {"type": None} for name, s in covered.get("securitySchemes", {}).items()}
    return json.dumps(_without_empties(payload), separators=(",", ":"), sort_keys=True).encode()


class _Form(NamedTuple):
    cover: Callable[[dict[str, Any]], dict[str, Any]]
    serialise: Callable[[dict[str, Any]], bytes]  # may skip empty and default values, and nothing else


FORMS = (
    _Form(_cover_spec, rfc8785.dumps),  # A2A 1.0, section 8.4.1
    _Form(_cover_sdk_v1, lambda covered: rfc8785.dumps(_without_empties(covered))),  # a2a-sdk and @a2a-js/sdk 1.x
    _Form(_cover_sdk_v03, _serialise_sdk_v03),  # a2a-sdk 0.3
)
