"""Finds the entries under `agents` that apply to an address, and merges their settings."""

from typing import Any, NamedTuple

from gateway.config.patterns import Pattern
from gateway.config.settings import AgentSettings, Limits, Settings, Tls
from gateway.protocol.addresses import Address
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.urls import identity

# These apply only at the exact address of their entry. Other settings apply at any port and path of its host.
_EXACT_ONLY = frozenset({"url", "card_url", "card_file", "headers", "card_headers", "oauth2", "cert_file", "key_file"})
_EVERY_HOST = Pattern("*")


class Match(NamedTuple):
    patterns: tuple[Pattern, ...]
    """The matching patterns, from the widest to the narrowest. A narrower one overrides a wider one."""
    exact: Pattern | None
    """The pattern that names the address exactly. Only its entry supplies secrets."""


class Entries:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._globs: list[Pattern] = []
        self._by_host: dict[str, list[Pattern]] = {}
        for pattern in sorted(settings.agents, key=lambda pattern: pattern.narrowness):
            (self._by_host.setdefault(pattern.host, []) if pattern.is_exact else self._globs).append(pattern)

    def match(self, address: Address, with_secrets: bool) -> Match:
        candidates = (*self._globs, *self._by_host.get(identity(address.host), ()))
        patterns = tuple(pattern for pattern in candidates if pattern.covers(address))
        return Match(patterns, next((pattern for pattern in patterns if with_secrets and pattern.names(address)), None))

    def merged(self, match: Match) -> tuple[AgentSettings, Limits]:
        settings = self._settings
        fields: dict[str, Any] = {"use_card_origin": settings.use_card_origin}
        limits: dict[str, Any] = {}
        tls: dict[str, Any] = {}
        forwarded = settings.forward_headers
        for pattern in match.patterns:
            entry = settings.agents[pattern]
            withheld = frozenset() if pattern == match.exact else _EXACT_ONLY
            for merged, section in ((fields, entry), (limits, entry.limits), (tls, entry.tls)):
                merged |= {name: value for name, value in section.given().items() if name not in withheld}
            if withheld and entry.endpoint:
                fields["endpoint"] = entry.endpoint._replace(userinfo="", query="")
            forwarded += entry.forward_headers
        fields |= {"tls": Tls.model_construct(**tls), "forward_headers": forwarded}
        return AgentSettings.model_construct(**fields), settings.limits.model_copy(update=limits)

    def refusal(self, address: Address, match: Match) -> GatewayError | None:
        """The error if `deny` or `allow` blocks the address. Any entry but `*` counts as allowing its agents."""
        allow = self._settings.allow
        if any(pattern.covers(address) for pattern in self._settings.deny):
            return GatewayError(Reason.BLOCKED, f"{address} is on the deny list.", "Remove it from the setting deny.")
        if allow is None or set(match.patterns) - {_EVERY_HOST} or any(pattern.covers(address) for pattern in allow):
            return None
        hint = "Add it to the setting allow, or give it an entry under agents."
        return GatewayError(Reason.BLOCKED, f"{address} is not on the allow list.", hint)
