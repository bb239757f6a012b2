"""An agent as the settings describe it, before anything is fetched."""

import hashlib
import shlex
import ssl
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from gateway.config.errors import ConfigError
from gateway.config.patterns import Grant, Pattern
from gateway.config.settings import AgentSettings, Limits, Settings
from gateway.discovery.entries import Entries, Match
from gateway.net.client import Client
from gateway.net.client_certificate import RENEW_HINT, date_problem
from gateway.net.credentials import Credentials, TokenSource
from gateway.net.dialer import Origin
from gateway.net.policy import Policy
from gateway.net.proxies import Proxies
from gateway.net.tls import context_for
from gateway.protocol.addresses import Address
from gateway.protocol.cards.reading import CARD_PATHS
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.text import quoted
from gateway.protocol.urls import Url, bracketed, ip_of, is_loopback, is_within, shown

if TYPE_CHECKING:
    from joserfc.jwk import KeySet

    from gateway.telemetry.logs import Log

_REMEMBERED_NAMES = 16384
_TlsFiles = tuple[Path | None, ...]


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
    """True if an entry names this agent or its host exactly, and not by a glob."""
    refusal: GatewayError | None
    signing_keys: "KeySet | None"
    tls: ssl.SSLContext | None
    tls_elsewhere: ssl.SSLContext | None
    """The TLS context for untrusted hosts. It is `tls` without the client certificate."""

    @property
    def host(self) -> str:
        """The host that was addressed."""
        located = self.settings.card_url or self.settings.url
        return located.host if located else self.address.host

    def trusts(self, url: Url) -> bool:
        """Whether this agent's credentials may be sent to `url`."""
        settings = self.settings
        return (
            is_within(url.host, self.host)
            # An agent's domain is trusted even if its card is hosted elsewhere. A name such as "app" is not a domain.
            or ("." in self.address.host and is_within(url.host, self.address.host))
            or any(own and url.origin == own.origin for own in (settings.endpoint, settings.url))
            or any(pattern.covers(Address(url.host, url.port, url.path)) for pattern in settings.trusted_hosts)
        )

    def origin(self, url: Url, policy: Policy, trusted: bool) -> Origin:
        proxy = self.directory.proxies.for_url(url, self.settings.proxy)
        tls = self.tls if trusted else self.tls_elsewhere
        return Origin(url, policy, tls, proxy, self.limits.connect_timeout_seconds)

    def trust_flag(self, url: Url) -> str:
        return "--trust " + shlex.quote(f"{self.name}={url.host}")


class Directory:
    """Gives each address its settings. Raises ConfigError when a file that they name cannot be used."""

    def __init__(
        self, settings: Settings, client: Client, log: "Log | None" = None, previous: "Directory | None" = None
    ) -> None:
        """On a reload, `previous` hands over the TLS contexts and tokens that are still valid. It is not changed."""
        self.settings, self.client, self._log = settings, client, log
        self.proxies = Proxies(settings.proxy)
        self.policy = Policy(settings.internal, tuple(pattern for pattern in settings.deny if not pattern.path))
        self._entries = Entries(settings)
        self._keys = cache(_signing_keys)
        self._contexts: dict[_TlsFiles, tuple[bytes, ssl.SSLContext | None]] = {}
        self._previous_contexts = previous._contexts if previous else {}
        self._cached_settings = lru_cache(_REMEMBERED_NAMES)(self._settings_for)
        for entry in settings.agents.values():  # a bad file must fail now, and not during a call
            self._context(entry.tls.ca_file)
            self._keys(entry.signing_keys)
        addresses = (Address(p.host, p.port, p.path) for p in settings.agents if p.is_exact)
        self.configured = {str(address): self.at(address) for address in addresses}
        self._previous_contexts = {}
        for name, agent in self.configured.items():
            if previous and name in previous.configured:
                _inherit_token(agent, previous.configured[name])
        if log:
            for name, message in self.certificate_problems().items():
                log.failure("certificate out of date", (name, message), agent=name, message=message)
        self.lookup = lru_cache(_REMEMBERED_NAMES)(self._lookup)
        """The agent that a segment of our URLs names. Raises `invalid_address`."""

    def at(self, address: Address, *, with_secrets: bool = True) -> Agent:
        match = self._entries.match(address, with_secrets)
        settings, limits, credentials = self._cached_settings(match)
        tls, anonymous = settings.tls, self._context(settings.tls.ca_file)
        agent = Agent(
            name=str(address),
            address=address,
            settings=settings,
            limits=limits,
            policy=self.policy.granting(settings.url, settings.card_url, settings.endpoint),
            credentials=credentials,
            directory=self,
            configured=any(pattern.is_exact for pattern in match.patterns),
            refusal=self._entries.refusal(address, match),
            signing_keys=self._keys(settings.signing_keys),
            tls=self._context(tls.ca_file, tls.cert_file, tls.key_file) if tls.cert_file else anonymous,
            tls_elsewhere=anonymous,
        )
        if (oauth2 := settings.oauth2) and not credentials.tokens:
            pool = self.client.pool(
                agent.origin(oauth2.token_url, self.policy.granting(oauth2.token_url), trusted=True)
            )
            credentials.tokens = TokenSource(
                oauth2, self.client, pool, limits, partial(self._log_token_kept, agent.name)
            )
        return agent

    def named(self, name: str) -> Agent:
        """The agent whose `name` this is."""
        return self.lookup(quote(name, safe=""))

    def typed(self, target: str, *, private: bool, with_secrets: bool = True) -> Agent:
        """The agent at a domain or URL that a user typed. With `private`, its host may be at a private address."""
        if "://" in target:
            return self._at_url(target, private, with_secrets)
        agent = self.at(_address(unquote(target.strip())), with_secrets=with_secrets)
        if private:
            grant = Grant(Pattern.of(agent.address.host), is_loopback(agent.address.host), configured=True)
            agent.policy = replace(agent.policy, grants=(*agent.policy.grants, grant))
        return agent

    def certificate_problems(self) -> dict[str, str]:
        """A message for each agent whose client certificate is out of date. The agent may still accept it."""
        problems = {name: date_problem(agent.tls) for name, agent in self.configured.items()}
        return {
            name: f"agents.{name}.tls.cert_file: {problem}. {RENEW_HINT}"
            for name, problem in problems.items()
            if problem
        }

    def _at_url(self, target: str, private: bool, with_secrets: bool) -> Agent:
        try:
            url = Url.parse(target)
        except ValueError as error:
            raise _invalid_address(target, error) from error
        path = next((url.path.removesuffix(end) for end in CARD_PATHS if url.path.endswith(end)), url.path)
        address = Address(url.host, None if url.authority == bracketed(url.host) else url.port, path.rstrip("/"))
        agent = self.at(address, with_secrets=with_secrets)
        if not agent.trusts(url):  # the host merely shares its name with an agent that is found elsewhere
            agent = self.at(address, with_secrets=False)
        agent.settings = agent.settings.model_copy(update={"url": url, "card_url": None, "card_file": None})
        if private:
            agent.policy = agent.policy.granting(url)
        return agent

    def _lookup(self, segment: str) -> Agent:
        address = _address(unquote(segment))
        return self.configured.get(str(address)) or self.at(address)

    def _context(self, *files: Path | None) -> ssl.SSLContext | None:
        """Connections are pooled by context, so a reload keeps the context of files whose contents are the same."""
        if files not in self._contexts:
            digest, previous = _digest(files), self._previous_contexts.get(files)
            unchanged = previous if previous and digest and previous[0] == digest else None
            self._contexts[files] = unchanged or (digest, context_for(*files))
        return self._contexts[files][1]

    def _log_token_kept(self, name: str, error: GatewayError) -> None:
        if self._log:
            fields = {"agent": name, "reason": error.reason.value, "message": error.public_message}
            self._log.failure("token kept", (name, "renewal"), **fields)

    def _settings_for(self, match: Match) -> tuple[AgentSettings, Limits, Credentials]:
        """The settings, limits and credentials that are shared by all addresses with the same entries."""
        settings, limits = self._entries.merged(match)
        return settings, limits, Credentials(settings)


def rules_differ(old: Policy, new: Policy, host: str) -> bool:
    """Whether a rule that could apply to the host was added or removed. A CIDR could apply to any name."""
    is_plain_ipv4 = isinstance(ip_of(host), IPv4Address)  # An IPv6 address can stand for an IPv4 one.
    changed = {*old.deny} ^ {*new.deny} | {grant.pattern for grant in {*old.grants} ^ {*new.grants}}
    return any(pattern.covers_host(host) or (pattern.network and not is_plain_ipv4) for pattern in changed)


def _inherit_token(agent: Agent, previous: Agent) -> None:
    oauth2, tokens, old_tokens = agent.settings.oauth2, agent.credentials.tokens, previous.credentials.tokens
    # A token can be bound to the client certificate (RFC 8705).
    if not (oauth2 and tokens and old_tokens) or (oauth2, agent.tls) != (previous.settings.oauth2, previous.tls):
        return
    # The token URL has a grant of its own, so only `deny` can refuse it.
    if not rules_differ(Policy(deny=previous.policy.deny), Policy(deny=agent.policy.deny), oauth2.token_url.host):
        tokens.inherit(old_tokens)


def _digest(files: _TlsFiles) -> bytes:
    """The digest is empty if a file cannot be read."""
    try:
        return b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files if file)
    except OSError:
        return b""


def _address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise _invalid_address(text, error) from error


def _invalid_address(text: str, error: ValueError) -> GatewayError:
    hint = "Name an agent as example.com, example.com:8443, example.com%2Fsome%2Fpath, or by a configured name."
    return GatewayError(Reason.INVALID_ADDRESS, f"{quoted(shown(text))} names no agent: {error}.", hint)


def _signing_keys(path: Path | None) -> "KeySet | None":
    if path is None:
        return None
    from gateway.discovery.signatures import SignatureError, load_keys  # it loads the cryptography package

    try:
        return load_keys(path.read_bytes())
    except (OSError, SignatureError) as error:
        raise ConfigError(f"signing_keys: {path}: {error}") from None
