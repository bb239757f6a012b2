"""Learning what an endpoint speaks by asking for a task that cannot exist. No message is sent and no work starts."""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from gateway.discovery.routes import Reply, Route
from gateway.discovery.steps import Steps
from gateway.net.client import USER_AGENT
from gateway.net.errors import EgressError
from gateway.net.response import FREE_BYTES, Response
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Version
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import KEPT_STATUSES, AgentError, Code, GatewayError, Malformed, NotA2A
from gateway.protocol.jsontext import InvalidJson, loads
from gateway.protocol.operations import GET
from gateway.protocol.schemas import CodecContext
from gateway.protocol.urls import shown
from gateway.runtime.budget import FailFastLease


async def probe(route: Route, versions: Sequence[Version], steps: Steps, headers: bytes = USER_AGENT) -> Route:
    """The route in the first of `versions` that the endpoint speaks, else as it was. See its `replies`."""
    undecided, replies = [], []
    for version in versions:
        attempt, started = route.in_version(version), time.perf_counter()
        reply = await _ask(attempt, headers)
        replies.append(reply := reply._replace(said=f"{attempt.dialect.name}: {reply.said}"))
        steps.add("probe", route.interface.written, reply.said, started)
        if reply.error:
            return _concluded(route, None, replies)
        if _concluded(attempt, reply.speaks_a2a, replies).speaks_a2a:
            return attempt
        if reply.speaks_a2a is None:
            undecided.append(version)
    if len(undecided) == 1:
        # The endpoint refused the other version outright. Against what a card states, a bare 500 or 403 is no evidence.
        leans = replies[versions.index(undecided[0])].status == 200 or not route.interface.certain
        if leans and undecided[0] != route.dialect.version:
            route = route.in_version(undecided[0], certain=False)
    return _concluded(route, None if undecided else False, replies)


def _concluded(route: Route, speaks_a2a: bool | None, replies: list[Reply]) -> Route:
    route.probed, route.speaks_a2a, route.replies = True, speaks_a2a, tuple(replies)
    return route


async def _ask(route: Route, headers: bytes) -> Reply:
    dialect, limits = route.dialect, route.agent.limits
    params = {"id": str(uuid.uuid4())}
    if route.tenant:
        params["tenant"] = route.tenant
    outgoing = dialect.encode_request(GET, params, CodecContext(None, {}))
    # An answer with a file may wait for this probe, so a reply of the usual size is never refused.
    with FailFastLease(route.agent.directory.client.budget, FREE_BYTES) as lease:
        try:
            response = await route.send(GET, outgoing, headers, lease, limits.card_timeout_seconds)
        except (EgressError, GatewayError) as error:
            error.__traceback__ = None  # the route outlives these frames, and must not hold them
            return Reply(None, str(error), error=error)
        return Reply(*_judge(route, response), response.status)


def _judge(route: Route, response: Response) -> tuple[bool | None, str]:
    dialect, status, body, limits = route.dialect, response.status, response.take(), route.agent.limits
    try:
        result = dialect.decode_answer(GET, status, body, limits, names_task=True)
        if result is None and dialect.binding == "jsonrpc":
            return None, "a null result, which leaves it open"
        dialect.read_result("Task", result, CodecContext(None, {}))
    except AgentError as error:
        if error.code == Code.TASK_NOT_FOUND:
            if dialect is REST_03 and not route.bytes_encoding:
                with suppress(InvalidJson):
                    route.bytes_encoding = quirks.bytes_encoding(loads(body, limits))
            return True, "task not found, as an A2A server answers"
        if quirks.refuses_version(error, may_be_02=True):
            return False, f"refused with error {error.code}"
        return None, f"{status} with error {error.code}, which leaves it open"
    except (NotA2A, Malformed, InvalidJson):
        if status in KEPT_STATUSES or status == HTTPStatus.PAYMENT_REQUIRED or status >= 500:
            return None, f"{status}, which leaves it open"
        if 300 <= status < 400 and (location := response.header(b"location")):
            return False, f"{status} to {shown(location)}, and calls follow no redirect"
        return False, f"{status} {response.media_type}".strip() + ", which is not A2A"
    return True, "a task, as an A2A server answers"
