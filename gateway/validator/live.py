"""Fetches, resolves and probes a card as the gateway does, but with no cache and no configured credentials."""

import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from gateway.discovery.agents import Agent, Directory
from gateway.discovery.fetch import Answer, CardFetch, FetchedCard
from gateway.discovery.steps import Steps
from gateway.net.errors import EgressError, Fault
from gateway.protocol.cards.reading import LEGACY_CARD_PATH, parse_object
from gateway.protocol.cards.security import CLIENT_CERTIFICATE, read_schemes
from gateway.protocol.dialects import VERSIONS
from gateway.protocol.errors import GatewayError, Stage
from gateway.protocol.schemas import Json
from gateway.protocol.text import printable
from gateway.upstream import failures
from gateway.upstream.resolution import Resolution, resolve
from gateway.upstream.route import Route
from gateway.validator.report import grade, no_card
from gateway.validator.shapes import resembles_a_card
from gateway.validator.subject import Outcome, Probed, Served, Subject

# Many servers send CORS headers only to a request that has an Origin.
_ORIGIN = "https://validator.example"
# The grade is about the card, so settings that override a card do not count.
_NO_OVERRIDES = {"endpoint": None, "dialect": None, "use_card_origin": False}

_DENIED = (401, 403)

Runner = Callable[[Callable[[], Json]], Awaitable[Json]]


def agent_for(directory: Directory, target: str, *, private: bool = False) -> Agent:
    """Return the agent for a domain, a URL or a configured name, without its secrets. Raises `invalid_address`."""
    agent = directory.typed(target, private=private, with_secrets=False)
    update: dict[str, Any] = dict(_NO_OVERRIDES)
    if "://" not in target and (named := directory.configured.get(agent.name)):
        urls = {"url": named.settings.url, "card_url": named.settings.card_url}
        # Both the userinfo and the query may hold a secret.
        update |= {name: url._replace(userinfo="", query="") for name, url in urls.items() if url}
        update["card_file"] = named.settings.card_file
        agent.policy = agent.policy.granting(*urls.values())
    agent.settings = agent.settings.model_copy(update=update)
    return agent


async def grade_live(agent: Agent, *, with_probe: bool, run: Runner) -> Json:
    """Return the report on a live agent. `run` executes the grading, which can be slow. Only an overload raises."""
    steps = Steps()
    route: Json | GatewayError
    probes: list[Probed] = []
    fetch, resolution = await _resolve(agent, steps)
    card, answers = fetch.card, fetch.answers
    answer = answers[-1] if answers else None
    if isinstance(resolution, Resolution):
        probes = await _probe_routes(resolution) if with_probe else []
        route, card = _route_taken(resolution, probes), resolution.card
    elif card:
        route = resolution
    elif answer := _best_object(answers, agent):
        # A JSON object that the gateway refuses as a card is still graded field by field.
        route, card = resolution, FetchedCard(answer.body or b"", str(answer.hops[-1]), answer.hops[-1])
    else:
        return no_card(resolution) | {"fetched": None, "probe": None, "steps": steps}
    served = _served(answer, answers) if answer else None
    report = await run(
        lambda: grade(Subject(parse_object(card.body, "", agent.limits), card.url, served, probes), route)
    )
    outcomes = [{"endpoint": each.interface.written, "outcome": each.outcome} for each in probes]
    return report | {"fetched": _fetched(answer) if answer else None, "probe": outcomes or None, "steps": steps}


async def _resolve(agent: Agent, steps: Steps, as_browser: bool = True) -> tuple[CardFetch, Resolution | GatewayError]:
    fetch = CardFetch(agent, steps, extra_headers=f"Origin: {_ORIGIN}\r\n".encode() * as_browser)
    try:
        return fetch, await resolve(fetch, with_probe=False)
    except GatewayError as miss:
        if miss.reason.stage is Stage.ADMISSION:
            raise
        if as_browser and not fetch.card and any(answer.response.status == 403 for answer in fetch.answers):
            return await _resolve(agent, steps, as_browser=False)  # some servers refuse a foreign Origin outright
        return fetch, miss.without_traceback()


def _best_object(answers: list[Answer], agent: Agent) -> Answer | None:
    ranks, refused = {}, False
    for index, answer in enumerate(answers):
        status, document = answer.response.status, None
        if 200 <= status < 300:
            with suppress(GatewayError):
                document = parse_object(answer.body or b"", "", agent.limits)
        if document is None:
            refused |= status in _DENIED or (200 <= status < 300 and "html" not in answer.response.media_type)
        else:
            ranks[index] = (resembles_a_card(document), len(document))
    best = max(ranks, key=ranks.__getitem__, default=None)
    # A server's catch-all answer for unknown paths must not hide a card that is broken or behind a login.
    return None if best is None or (refused and not ranks[best][0]) else answers[best]


def _served(answer: Answer, answers: list[Answer]) -> Served:
    response, first = answer.response, answers[0].response
    at_legacy_path = answer is not answers[0] and answer.hops[0].path.endswith(LEGACY_CARD_PATH)
    instead = f"answers {first.status}" if first.status >= 300 else "holds no valid card: validate that URL to see why"
    return Served(
        answer.hops,
        response.media_type,
        answer.seconds,
        readable_by_browsers=response.header(b"access-control-allow-origin") in ("*", _ORIGIN),
        at_current_path=instead if at_legacy_path else None,
    )


def _fetched(answer: Answer) -> Json:
    return {
        "url": str(answer.hops[-1]),
        "content_type": printable(answer.response.media_type, 100),
        "bytes": len(answer.body or b""),
        "ms": round(answer.seconds * 1000, 1),
    }


async def _probe_routes(resolution: Resolution) -> list[Probed]:
    """Probe the routes that calls would take: one, or one for each version."""
    probes = []
    for route in resolution.routes_in_use():
        interface, own = route.endpoint.interface, route.dialect.version
        try:
            await route.endpoint.check_address()
        except EgressError as error:
            probes.append(Probed(interface, "not_a2a", f"{error}."))
        except GatewayError as error:
            if error.reason.stage is Stage.ADMISSION:
                raise
            probes.append(Probed(interface, "blocked", f"may not be called: {error.detail} {error.hint}".strip()))
        else:
            versions = sorted(VERSIONS, key=lambda version: interface.certain and version != own)
            found = await resolution.probe(route, versions)
            probes.append(Probed(interface, *_outcome(route, found, resolution)))
    return probes


def _outcome(declared: Route, found: Route, resolution: Resolution) -> tuple[Outcome, str]:
    if found.findings.speaks_a2a:
        if declared.endpoint.interface.certain and found.dialect is not declared.dialect:
            return "other_version", f"is declared as {declared.dialect.name}, but speaks {found.dialect.name}."
        return "a2a", ""
    error, answers = (
        found.findings.replies[-1].error,
        printable("; ".join(reply.said for reply in found.findings.replies), 1200),
    )
    if isinstance(error, GatewayError) and error.reason.stage is Stage.ADMISSION:
        raise error.without_traceback()
    if any(reply.status in _DENIED for reply in found.findings.replies) or _wants_certificate(found, resolution):
        return "needs_credentials", ""
    if error and len(found.findings.replies) == 1:
        return "not_a2a", printable(error.message if isinstance(error, GatewayError) else f"{error}.", 600)
    if any(reply.speaks_a2a is None and not reply.error for reply in found.findings.replies):
        return "open", f"gave no clear answer when asked for a task that cannot exist ({answers})."
    return "not_a2a", f"did not answer in A2A when asked for a task that cannot exist ({answers})."


def _wants_certificate(route: Route, resolution: Resolution) -> bool:
    """Mutual TLS has no 401. The server ends the handshake or, with TLS 1.3, disconnects just after it."""
    error = route.findings.replies[-1].error
    if not isinstance(error, EgressError) or route.endpoint.interface.url.scheme != "https":
        return False
    hung_up = error.fault is Fault.CLOSED or (error.fault is Fault.CONNECT and error.__cause__ is None)
    if not hung_up and (error.fault is not Fault.TLS or isinstance(error.__cause__, ssl.SSLCertVerificationError)):
        return False
    return any(scheme.carrier == CLIENT_CERTIFICATE for scheme in read_schemes(resolution.document()).values())


def _route_taken(resolution: Resolution, probes: list[Probed]) -> Json:
    route = resolution.routes_in_use()[0]
    interface = route.endpoint.interface
    if route.findings.speaks_a2a is False:
        return {
            "reason": "endpoint_not_a2a",
            "message": failures.not_a2a(route.endpoint, "fails the probe in both versions").detail,
        }
    for probe in (each for each in probes if each.interface == interface):
        if probe.outcome == "blocked":
            return {"reason": "blocked", "message": probe.sentence()}
        if probe.outcome == "not_a2a" and probe.is_grpc:  # no rule reports it
            return {"reason": "endpoint_not_a2a", "message": probe.sentence()}
    return {"endpoint": interface.written, "dialect": route.dialect.name, "certain": interface.certain}
