"""Refuses to list tasks where the list could hold the tasks of other callers."""

from contextlib import aclosing

from gateway.core.gateway import Setup
from gateway.discovery.agents import Agent
from gateway.discovery.endpoints import QUERY_CREDENTIAL, Endpoint
from gateway.protocol.addresses import Address
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.cards.security import CLIENT_CERTIFICATE
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.urls import Url, identity
from gateway.upstream.base import CallContext, Result, Stream, Upstream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request
from gateway.upstream.resolution import Resolution
from gateway.upstream.route import Route

_CREDENTIALS = frozenset({"authorization", CLIENT_CERTIFICATE, QUERY_CREDENTIAL})


def may_list_tasks(method: str) -> bool:
    """Several SDKs of 0.3 add a method to list tasks, such as `tasks/list`, which the gateway passes on as unknown."""
    name = method.lower()
    return "task" in name and ("list" in name or "search" in name)


class PrivateListing(Workaround):
    def __init__(self, inner: Upstream, route: Route, caller: Dialect, setup: Setup) -> None:
        super().__init__(inner, route, caller)
        self._setup = setup

    async def unary(self, request: Request, context: CallContext) -> Result:
        # A call that would have to be translated to 0.3 is refused anyway.
        if self.verbatim or not self.endpoint.dialect.is_03:
            await self._check()
        return await self.inner.unary(request, context)

    async def stream(self, request: Request, context: CallContext) -> Stream:
        if request.dialect is self.endpoint.dialect:
            await self._check()
        async with aclosing(self.inner.stream(request, context)) as stream:
            async for events in stream:
                yield events

    async def _check(self) -> None:
        endpoint, agent = self.endpoint, self.endpoint.agent
        if not (agent.settings.shared_tasks or _tells_callers_apart(endpoint)) and await self._is_shared():
            why = "its card asks for no credential"
            if _injects_identity(endpoint):
                why = "the gateway's credential stands for all of them"
            detail = f"{agent.name} cannot tell callers apart, since {why}. Its list would hold the tasks of others."
            raise GatewayError(Reason.FORBIDDEN, detail, "If they may see each other's, set shared_tasks: true for it.")

    async def _is_shared(self) -> bool:
        """Whether several callers reach this agent and look the same to it. It may have several names."""
        endpoint, setup, callers = self.endpoint, self._setup, self._setup.admission.callers
        if setup.settings.allow_anonymous or not callers.keys_in_use:
            return setup.settings.allow_anonymous
        reaching = set(callers.reaching(endpoint.agent.address))
        if not _has_own_identity(endpoint):
            reaching.update(*(callers.reaching(_address(url)) for url in _urls(endpoint.agent, endpoint.interface.url)))
        for other in setup.directory.configured.values():
            if len(reaching) <= 1 and not callers.reaching(other.address) <= reaching and await self._is_alias(other):
                reaching |= callers.reaching(other.address)
        return len(reaching) > 1

    async def _is_alias(self, other: Agent) -> bool:
        endpoint, resolver = self.endpoint, self._setup.resolver
        if _has_own_identity(endpoint) and _identity(other, endpoint) != _identity(endpoint.agent, endpoint):
            return False
        hosts = {identity(url.host) for url in _urls(endpoint.agent, endpoint.interface.url, endpoint.card.url)}
        nearby = not hosts.isdisjoint([identity(other.host), *(identity(url.host) for url in _urls(other))])
        try:
            resolution = (
                await resolver.resolve(other) if nearby or other.settings.card_file else resolver.peek(other.name)
            )
        except GatewayError:
            return nearby  # it cannot be ruled out
        ours = {_address(url) for url in _endpoint_urls(resolver.peek(endpoint.agent.name)) | {endpoint.interface.url}}
        return not ours.isdisjoint(map(_address, _endpoint_urls(resolution)))


def _tells_callers_apart(endpoint: Endpoint) -> bool:
    """A credential that the card does not require proves nothing, since the agent need not look at it."""
    required = endpoint.card.required_credentials
    # A client certificate ends at the gateway, so it says nothing about the caller.
    return (
        bool(required) and all(names - {CLIENT_CERTIFICATE} for names in required) and not _injects_identity(endpoint)
    )


def _injects_identity(endpoint: Endpoint) -> bool:
    return not endpoint.injected_credentials.isdisjoint(_CREDENTIALS | endpoint.card.credential_headers)


def _has_own_identity(endpoint: Endpoint) -> bool:
    """Whether the agent checks the credential that this entry supplies, so that another entry can be another user."""
    required = endpoint.card.required_credentials
    return bool(required) and all(names & endpoint.injected_credentials for names in required)


def _identity(agent: Agent, endpoint: Endpoint) -> dict[str, object]:
    """The values that an entry supplies for the credentials that the endpoint's card requires."""
    settings, oauth2, url = agent.settings, agent.settings.oauth2, agent.settings.endpoint
    injected: dict[str, object] = {
        "authorization": (oauth2.token_url, oauth2.client_id) if oauth2 else url and url.userinfo,
        CLIENT_CERTIFICATE: settings.tls.cert_file,
        QUERY_CREDENTIAL: url and url.query,
        **{name.lower(): value for name, value in settings.headers.items()},
    }
    return {name: injected.get(name) or None for names in endpoint.card.required_credentials for name in names}


def _urls(agent: Agent, *more: Url | None) -> list[Url]:
    settings = agent.settings
    return [url for url in (settings.url, settings.card_url, settings.endpoint, *more) if url]


def _endpoint_urls(resolution: Resolution | None) -> set[Url]:
    return {route.endpoint.interface.url for route in resolution.routes} if resolution else set()


def _address(url: Url) -> Address:
    return Address(identity(url.host), None if url.port in (80, 443) else url.port, url.path.rstrip("/"))
