"""HTTP+JSON agents differ on the verb of subscribe, so the other verb is tried after a refusal.

The Python SDK 0.3 serves only GET. The Java SDK 0.3 and the JS SDK up to 0.3.13 serve only POST, and take a GET for
that of a task whose id ends in ":subscribe".
"""

from dataclasses import replace

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.errors import AgentError, Code
from gateway.protocol.operations import SUBSCRIBE
from gateway.upstream.compat.second_try import SecondTry
from gateway.upstream.request import Detour, Request


class SubscribeVerb(SecondTry):
    operations = (SUBSCRIBE,)

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return endpoint.dialect.binding == "rest"

    def attempts(self, request: Request) -> tuple[Request, Request]:
        return request, replace(request, detour=Detour(verb="POST" if self.endpoint.dialect.is_03 else "GET"))

    def is_refusal(self, error: Exception) -> bool:
        not_found = isinstance(error, AgentError) and error.code == Code.TASK_NOT_FOUND
        return (not_found and self.endpoint.dialect.is_03) or super().is_refusal(error)
