"""The card that we serve: the agent's own, with every address ours and every field as SDKs require it."""

from collections.abc import Collection
from typing import Any

from gateway.protocol.bindings.dialect import Version
from gateway.protocol.calls import SDK_PREFIX
from gateway.protocol.cards.fields import CAPABILITIES, CARD, SKILL, ObjectType
from gateway.protocol.cards.interfaces import MADE_UP_ADDRESS_KEY
from gateway.protocol.cards.reading import field, flag, items, text, texts
from gateway.protocol.cards.security import read_requirements, read_schemes, unmet
from gateway.protocol.dialects import VERSIONS
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.jsontext import dumps
from gateway.protocol.schemas import Json

# Each skill is filled in with the default modes, so a small card could otherwise grow with its square.
_MAX_FILLED_BYTES = 4 << 20
_EMPTY_SKILL_BYTES = 80

# An agent can state `extendedAgentCard` in other fields too, so that flag is written separately.
_CAPABILITY_FLAGS = [known for known in CAPABILITIES.fields if known.type is bool and known.name != "extendedAgentCard"]


def rewrite_card(card: Json, base: str, supplied: Collection[str] = (), version: Version | None = None) -> Json:
    """The card for callers of `version`, or of both. `supplied` names the credentials that the gateway adds."""
    return _Writer(card, supplied, version).card(base)


class _Writer:
    def __init__(self, card: Json, supplied: Collection[str], version: Version | None) -> None:
        self._card, self._supplied = card, supplied
        self._versions = (version,) if version else VERSIONS
        self._for_03, self._for_10 = "0.3" in self._versions, "1.0" in self._versions
        self._schemes = read_schemes(card)
        self._carriers = {name: scheme.carrier for name, scheme in self._schemes.items()}
        self._modes = {way: texts(card, f"default{way.title()}Modes") for way in ("input", "output")}

    def card(self, base: str) -> Json:
        card = self._card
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
            written |= _present(supportsAuthenticatedExtendedCard=self._has_extended_card())
        written |= {
            "capabilities": self._capabilities(),
            "defaultInputModes": self._modes["input"],
            "defaultOutputModes": self._modes["output"],
            "skills": [self._skill(skill) for skill in items(card, "skills") if type(skill) in (dict, str)],
        }
        schemes = {
            name: (scheme.as_03() if self._for_03 else {}) | (scheme.as_10() if self._for_10 else {})
            for name, scheme in self._schemes.items()
        }
        written |= _present(
            provider=self._provider(),
            documentationUrl=text(card, "documentationUrl"),
            iconUrl=text(card, "iconUrl"),
            securitySchemes=schemes,
        )
        # Other addresses would lead callers past the gateway.
        unknown = self._unknown(card, CARD)
        return written | self._security(card) | {k: v for k, v in unknown.items() if not MADE_UP_ADDRESS_KEY.search(k)}

    def _check_growth(self) -> None:
        skills = items(self._card, "skills")
        filled = len(skills) * _EMPTY_SKILL_BYTES
        for way, modes in self._modes.items():
            filled += len(dumps(modes)) * sum(not texts(skill, f"{way}Modes") for skill in skills)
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
        unknown = self._unknown(declared, CAPABILITIES)
        if type(declared) is list:
            declared = dict.fromkeys(texts(self._card, "capabilities"), True)
        names = [known.name for known in _CAPABILITY_FLAGS if any(map(known.exists_in, self._versions))]
        written: Json = {name: value for name in names if (value := flag(declared, name)) is not None}
        extensions = [entry for entry in map(_extension, items(declared, "extensions")) if "uri" in entry]
        extended = self._for_10 and self._has_extended_card()
        return written | _present(extensions=extensions, extendedAgentCard=extended) | unknown

    def _provider(self) -> Json:
        provider = field(self._card, "provider")
        if type(provider) is str:
            provider = {"organization": provider}
        written = {
            "organization": text(provider, "organization") or text(provider, "name"),
            "url": text(provider, "url"),
        }
        return written if any(written.values()) else {}

    def _skill(self, skill: Any) -> Json:
        if type(skill) is str:
            skill = {"name": skill}
        written = {
            "id": text(skill, "id") or text(skill, "name"),
            "name": text(skill, "name") or text(skill, "id"),
            "description": text(skill, "description"),
            "tags": texts(skill, "tags"),
            **{f"{way}Modes": texts(skill, f"{way}Modes") or modes for way, modes in self._modes.items()},
        }
        optional = _present(examples=texts(skill, "examples"))
        return written | optional | self._security(skill) | self._unknown(skill, SKILL)

    def _security(self, holder: Json) -> Json:
        requirements = unmet(read_requirements(holder), self._carriers, self._supplied)
        wrapped = [{"schemes": {name: _present(list=scopes) for name, scopes in r.items()}} for r in requirements]
        return _present(security=self._for_03 and requirements, securityRequirements=self._for_10 and wrapped)

    def _unknown(self, holder: Any, object_type: ObjectType) -> Json:
        # The Python SDK 1.0.0 raises on any unknown field of an extended card, the only card that is for 1.0 alone.
        if type(holder) is not dict or not self._for_03:
            return {}
        return {key: value for key, value in holder.items() if key not in object_type.by_spelling}


def _extension(entry: Any) -> Json:
    if type(entry) is str:
        entry = {"uri": entry}
    params = field(entry, "params")
    return _present(
        uri=text(entry, "uri"),
        description=text(entry, "description"),
        required=flag(entry, "required"),
        params=type(params) is dict and params,
    )


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
