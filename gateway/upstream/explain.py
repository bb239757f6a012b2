"""A resolution or a miss, as `resolve --json` and /agents/{agent}/resolution show it."""

from gateway.discovery.steps import Steps
from gateway.net.errors import EgressError
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.schemas import Json
from gateway.upstream import failures
from gateway.upstream.resolution import Resolution


def describe_miss(error: GatewayError, steps: Steps) -> Json:
    return {"reason": error.reason.value, "message": error.detail, "hint": error.hint, "steps": steps}


def describe_route(resolution: Resolution, warn: bool = True) -> Json:
    endpoint, steps = resolution.routes_in_use()[0].endpoint, Steps(resolution.steps)
    interface = endpoint.interface
    described: Json = {"endpoint": interface.written, "dialect": interface.dialect.name}
    if interface.tenant:
        described["tenant"] = interface.tenant
    if warn and not endpoint.trusted:
        refusal = failures.withheld(endpoint, "any credential")
        steps.add("warning", interface.written, f"Calls with credentials will be refused. {refusal.hint}")
    return described | {"steps": steps}


async def describe_live(resolution: Resolution) -> Json:
    """Also say what a call would meet before its first byte: an endpoint that is blocked, or that is not A2A."""
    route, described = resolution.routes_in_use()[0], describe_route(resolution)
    endpoint, steps = route.endpoint, described["steps"]
    try:
        await endpoint.check_address()
        if route.findings.speaks_a2a is False:
            raise failures.not_a2a(endpoint, "fails the probe in both versions")
    except EgressError as error:
        steps.add("warning", endpoint.interface.written, f"The endpoint {error}.{failures.origin_hint(endpoint)}")
    except GatewayError as error:
        return describe_miss(failures.blocked(endpoint, error) if error.reason is Reason.BLOCKED else error, steps)
    return described
