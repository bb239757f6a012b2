"""The JS SDK's HTTP+JSON 0.3 client posts a push config bare. Every current agent, its own too, needs the wrapper."""

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect, Params
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import AgentError, Code
from gateway.protocol.operations import PUSH_SET
from gateway.upstream.compat.second_try import SecondTry
from gateway.upstream.request import Request


class PushWrapper(SecondTry):
    """Agents of the JS SDK before 0.3.13 take only the bare form, so they get it after they refuse the wrapper."""

    operations = (PUSH_SET,)

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return endpoint.dialect is REST_03 and caller in endpoint.verbatim_callers

    def attempts(self, request: Request) -> tuple[Request, Request | None]:
        if request.options.is_bare_config and not request.options.defect:
            return request.with_edit(_translate), request
        return request, None

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, AgentError) and error.code == Code.INVALID_PARAMS


def _translate(params: Params) -> None:
    params.verbatim = False
