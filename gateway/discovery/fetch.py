"""Fetches an agent's card. It tries both well-known paths, follows redirects and revalidates a cached card."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from pathlib import Path
from urllib.parse import urljoin

from gateway.discovery.agents import Agent
from gateway.discovery.freshness import DEFAULT_SECONDS, lifetime_seconds
from gateway.discovery.steps import Steps
from gateway.net.basic import basic_line
from gateway.net.client import USER_AGENT
from gateway.net.errors import EgressError, Fault
from gateway.net.policy import Policy, Zone, internal_flag
from gateway.net.response import Response
from gateway.protocol.cards.reading import CARD_PATHS, card_is_html, card_too_large, parse_card
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.urls import Url
from gateway.runtime.budget import FailFastLease, Lease

MAX_REDIRECTS = 3
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_HEADERS = USER_AGENT + b"Accept: application/json\r\n"
_VALIDATORS = {b"etag": b"If-None-Match", b"last-modified": b"If-Modified-Since"}
_REASONS = {
    Fault.DNS: Reason.DNS_FAILED,
    Fault.CONNECT: Reason.CONNECT_FAILED,
    Fault.TLS: Reason.TLS_FAILED,
    Fault.TIMEOUT: Reason.CARD_TIMEOUT,
}
_TRY_NEXT_URL = frozenset({Reason.CARD_INVALID, Reason.CARD_DENIED, Reason.CARD_NOT_FOUND})


class _Relevance(IntEnum):
    """How much a failure at one URL says about the card. When all URLs fail, the most relevant failure is reported."""

    NOT_FOUND = auto()
    WEB_PAGE = auto()
    UNAVAILABLE = auto()
    DENIED = auto()
    NOT_A_CARD = auto()
    DECISIVE = auto()


_RELEVANCE = {
    Reason.CARD_NOT_FOUND: _Relevance.NOT_FOUND,
    **dict.fromkeys((Reason.CARD_UNAVAILABLE, *_REASONS.values()), _Relevance.UNAVAILABLE),
    Reason.CARD_DENIED: _Relevance.DENIED,
    Reason.CARD_INVALID: _Relevance.NOT_A_CARD,
}


@dataclass(frozen=True, slots=True)
class FetchedCard:
    body: bytes
    where: str
    url: Url | None
    """Where the card was found, after redirects. For a card from a file, it is the agent's `url` setting."""
    zone: Zone = Zone.PRIVATE
    lifetime_seconds: int = DEFAULT_SECONDS
    cache_headers: dict[bytes, bytes] = field(default_factory=dict)
    hops: tuple[Url, ...] = ()
    """The URL at which the card was asked for, and those to which that redirected."""

    def same_as(self, other: "FetchedCard") -> bool:
        return (self.body, self.url, self.zone) == (other.body, other.url, other.zone)

    @property
    def conditional_headers(self) -> bytes:
        """The header lines of a request that revalidates this card."""
        held = self.cache_headers
        return b"".join(b"%b: %b\r\n" % (ask, held[name]) for name, ask in _VALIDATORS.items() if name in held)


@dataclass(frozen=True, slots=True)
class Answer:
    """The final response to one GET. `hops` lists the requested URL and each redirect's target."""

    hops: list[Url]
    response: Response
    body: bytes | None
    """The body, or None if it was too large."""
    seconds: float


class CardFetch:
    """One search for an agent's card. `answers` collects the response from each URL that was tried."""

    def __init__(
        self, agent: Agent, steps: Steps, previous: FetchedCard | None = None, extra_headers: bytes = b""
    ) -> None:
        self.agent, self.steps, self._previous, self._extra_headers = agent, steps, previous, extra_headers
        self._url: Url | None = None
        self.answers: list[Answer] = []
        self.card: FetchedCard | None = None
        self.seconds = 0.0

    async def run(self) -> FetchedCard:
        """Raises the miss."""
        started = time.perf_counter()
        try:
            self.card = await self._fetch()
            return self.card
        finally:
            self.seconds = time.perf_counter() - started

    async def _fetch(self) -> FetchedCard:
        agent, timeout = self.agent, self.agent.limits.card_timeout_seconds
        if agent.refusal:
            raise agent.refusal.without_traceback()
        if agent.settings.card_file:
            return self._read(agent.settings.card_file)
        try:
            async with asyncio.timeout(timeout):
                with FailFastLease(agent.directory.client.budget) as lease:
                    return await self._search(await card_urls(agent), lease)
        except TimeoutError:
            where = str(self._url or agent.name)
            self.steps.add("fetch", where, f"no card after {timeout:g} s")
            hint = "Make the card's host answer sooner, or raise limits.card_timeout_seconds."
            detail = f"{where} gave no card in {timeout:g} s."
            raise GatewayError(Reason.CARD_TIMEOUT, detail, hint, url=where, transient=True) from None

    def _read(self, file: Path) -> FetchedCard:
        limits = self.agent.limits
        try:
            with file.open("rb") as opened:
                body = opened.read(limits.max_card_bytes + 1)
        except OSError as error:
            detail = f"{file} cannot be read: {error.strerror}."
            raise GatewayError(Reason.CARD_NOT_FOUND, detail, "Check card_file for this agent.") from error
        self.steps.add("read", file, f"{len(body)} bytes")
        if len(body) > limits.max_card_bytes:
            raise card_too_large(str(file), limits.max_card_bytes)
        parse_card(body, str(file), limits)
        return FetchedCard(body, str(file), self.agent.settings.url)

    async def _search(self, urls: Sequence[Url], lease: Lease) -> FetchedCard:
        misses: list[tuple[_Relevance, GatewayError]] = []
        for url in urls:
            answer = None
            try:
                answer = await self._follow(url, lease)
                self.answers.append(answer)
                return self._card_in(answer)
            except GatewayError as miss:
                misses.append((self._relevance(miss, answer), miss.without_traceback()))
                # A configured URL may be the card itself, so it is tried even if the paths below it are unavailable.
                may_be_the_card = miss.reason is Reason.CARD_UNAVAILABLE and len(urls) > len(CARD_PATHS)
                if miss.reason not in _TRY_NEXT_URL and not may_be_the_card:
                    break
        most_relevant = max(misses, key=lambda ranked: ranked[0])[1]
        raise _merged(most_relevant, [miss for _, miss in misses])

    def _relevance(self, miss: GatewayError, answer: Answer | None) -> _Relevance:
        if self._previous and miss.transient:
            return _Relevance.DECISIVE  # the cached card may still be at this URL, whatever the others answer
        if answer and miss.reason is Reason.CARD_INVALID and "html" in answer.response.media_type:
            return _Relevance.WEB_PAGE
        return _RELEVANCE.get(miss.reason, _Relevance.DECISIVE)

    async def _follow(self, url: Url, lease: Lease) -> Answer:
        agent, hops, started = self.agent, [url], time.perf_counter()
        policy, tokens = agent.policy, agent.credentials.tokens
        while True:
            self._url = url
            headers = await self._headers(url)
            response, body = await self._get(url, policy, headers, lease)
            if response.status == 401 and tokens and agent.trusts(url):
                # The token may have been revoked, so the request is retried once with a new one.
                tokens.reject(headers)
                response, body = await self._get(url, policy, await self._headers(url), lease)
            if response.status not in _REDIRECTS:
                return Answer(hops, response, body, time.perf_counter() - started)
            url, policy = _redirected(hops, response.header(b"location")), policy.after(response.zone)
            hops.append(url)

    async def _get(self, url: Url, policy: Policy, headers: bytes, lease: Lease) -> tuple[Response, bytes | None]:
        agent, started = self.agent, time.perf_counter()
        response, body = Response(lease, agent.limits.max_card_bytes), None
        pool = agent.directory.client.pool(agent.origin(url, policy, agent.trusts(url)))
        timeout = 2 * agent.limits.card_timeout_seconds  # the deadline of the whole search expires before this one
        try:
            body = (await pool.request("GET", url.target, headers, b"", response, timeout, repeatable=True)).take()
        except EgressError as error:
            if error.fault is not Fault.TOO_LARGE:
                self.steps.add("fetch", url, str(error), started)
                raise unreachable(url, error) from error
        except GatewayError as error:
            self.steps.add("fetch", url, error.reason, started)
            raise
        self.steps.add("fetch", url, f"{response.status} {response.media_type}".strip(), started)
        return response, body

    async def _headers(self, url: Url) -> bytes:
        credentials, headers = self.agent.credentials, _HEADERS + self._extra_headers
        if self._previous and self._previous.url == url:
            headers += self._previous.conditional_headers
        if self.agent.trusts(url):
            headers += credentials.card_lines + (await credentials.tokens.line() if credentials.tokens else b"")
        if url.userinfo and b"\nauthorization:" not in headers.lower():
            headers += basic_line(url.userinfo)
        return headers

    def _card_in(self, answer: Answer) -> FetchedCard:
        response, url, limits, previous = answer.response, answer.hops[-1], self.agent.limits, self._previous
        # A 304 replaces the headers that it holds, and leaves the rest (RFC 9111, 3.2).
        held = {name: response.headers[name] for name in _VALIDATORS if name in response.headers}
        if directives := [value for name, value in response.fields if name == b"cache-control"]:
            held[b"cache-control"] = b",".join(directives)
        if response.status == 304 and previous and previous.url == url:
            body, held = previous.body, previous.cache_headers | held
        elif not 200 <= response.status < 300:
            raise self._status_error(url, response.status)
        elif answer.body is None:
            # A web page is reported as such at any size, so that the next URL is tried.
            is_html = "html" in response.media_type
            raise card_is_html(str(url)) if is_html else card_too_large(str(url), limits.max_card_bytes)
        else:
            body = answer.body
            parse_card(body, str(url), limits)
        lifetime = lifetime_seconds(held.get(b"cache-control", b"").decode("latin-1"), response.header(b"age"))
        return FetchedCard(body, str(url), url, response.zone, lifetime, held, tuple(answer.hops))

    def _status_error(self, url: Url, status: int) -> GatewayError:
        agent = self.agent
        if status in (401, 403):
            reason, hint = Reason.CARD_DENIED, "Make the card public, or set headers or card_headers for this agent."
            if agent.settings.secrets and not agent.trusts(url):
                hint = (
                    f"The agent's credentials were not sent to that host. To send them, pass {agent.trust_flag(url)}."
                )
            hint += " If only a caller's own login can read the card, save a copy and set card_file for this agent."
        elif status in (404, 405, 410):
            reason = Reason.CARD_NOT_FOUND
            hint = (
                "Publish the card there. Name an agent under a path as host%2Fpath; "
                "for a card that lies elsewhere, set card_url for this agent."
            )
        else:
            reason, hint = Reason.CARD_UNAVAILABLE, "Look at the logs of the card's host."
        transient = status == 429 or status >= 500
        return GatewayError(reason, f"{url} answered {status}.", hint, url=str(url), transient=transient)


async def base_url(agent: Agent) -> Url:
    """Return the URL below which the agent's card is looked for."""
    if agent.settings.url:
        return agent.settings.url
    address, dialer = agent.address, agent.directory.client.dialer
    timeout = agent.limits.connect_timeout_seconds
    return address.url(await dialer.scheme_for(address.host, address.port, agent.policy, timeout))


async def card_urls(agent: Agent) -> list[Url]:
    if agent.settings.card_url:
        return [agent.settings.card_url]
    base = await base_url(agent)
    if base.path.endswith(".json"):
        return [base]
    # A configured URL may be the card itself. A caller's address is never tried so, or callers could fetch any path.
    itself = [base] if agent.settings.url and base.path.strip("/") else []
    return [*map(base.under, CARD_PATHS), *itself]


def unreachable(url: Url, error: EgressError) -> GatewayError:
    reason = Reason.TLS_FAILED if error.blames_certificate else _REASONS.get(error.fault, Reason.CARD_UNAVAILABLE)
    hint = error.hint or "Look at the logs of that host."
    # With TLS 1.3, a server refuses a client after the handshake, which looks like any other disconnect.
    if not error.hint and url.scheme == "https":
        hint += " If it wants a client certificate, set tls.cert_file for this agent."
    elif not error.hint:
        hint += f" If it serves HTTPS, pass {internal_flag(url.host, https=True)}."
    return GatewayError(reason, f"{url} {error}.", hint, url=str(url), transient=True)


def _merged(main: GatewayError, misses: list[GatewayError]) -> GatewayError:
    """Return `main` with the details of all misses, and with the position of the first syntax error among them."""
    ordered = [main, *misses]
    return GatewayError(
        main.reason,
        " ".join(dict.fromkeys(miss.detail for miss in ordered)),
        main.hint,
        url=main.url,
        retry_after=main.retry_after,
        transient=main.transient,
        kind=main.kind,
        position=next((miss.position for miss in ordered if miss.position), None),
        problem=main.problem,
    )


def _redirected(hops: list[Url], location: str) -> Url:
    source = hops[-1]

    def refused(reason: Reason, problem: str) -> GatewayError:
        hint = "Serve the card without that redirect, or set card_url for this agent."
        return GatewayError(reason, f"{source} {problem}.", hint, url=str(source))

    if len(hops) > MAX_REDIRECTS:
        raise refused(Reason.CARD_UNAVAILABLE, f"redirects once more after {MAX_REDIRECTS} redirects")
    try:
        url = Url.parse(urljoin(source.origin + source.target, location) if location else "")
    except ValueError:
        raise refused(Reason.CARD_UNAVAILABLE, "redirects to something that is no http URL") from None
    if source.scheme == "https" and url.scheme == "http":
        raise refused(Reason.BLOCKED, f"redirects to {url}, and https is never left for plain http")
    return url._replace(userinfo=source.userinfo if url.origin == source.origin else "")
