"""Rewrites an agent's card for callers: every address leads to the gateway, and every field is as SDKs require it."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from gateway.protocol.bindings.dialect import Version
from gateway.protocol.bindings.rest import SDK_PREFIX
from gateway.protocol.cards.endpoint_filter import EndpointFilter
from gateway.protocol.cards.fields import CAPABILITIES, CARD, EXTENSION, PROVIDER, SKILL
from gateway.protocol.cards.reading import field, flag, items, text, texts
from gateway.protocol.cards.security import read_requirements, read_schemes, unmet_requirements
from gateway.protocol.dialects import VERSIONS
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.jsontext import dumps
from gateway.protocol.schemas import Json
from gateway.protocol.urls import Url

# Each skill is filled in with the default modes, so the output could otherwise grow with the square of the input.
_MAX_FILLED_BYTES = 4 << 20
_EMPTY_SKILL_BYTES = 80

# An agent can state `extendedAgentCard` in other fields too, so that flag is written separately.
_CAPABILITY_FLAGS = [known for known in CAPABILITIES.fields if known.type is bool and known.name != "extendedAgentCard"]


class GrpcOffer(NamedTuple):
    address: str
    tenant: str
    """It names the agent."""
    with_03: bool
    """A call of 0.3 has no tenant, so it can reach only the agent that takes calls which name none."""


class CardForm(NamedTuple):
    """All that makes the served card differ from one request to another."""

    base: str
    """The agent's URL at this gateway."""
    version: Version | None = None
    """None for a card that callers of both versions can read."""
    bare_scopes: bool = False
    """The client's trait of that name."""
    schemes_of_10: bool = False
    """The JS SDK 1.x misreads a security scheme that also has the shape of 0.3. It states its version when it asks."""
    grpc: GrpcOffer | None = None


def rewrite_card(
    card: Json, form: CardForm, injected_credentials: Collection[str] = (), endpoints: Iterable[Url] = ()
) -> Json:
    """`injected_credentials` names the credentials that the gateway adds to calls, as `Scheme.carrier` names them.

    `endpoints` are the URLs at which the gateway calls the agent.
    """
    return _Writer(card, form, injected_credentials, endpoints).card()


class _Writer:
    def __init__(
        self, card: Json, form: CardForm, injected_credentials: Collection[str], endpoints: Iterable[Url]
    ) -> None:
        self._card, self._form, self._injected_credentials = card, form, injected_credentials
        self._filter = EndpointFilter(card, endpoints)
        self._versions = (form.version,) if form.version else VERSIONS
        self._for_03, self._for_10 = "0.3" in self._versions, "1.0" in self._versions
        self._schemes = read_schemes(card, self._unknown)
        self._carriers = {name: scheme.carrier for name, scheme in self._schemes.items()}
        self._default_modes = {
            "inputModes": texts(card, "defaultInputModes"),
            "outputModes": texts(card, "defaultOutputModes"),
        }

    def card(self) -> Json:
        card, base = self._card, self._form.base
        self._check_growth()
        urls = {"JSONRPC": (base, base), "HTTP+JSON": (base, base + SDK_PREFIX)}
        written: Json = {name: text(card, name) for name in ("name", "description", "version")}
        if self._for_10:
            written["supportedInterfaces"] = [
                {"url": pair[version == "0.3"], "protocolBinding": binding, "protocolVersion": version}
                for version in VERSIONS
                for binding, pair in urls.items()
            ]
        if self._for_03:
            written |= {"url": base, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}
            written["additionalInterfaces"] = [{"url": pair[1], "transport": name} for name, pair in urls.items()]
            written |= _non_empty(supportsAuthenticatedExtendedCard=self._has_extended_card())
        if offer := self._form.grpc:
            _add_grpc(written, offer)
        written |= {
            "capabilities": self._capabilities(),
            "defaultInputModes": self._default_modes["inputModes"],
            "defaultOutputModes": self._default_modes["outputModes"],
            "skills": [self._skill(skill) for skill in items(card, "skills") if type(skill) in (dict, str)],
        }
        # A scheme can have both shapes at once, since most clients take the one that they know and ignore the other.
        with_03 = self._for_03 and not self._form.schemes_of_10
        schemes = {
            name: (scheme.as_03() if with_03 else {}) | (scheme.as_10() if self._for_10 else {})
            for name, scheme in self._schemes.items()
        }
        written |= _non_empty(
            provider=self._provider(),
            documentationUrl=text(card, "documentationUrl"),
            iconUrl=text(card, "iconUrl"),
            securitySchemes=schemes,
        )
        return written | self._security(card) | self._unknown(card, CARD.by_spelling)

    def _check_growth(self) -> None:
        skills = items(self._card, "skills")
        filled = len(skills) * _EMPTY_SKILL_BYTES
        for name, modes in self._default_modes.items():
            filled += len(dumps(modes)) * sum(not texts(skill, name) for skill in skills)
        if filled > _MAX_FILLED_BYTES:
            detail = f"Filling in the card's {len(skills)} skills would add over {_MAX_FILLED_BYTES} bytes to it."
            raise GatewayError(Reason.CARD_TOO_LARGE, detail, "List fewer skills or fewer default modes in the card.")

    def _has_extended_card(self) -> bool:
        return bool(
            flag(field(self._card, "capabilities"), "extendedAgentCard")
            or flag(self._card, "supportsAuthenticatedExtendedCard")
            or flag(self._card, "supportsExtendedAgentCard")
        )

    def _capabilities(self) -> Json:
        declared = field(self._card, "capabilities")
        unknown = self._unknown(declared, CAPABILITIES.by_spelling)
        if type(declared) is list:
            declared = dict.fromkeys(texts(self._card, "capabilities"), True)
        names = [known.name for known in _CAPABILITY_FLAGS if any(map(known.exists_in, self._versions))]
        written: Json = {name: value for name in names if (value := flag(declared, name)) is not None}
        extensions = [entry for entry in map(self._extension, items(declared, "extensions")) if "uri" in entry]
        extended = self._for_10 and self._has_extended_card()
        return written | _non_empty(extensions=extensions, extendedAgentCard=extended) | unknown

    def _provider(self) -> Json:
        provider = field(self._card, "provider")
        if type(provider) is str:
            provider = {"organization": provider}
        name_key = "organization" if text(provider, "organization") else "name"
        written = {"organization": text(provider, name_key), "url": text(provider, "url")}
        unknown = self._unknown(provider, {name_key, *PROVIDER.by_spelling})
        return written | unknown if unknown or any(written.values()) else {}

    def _skill(self, skill: Any) -> Json:
        if type(skill) is str:
            skill = {"name": skill}
        written = {
            "id": text(skill, "id") or text(skill, "name"),
            "name": text(skill, "name") or text(skill, "id"),
            "description": text(skill, "description"),
            "tags": texts(skill, "tags"),
            **{name: texts(skill, name) or modes for name, modes in self._default_modes.items()},
        }
        optional = _non_empty(examples=texts(skill, "examples"))
        return written | optional | self._security(skill) | self._unknown(skill, SKILL.by_spelling)

    def _extension(self, entry: Any) -> Json:
        if type(entry) is str:
            entry = {"uri": entry}
        params = field(entry, "params")
        return _non_empty(
            uri=text(entry, "uri"),
            description=text(entry, "description"),
            required=flag(entry, "required"),
            params=type(params) is dict and self._filter.apply(params),
        ) | self._unknown(entry, EXTENSION.by_spelling)

    def _security(self, holder: Json) -> Json:
        requirements = unmet_requirements(read_requirements(holder), self._carriers, self._injected_credentials)
        # An empty list is written out, because the Rust SDK refuses the `{}` that protobuf would write.
        wrapped = [
            {"schemes": {name: scopes if self._form.bare_scopes else {"list": scopes} for name, scopes in each.items()}}
            for each in requirements
        ]
        return _non_empty(security=self._for_03 and requirements, securityRequirements=self._for_10 and wrapped)

    def _unknown(self, holder: Any, standard_keys: Collection[str]) -> Json:
        # The Python SDK 1.0.0 and the Java SDK 1.x raise on any unknown field of an extended card, the only card that
        # is for 1.0 alone.
        if type(holder) is not dict or not self._for_03:
            return {}
        unknown = {key: value for key, value in holder.items() if key not in standard_keys}
        return self._filter.apply(unknown, is_card=holder is self._card)


def _add_grpc(card: Json, offer: GrpcOffer) -> None:
    """gRPC comes last, so that a client which takes the first interface that it knows stays on HTTP."""
    interface = {"url": offer.address, "protocolBinding": "GRPC"}
    if "supportedInterfaces" in card:
        card["supportedInterfaces"] += [interface | {"protocolVersion": "0.3"}] if offer.with_03 else []
        card["supportedInterfaces"].append(interface | {"protocolVersion": "1.0", "tenant": offer.tenant})
    if "additionalInterfaces" in card and offer.with_03:
        card["additionalInterfaces"].append({"url": offer.address, "transport": "GRPC"})


def _non_empty(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
