"""Reads a card's security schemes and requirements, and writes the schemes for 0.3 and 1.0.

Schemes are published in three shapes: that of 0.3, that of 1.0, and the in-memory form of the JS SDK 1.x.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from gateway.protocol.cards.fields import OAUTH_FLOWS, SCHEME_TYPES, Field, FieldType, ObjectType
from gateway.protocol.cards.reading import field, flag, items, normalized, text, texts
from gateway.protocol.schemas import Json

CLIENT_CERTIFICATE = "(client certificate)"
"""This takes the place of a header name for mutual TLS, whose credential is in no header."""

Requirement = dict[str, list[str]]


class Scheme(NamedTuple):
    kind: str
    fields: Json
    """The fields under their 1.0 names. Unlike in 1.0, `flows` may hold several flows."""

    @property
    def carrier(self) -> str:
        """The lower-case name of the header that holds this credential. It is empty for a query or a cookie."""
        if self.kind == "apiKey":
            return str(self.fields["name"]).lower() if self.fields["location"] == "header" else ""
        return CLIENT_CERTIFICATE if self.kind == "mutualTLS" else "authorization"

    def as_03(self) -> Json:
        written = {"in" if key == "location" else key: value for key, value in self.fields.items()}
        if "flows" in written:
            written["flows"] = _only_03_fields(written["flows"], OAUTH_FLOWS)
        return {"type": self.kind, **written}

    def as_10(self) -> Json:
        written = dict(self.fields)
        if "flows" in written:
            written["flows"] = dict(list(written["flows"].items())[:1])
        return {SCHEME_TYPES[self.kind].wrapper: written}


def _only_03_fields(value: Any, field_type: FieldType) -> Any:
    if not isinstance(field_type, ObjectType):
        return value
    return {
        name: _only_03_fields(member, known.type)
        for name, member in value.items()
        if (known := field_type.find(name, "0.3"))
    }


def read_schemes(card: Json) -> dict[str, Scheme]:
    """Return the card's schemes by name, leaving out those that cannot be read."""
    declared = field(card, "securitySchemes")
    schemes = {name: read_scheme(wire) for name, wire in declared.items()} if type(declared) is dict else {}
    return {name: scheme for name, scheme in schemes.items() if scheme}


def read_scheme(wire: Any) -> Scheme | None:
    tagged = field(wire, "scheme")  # the JS SDK 1.x publishes its in-memory form, {"$case", "value"}
    for kind, (wrapper, body) in SCHEME_TYPES.items():
        source = field(tagged, "value") if field(tagged, "$case") == wrapper else field(wire, wrapper)
        if normalized(text(wire, "type")) == kind.lower():
            # A scheme that is written for both versions may have a field in only one of its two shapes.
            source = source | wire if type(source) is dict else wire
        elif source is None:
            continue
        shared = [known for known in _text_fields(body) if known.exists_in("0.3") and known.exists_in("1.0")]
        fields: Json = {known.name: value for known in shared if (value := text(source, known.name))}
        if kind == "apiKey":
            fields["location"] = (text(source, "in") or text(source, "location") or "header").lower()
            if fields["location"] not in ("header", "query", "cookie"):
                return None
        if kind == "oauth2":
            fields["flows"] = _read_flows(field(source, "flows"))
        is_complete = all(known.name in fields for known in shared if known.is_required)
        return Scheme(kind, fields) if is_complete else None
    return None


def _text_fields(field_type: FieldType) -> list[Field]:
    return [known for known in field_type.fields if known.type is str] if isinstance(field_type, ObjectType) else []


def _read_flows(wire: Any) -> Json:
    if tagged := field(wire, "flow"):
        wire = {text(tagged, "$case"): field(tagged, "value")}
    return {
        known.name: _read_flow(flow, known.type)
        for known in OAUTH_FLOWS.fields
        if type(flow := field(wire, known.name)) is dict
    }


def _read_flow(flow: Json, flow_type: FieldType) -> Json:
    scopes = field(flow, "scopes")
    scopes = scopes if type(scopes) is dict else dict.fromkeys(texts(flow, "scopes"), "")
    optional = {"refreshUrl": text(flow, "refreshUrl"), "pkceRequired": flag(flow, "pkceRequired")}
    return {
        **{url.name: text(flow, url.name) for url in _text_fields(flow_type) if url.is_required},
        "scopes": {scope: about if type(about) is str else "" for scope, about in scopes.items()},
        **{name: value for name, value in optional.items() if value},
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
