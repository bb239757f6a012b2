"""Listing tasks, which is refused where the list could hold the tasks of other callers."""

from collections.abc import Callable

from gateway.discovery.agents import Agent
from gateway.discovery.routes import Route
from gateway.protocol.addresses import Address
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.urls import Url, identity


def require_private_list(route: Route, callers_of: Callable[[Address], frozenset[str]]) -> None:
    """Raises `forbidden` unless the agent can tell the callers apart, or only one of them reaches it.

    A credential that the card does not ask for proves nothing, since the agent need not look at it.
    """
    agent = route.agent
    if agent.settings.shared_tasks or (route.source.requires_credentials and not route.injected_credentials):
        return
    callers = frozenset().union(*map(callers_of, _addresses_with_same_identity(route)))
    if len(callers) > 1 or agent.directory.settings.allow_anonymous:
        why = (
            "the gateway's credential stands for all of them"
            if route.injected_credentials
            else "its card asks for no credential"
        )
        detail = f"{agent.name} cannot tell callers apart, since {why}. Its list would hold the tasks of others."
        raise GatewayError(Reason.FORBIDDEN, detail, "If they may see each other's, set shared_tasks: true for it.")


def _addresses_with_same_identity(route: Route) -> set[Address]:
    """The addresses by which callers reach this agent, and look the same to it. It may have several names."""
    agent, anonymous = route.agent, not route.injected_credentials
    places = _places(agent) | {_place(route.interface.url)}
    addresses = {agent.address, *places} if anonymous else {agent.address}
    for other in agent.directory.configured.values():
        if _places(other) & places and (anonymous or _credentials(other) == _credentials(agent)):
            addresses.add(other.address)
    return addresses


def _places(agent: Agent) -> set[Address]:
    settings = agent.settings
    places = {_place(url) for url in (settings.url, settings.card_url, settings.endpoint) if url}
    return places if settings.is_located else places | {agent.address._replace(host=identity(agent.address.host))}


def _place(url: Url) -> Address:
    return Address(identity(url.host), None if url.port in (80, 443) else url.port, url.path.rstrip("/"))


def _credentials(agent: Agent) -> object:
    settings = agent.settings
    return settings.headers, settings.oauth2, settings.tls.cert_file, settings.endpoint
