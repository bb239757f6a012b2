"""An agent as the settings describe it, before anything is fetched."""

import ssl
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from gateway.config.loading import ConfigError
from gateway.config.patterns import Grant, Pattern
from gateway.config.settings import AgentSettings, Limits, Settings, Tls
from gateway.egress.client import Client, Pool
from gateway.egress.credentials import Credentials, TokenSource
from gateway.egress.dialer import Origin
from gateway.egress.policy import Policy
from gateway.egress.proxies import Proxies
from gateway.egress.tls import context_for
from gateway.protocol.addresses import Address
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.text import quoted
from gateway.protocol.urls import Url, is_loopback, is_within, shown

if TYPE_CHECKING:
    from joserfc.jwk import KeySet

_REMEMBERED_NAMES = 16384
# These hold only at the exact address of their entry. Every other setting holds at any port and path of its host.
_EXACT_ONLY = frozenset({"url", "card_url", "card_file", "headers", "card_headers", "oauth2"})


@dataclass(slots=True, eq=False)
class Agent:
    name: str
    address: Address
    settings: AgentSettings
    limits: Limits
    policy: Policy
    credentials: Credentials
    directory: "Directory"
    configured: bool
    """An entry names this agent or its host, and not by a glob."""
    refusal: GatewayError | None
    signing_keys: "KeySet | None"
    tls: ssl.SSLContext | None
    tls_elsewhere: ssl.SSLContext | None
    """The same without the client certificate."""

    @property
    def host(self) -> str:
        """The host that was addressed."""
        located = self.settings.card_url or self.settings.url
        return located.host if located else self.address.host

    def trusts(self, url: Url) -> bool:
        """Whether credentials may go there."""
        settings = self.settings
        return (
            is_within(url.host, self.host)
            or any(own and url.origin == own.origin for own in (settings.endpoint, settings.url))
            or any(pattern.covers(Address(url.host, url.port, url.path)) for pattern in settings.trusted_hosts)
        )

    def pool(self, url: Url, policy: Policy, trusted: bool) -> Pool:
        proxy = self.directory.proxies.for_url(url, self.settings.proxy)
        tls = self.tls if trusted else self.tls_elsewhere
        return self.directory.client.pool(Origin(url, policy, tls, proxy, self.limits.connect_timeout_seconds))

    def trust_flag(self, url: Url) -> str:
        return f"--trust {self.name}={url.host}"


class Directory:
    """Gives each address its settings. Raises ConfigError when a file that they name cannot be used."""

    def __init__(self, settings: Settings, client: Client) -> None:
        self.settings, self.client = settings, client
        self.proxies = Proxies(settings.proxy)
        self._policy = Policy(settings.internal, tuple(pattern for pattern in settings.deny if not pattern.path))
        self._contexts: dict[Tls, ssl.SSLContext | None] = {}
        self._keys = {path: _signing_keys(path) for entry in settings.agents.values() if (path := entry.signing_keys)}
        # From the widest to the narrowest, so that the narrowest wins.
        entries = sorted(settings.agents, key=lambda p: (p.is_exact, len(p.host), p.port is not None, len(p.path)))
        self._globs = [pattern for pattern in entries if not pattern.is_exact]
        self._by_host: dict[str, list[Pattern]] = {}
        for pattern in entries:
            self._context(settings.agents[pattern].tls)
            if pattern.is_exact:
                self._by_host.setdefault(pattern.host, []).append(pattern)
        self._merged = lru_cache(_REMEMBERED_NAMES)(self._merge)
        addresses = [Address(p.host, p.port, p.path) for p in entries if p.is_exact]
        self.configured = {str(address): self.at(address) for address in addresses}
        self.lookup = lru_cache(_REMEMBERED_NAMES)(self._lookup)
        """The agent that a segment of our URLs names. Raises `invalid_address`."""

    def at(self, address: Address, *, with_secrets: bool = True) -> Agent:
        by_host = self._by_host.get(Pattern.of(address.host).host, ())
        patterns = tuple(pattern for pattern in (*self._globs, *by_host) if pattern.covers(address))
        exact = next((pattern for pattern in patterns if pattern.names(address)), None) if with_secrets else None
        settings, limits, credentials = self._merged(patterns, exact)
        agent = Agent(
            name=str(address),
            address=address,
            settings=settings,
            limits=limits,
            policy=self._policy.granting(settings.url, settings.card_url, settings.endpoint),
            credentials=credentials,
            directory=self,
            configured=any(pattern.is_exact for pattern in patterns),
            refusal=self._refusal(address, bool(patterns)),
            signing_keys=self._keys.get(settings.signing_keys) if settings.signing_keys else None,
            tls=self._context(settings.tls),
            tls_elsewhere=self._context(_without_certificate(settings.tls)),
        )
        if (oauth2 := settings.oauth2) and not credentials.tokens:
            pool = agent.pool(oauth2.token_url, self._policy.granting(oauth2.token_url), trusted=True)
            credentials.tokens = TokenSource(oauth2, self.client, pool, limits)
        return agent

    def typed(self, target: str, *, private: bool, with_secrets: bool = True) -> Agent:
        """The agent at a domain or URL that a person gave. With `private`, its host may be at a private address."""
        try:
            url = Url.parse(target) if "://" in target else None
        except ValueError as error:
            raise _invalid_address(target, error) from error
        if url:
            address = Address(
                url.host, None if url.authority.endswith(("]", url.host)) else url.port, url.path.rstrip("/")
            )
        else:
            address = _address(target.strip())
        agent = self.at(address, with_secrets=with_secrets)
        if url:
            agent.settings = agent.settings.model_copy(update={"url": url, "card_url": None, "card_file": None})
        if private and url:
            agent.policy = agent.policy.granting(url)
        elif private and not agent.policy.grants_for(address.host, address.port):
            grant = Grant(Pattern.of(address.host), plain_http=is_loopback(address.host))
            agent.policy = replace(agent.policy, grants=(*agent.policy.grants, grant))
        return agent

    def _lookup(self, segment: str) -> Agent:
        address = _address(unquote(segment))
        return self.configured.get(str(address)) or self.at(address)

    def _merge(self, patterns: tuple[Pattern, ...], exact: Pattern | None) -> tuple[AgentSettings, Limits, Credentials]:
        fields: dict[str, Any] = {"use_card_origin": self.settings.use_card_origin}
        limits: dict[str, Any] = {}
        tls: dict[str, Any] = {}
        forwarded = self.settings.forward_headers
        for pattern in patterns:
            entry = self.settings.agents[pattern]
            given = entry.given()
            if pattern != exact:
                given = {name: value for name, value in given.items() if name not in _EXACT_ONLY}
                if entry.endpoint:
                    given["endpoint"] = entry.endpoint._replace(userinfo="")
            fields |= given
            limits |= entry.limits.given()
            tls |= (entry.tls if pattern == exact else _without_certificate(entry.tls)).given()
            forwarded += entry.forward_headers
        fields |= {"tls": Tls.model_construct(**tls), "forward_headers": forwarded}
        settings = AgentSettings.model_construct(**fields)
        return settings, self.settings.limits.model_copy(update=limits), Credentials(settings)

    def _refusal(self, address: Address, has_entry: bool) -> GatewayError | None:
        allow = self.settings.allow
        if any(pattern.covers(address) for pattern in self.settings.deny):
            return GatewayError(Reason.BLOCKED, f"{address} is on the deny list.", "Remove it from the setting deny.")
        if allow is None or has_entry or any(pattern.covers(address) for pattern in allow):
            return None
        hint = "Add it to the setting allow, or give it an entry under agents."
        return GatewayError(Reason.BLOCKED, f"{address} is not on the allow list.", hint)

    def _context(self, tls: Tls) -> ssl.SSLContext | None:
        if tls not in self._contexts:
            self._contexts[tls] = context_for(tls)
        return self._contexts[tls]


def _without_certificate(tls: Tls) -> Tls:
    return (
        Tls.model_construct(ca_file=tls.ca_file) if tls.ca_file else tls if not tls.cert_file else Tls.model_construct()
    )


def _address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise _invalid_address(text, error) from error


def _invalid_address(text: str, error: ValueError) -> GatewayError:
    hint = "Name an agent as example.com, example.com:8443, example.com%2Fsome%2Fpath, or by a configured name."
    return GatewayError(Reason.INVALID_ADDRESS, f"{quoted(shown(text))} names no agent: {error}.", hint)


def _signing_keys(path: Any) -> "KeySet":
    from gateway.discovery.signatures import SignatureError, load_keys  # it loads the cryptography package

    try:
        return load_keys(path.read_bytes())
    except (OSError, SignatureError) as error:
        raise ConfigError(f"signing_keys: {path}: {error}") from None
