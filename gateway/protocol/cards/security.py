"""Reads a card's security schemes and requirements, and writes the schemes for 0.3 and 1.0.

Schemes are published in three shapes: that of 0.3, that of 1.0, and the in-memory form of the JS SDK 1.x. Some
cards also leave out a scheme's type, which its fields then tell.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from gateway.protocol.cards.fields import OAUTH_FLOWS, SCHEME_TYPES, WRAPPED_SCHEME, Field, ObjectType
from gateway.protocol.cards.reading import field, flag, items, normalized, text, texts
from gateway.protocol.schemas import Json

CLIENT_CERTIFICATE = "(client certificate)"
"""This takes the place of a header name for mutual TLS, whose credential is in no header."""

Requirement = dict[str, list[str]]
UnknownFields = Callable[[Any, Collection[str]], Json]
"""Given an object and the keys that A2A defines for it, this returns the other fields that are to be kept."""

# A scheme with no type has the first type here whose fields it holds.
_TELLING_FIELDS = (
    ("oauth2", ("flows",)),
    ("openIdConnect", ("openIdConnectUrl",)),
    ("apiKey", ("in", "name")),
    ("apiKey", ("location", "name")),
    ("http", ("scheme",)),
)


class Scheme(NamedTuple):
    kind: str
    fields: Json
    """The fields under their 1.0 names. Unlike in 1.0, `flows` may hold several flows."""
    states_type: bool = True
    """Whether the card gives the type, by `type` or by a wrapper."""

    @property
    def carrier(self) -> str:
        """The lower-case name of the header that holds this credential. It is empty for a query or a cookie."""
        if self.kind == "apiKey":
            return str(self.fields["name"]).lower() if self.fields["location"] == "header" else ""
        return CLIENT_CERTIFICATE if self.kind == "mutualTLS" else "authorization"

    def as_03(self) -> Json:
        written = {"type": self.kind, **self.fields}
        if self.kind == "apiKey":
            written["in"] = written["location"]
        return _without_10_fields(written, SCHEME_TYPES[self.kind].body)

    def as_10(self) -> Json:
        written = dict(self.fields)
        if self.kind == "oauth2":
            surplus = [name for name in written["flows"] if name in OAUTH_FLOWS.by_spelling][1:]
            written["flows"] = {name: flow for name, flow in written["flows"].items() if name not in surplus}
        return {SCHEME_TYPES[self.kind].wrapper: written}


def _without_10_fields(holder: Json, object_type: ObjectType) -> Json:
    written = dict(holder)
    for known in object_type.fields:
        if not known.exists_in("0.3"):
            written.pop(known.name, None)
        elif isinstance(known.type, ObjectType) and known.name in written:
            written[known.name] = _without_10_fields(written[known.name], known.type)
    return written


def _keep_none(holder: Any, standard_keys: Collection[str]) -> Json:
    return {}


def read_schemes(card: Json, unknown: UnknownFields = _keep_none) -> dict[str, Scheme]:
    """Return the card's schemes by name, leaving out those that cannot be read."""
    declared = field(card, "securitySchemes")
    schemes = {name: read_scheme(wire, unknown) for name, wire in declared.items()} if type(declared) is dict else {}
    return {name: scheme for name, scheme in schemes.items() if scheme}


def read_scheme(wire: Any, unknown: UnknownFields = _keep_none) -> Scheme | None:
    stated = _stated_type(wire)
    kind, source = stated or (_implied_type(wire), wire)
    if not kind:
        return None
    body = SCHEME_TYPES[kind].body
    shared = [known for known in _text_fields(body) if known.exists_in("0.3") and known.exists_in("1.0")]
    fields: Json = {known.name: value for known in shared if (value := text(source, known.name))}
    if not all(known.name in fields for known in shared if known.is_required):
        return None
    if kind == "apiKey":
        fields["location"] = (text(source, "in") or text(source, "location") or "header").lower()
        if fields["location"] not in ("header", "query", "cookie"):
            return None
    if kind == "oauth2":
        fields["flows"] = _read_flows(field(source, "flows"), unknown)
    # A second wrapper is never kept, because protobuf and the Go SDK refuse a scheme that has two.
    standard_keys = {*body.by_spelling, *WRAPPED_SCHEME.by_spelling}
    if field(field(wire, "scheme"), "$case"):
        standard_keys.add("scheme")
    others = unknown(wire | source if type(source) is dict else wire, standard_keys)
    return Scheme(kind, fields | others, states_type=bool(stated))


def _stated_type(wire: Any) -> tuple[str, Any] | None:
    """Return the type that a scheme states, and the object that holds its fields."""
    tagged = field(wire, "scheme")  # the JS SDK 1.x publishes its in-memory form, {"$case", "value"}
    for kind, (wrapper, _) in SCHEME_TYPES.items():
        source = field(tagged, "value") if field(tagged, "$case") == wrapper else field(wire, wrapper)
        if normalized(text(wire, "type")) == kind.lower():
            # A scheme that is written for both versions may have a field in only one of its two shapes.
            return kind, source | wire if type(source) is dict else wire
        if source is not None:
            return kind, source
    return None


def _implied_type(wire: Any) -> str | None:
    def holds(name: str) -> bool:
        value = field(wire, name)
        return bool(_read_flows(value, _keep_none) if name == "flows" else type(value) is str and value.strip())

    if text(wire, "type"):
        return None
    return next((kind for kind, names in _TELLING_FIELDS if all(map(holds, names))), None)


def _text_fields(object_type: ObjectType) -> list[Field]:
    return [known for known in object_type.fields if known.type is str]


def _read_flows(wire: Any, unknown: UnknownFields) -> Json:
    others = unknown(wire, {"flow", *OAUTH_FLOWS.by_spelling})
    if tagged := field(wire, "flow"):
        wire = {text(tagged, "$case"): field(tagged, "value")}
    return {
        known.name: _read_flow(flow, known.type, unknown)
        for known in OAUTH_FLOWS.fields
        if type(flow := field(wire, known.name)) is dict and isinstance(known.type, ObjectType)
    } | others


def _read_flow(flow: Json, flow_type: ObjectType, unknown: UnknownFields) -> Json:
    scopes = field(flow, "scopes")
    scopes = scopes if type(scopes) is dict else dict.fromkeys(texts(flow, "scopes"), "")
    optional = {"refreshUrl": text(flow, "refreshUrl"), "pkceRequired": flag(flow, "pkceRequired")}
    return {
        **{url.name: text(flow, url.name) for url in _text_fields(flow_type) if url.is_required},
        "scopes": {scope: about if type(about) is str else "" for scope, about in scopes.items()},
        **{name: value for name, value in optional.items() if value and name in flow_type.by_spelling},
        **unknown(flow, flow_type.by_spelling),
    }


def read_requirements(holder: Any) -> list[Requirement]:
    """Return the requirements of a card or a skill. A caller must satisfy all the schemes of any one of them."""
    requirements = []
    for entry in items(holder, "securityRequirements") or items(holder, "security"):
        if type(entry) is dict:
            named = entry["schemes"] if type(entry.get("schemes")) is dict else entry
            scopes = {name: value if type(value) is dict else {"list": value} for name, value in named.items()}
            requirements.append({name: texts(value, "list") for name, value in scopes.items()})
    return requirements


def unmet_requirements(
    requirements: list[Requirement], carriers: dict[str, str], injected_credentials: Collection[str]
) -> list[Requirement]:
    """Return what a caller must still satisfy, given the carriers of the credentials that the gateway injects."""
    remaining = []
    for requirement in requirements:
        if all(name in carriers for name in requirement):
            rest = {name: scopes for name, scopes in requirement.items() if carriers[name] not in injected_credentials}
            if requirement and not rest:
                return []
            remaining.append(rest)
    return remaining
