"""Maps each URL to its handler."""

from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from gateway.admin import inspection
from gateway.admin.pages import PAGES
from gateway.core.gateway import Gateway
from gateway.core.push.relay import PUSH_PATH
from gateway.downstream.http.calls import CallHandler
from gateway.downstream.http.cards import serve_card
from gateway.downstream.http.push import take_notification
from gateway.downstream.http.replies import SERVER, error_reply
from gateway.protocol.cards.reading import CARD_PATHS
from gateway.protocol.errors import Code, GatewayError, Reason, invalid_request
from gateway.protocol.text import quoted
from gateway.telemetry.record import OTHER, CallRecord

Page = Callable[[Gateway, web.BaseRequest], Awaitable[web.Response]]
Pages = Mapping[tuple[str, str], Page]

_AGENTS = "/agents/"
_HEALTH: Pages = {("GET", "/healthz"): inspection.health, ("GET", "/readyz"): inspection.readiness}
_MONITORING: Pages = {**_HEALTH, ("GET", "/metrics"): inspection.open_metrics}
_PAGES: Pages = {
    **_HEALTH,
    ("GET", "/metrics"): inspection.metrics,
    ("GET", "/agents"): inspection.agents,
    **PAGES,
}


class Router:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def main(self, request: web.BaseRequest) -> Awaitable[web.StreamResponse]:
        gateway, verb = self._gateway, request.method
        path, _, query = _target(request).partition("?")
        under_agents = path.removeprefix(_AGENTS)
        if under_agents == path or not under_agents:  # not an agent's URL
            return (
                self.push(request)
                if path.startswith(PUSH_PATH)
                else self._with_error_reply(self._page(_PAGES, request, path))
            )
        segment, slash, rest = under_agents.partition("/")
        reads = verb in ("GET", "HEAD")
        if reads and (not rest or path.endswith(CARD_PATHS)):
            # An agent may have a path, as in /agents/example.com/some/path/.well-known/agent-card.json.
            name = under_agents.rpartition(".well-known/")[0].removesuffix("/") if rest else segment
            return self._with_error_reply(serve_card(gateway, request, name))
        if rest == "resolution" and (reads or verb == "DELETE"):
            return self._with_error_reply(inspection.resolution(gateway, request, segment))
        return CallHandler(gateway, request, slash + rest, query).handle(segment)

    async def monitoring(self, request: web.BaseRequest) -> web.StreamResponse:
        return await self._with_error_reply(self._page(_MONITORING, request, _target(request).partition("?")[0]))

    async def push(self, request: web.BaseRequest) -> web.StreamResponse:
        path = _target(request).partition("?")[0]
        if request.method == "POST" and path.startswith(PUSH_PATH):
            return await self._with_error_reply(take_notification(self._gateway, request, path.removeprefix(PUSH_PATH)))
        # The path is not repeated, since it may hold a seal.
        return error_reply(invalid_request(Code.METHOD_NOT_FOUND, f"The push relay takes only POST {PUSH_PATH}SEAL."))

    def refuse(self, cause: BaseException) -> web.Response:
        """The reply to a request that reached no handler, or whose handler raised."""
        error = cause if isinstance(cause, GatewayError) else self._gateway.reporter.bug(cause)
        record = CallRecord()
        record.outcome = error.reason.value
        self._gateway.reporter.failure(error, OTHER)
        self._gateway.reporter.count(record)
        return error_reply(error)

    async def _page(self, pages: Pages, request: web.BaseRequest, path: str) -> web.Response:
        path = path.rstrip("/") or "/"
        if page := pages.get(("GET" if request.method == "HEAD" else request.method, path)):
            return await page(self._gateway, request)
        if verbs := [verb for verb, known in pages if known == path]:
            error = invalid_request(Code.INVALID_REQUEST, f"{path} takes {' or '.join(verbs)}, not {request.method}.")
            error.status = 405
            return error_reply(error, headers=[("Allow", ", ".join(verbs))])
        hint = "An agent's base URL is /agents/example.com/ on the gateway's main port."
        return error_reply(invalid_request(Code.METHOD_NOT_FOUND, f"There is nothing at {quoted(path)}.", hint))

    async def _with_error_reply(self, handling: Awaitable[web.StreamResponse]) -> web.StreamResponse:
        try:
            response = await handling
        except GatewayError as error:
            self._gateway.reporter.failure(error, OTHER)
            challenge = [("WWW-Authenticate", 'Basic realm="a2a-gateway: any user name, and your key as the password"')]
            response = error_reply(error, headers=challenge if error.reason is Reason.UNAUTHENTICATED else ())
        except ConnectionError:
            raise
        except Exception as error:
            response = error_reply(self._gateway.reporter.bug(error))
        if not response.prepared:
            response.headers.update([SERVER])
        if self._gateway.draining:
            response.force_close()
        return response


def _target(request: web.BaseRequest) -> str:
    """The path and query as they were sent, so that an encoded slash can be told from a real one."""
    target = request.raw_path
    return target if target[:1] == "/" else request.rel_url.raw_path_qs  # a whole URL (RFC 9112, 3.2.2)
