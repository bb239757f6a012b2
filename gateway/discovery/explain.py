"""A resolution or a miss, as `resolve --json` and /agents/{agent}/resolution show it."""

from gateway.discovery.resolution import Resolution
from gateway.discovery.routes import Route
from gateway.discovery.steps import Steps
from gateway.net.errors import EgressError
from gateway.protocol.errors import GatewayError
from gateway.protocol.schemas import Json


def describe_miss(error: GatewayError, steps: Steps) -> Json:
    return {"reason": error.reason.value, "message": error.detail, "hint": error.hint, "steps": steps}


def describe_route(resolution: Resolution, warn: bool = True) -> Json:
    route = first_route(resolution)
    steps = Steps(resolution.steps)
    described: Json = {"endpoint": route.interface.written, "dialect": route.dialect.name}
    if route.interface.tenant:
        described["tenant"] = route.interface.tenant
    if warn and not route.trusted:
        refusal = route.withheld("any credential")
        steps.add("warning", route.interface.written, f"Calls with credentials will be refused. {refusal.hint}")
    return described | {"steps": steps}


def first_route(resolution: Resolution) -> Route:
    """The first, in the card's order, of the routes that calls take."""
    return next(route for route in resolution.routes if route in resolution.by_version.values())


async def describe_live(resolution: Resolution) -> Json:
    """Also says what a call would meet before its first byte: an endpoint that is blocked, or not A2A."""
    route, described = first_route(resolution), describe_route(resolution)
    try:
        await route.agent.directory.client.dialer.allowed(route.pool.origin)
        if route.speaks_a2a is False:
            raise route.not_a2a("fails the probe in both versions")
    except EgressError as error:
        described["steps"].add("warning", route.interface.written, f"The endpoint {error}.{route.origin_hint}")
    except GatewayError as error:
        return describe_miss(route.with_origin_hint(error), described["steps"])
    return described
