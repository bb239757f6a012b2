"""Learns what an endpoint speaks by asking for a task that cannot exist. No message is sent and no work starts."""

from collections.abc import Sequence

from gateway.protocol.bindings.dialect import Version
from gateway.upstream.base import ProbeReply
from gateway.upstream.request import Request
from gateway.upstream.route import Route


async def probe(route: Route, versions: Sequence[Version], on_behalf_of: Request | None = None) -> Route:
    """The route in the first of `versions` that the endpoint speaks, or else as it was. Its findings say which."""
    undecided, replies = [], []
    for version in versions:
        attempt = route.in_version(version)
        replies.append(reply := await attempt.ask(on_behalf_of))
        if reply.error:
            return _concluded(route, None, replies)
        if _concluded(attempt, reply.speaks_a2a, replies).findings.speaks_a2a:
            return attempt
        if reply.speaks_a2a is None:
            undecided.append(version)
    if len(undecided) == 1:
        # The endpoint refused the other version outright. Against what a card states, a bare 500 or 403 is no evidence.
        leans = replies[versions.index(undecided[0])].status == 200 or not route.endpoint.interface.certain
        if leans and undecided[0] != route.dialect.version:
            route = route.in_version(undecided[0], certain=False)
    return _concluded(route, None if undecided else False, replies)


def _concluded(route: Route, speaks_a2a: bool | None, replies: list[ProbeReply]) -> Route:
    findings = route.findings
    findings.probed, findings.speaks_a2a, findings.replies = True, speaks_a2a, tuple(replies)
    return route
