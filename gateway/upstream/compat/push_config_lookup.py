"""Finds a push config in the task's list, where a get would return the wrong one or cannot be sent.

The Python SDKs before 1.0 answer a get with the first config, whatever its id. Only JSON-RPC 0.3 can ask with no id.
"""

from gateway.protocol.dialects import JSONRPC_03
from gateway.protocol.errors import AgentError, CallError, Code
from gateway.protocol.operations import PUSH_GET, PUSH_LIST
from gateway.protocol.schemas import ABSENT, Payload
from gateway.protocol.text import quoted
from gateway.upstream import failures
from gateway.upstream.base import CallContext, Result
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request

_MAX_PAGES = 100


class PushConfigLookup(Workaround):
    operations = (PUSH_GET,)

    async def unary(self, request: Request, context: CallContext) -> Result:
        wanted, agent = request.options.config_id, self.endpoint.dialect
        if not (wanted or agent is JSONRPC_03 or (self.verbatim and agent.binding == "jsonrpc")):
            return await self._find_in_list(request, wanted, context)
        result = await self.inner.unary(request, context)
        if not wanted or result.value.get("id") in (wanted, "", None):
            return result
        try:
            return await self._find_in_list(request, wanted, context)
        except CallError as error:
            # Without a list to go by, a peer that agrees with the agent gets the answer that it would get directly.
            if self.verbatim and error.code != Code.TASK_NOT_FOUND:
                return result
            raise

    async def _find_in_list(self, request: Request, wanted: str, context: CallContext) -> Result:
        params = {"taskId": request.options.task_id}
        for _ in range(_MAX_PAGES):
            page = await self.follow_up(request, PUSH_LIST, params, context)
            if not page.value and page.wire not in (ABSENT, {}):
                raise failures.invalid_response(self.endpoint, "gave no list of push notification configs")
            for config in page.value.get("configs", ()):
                if wanted in ("", config.get("id")):
                    return Result(Payload(config, page.context), page.endpoint, page.headers)
            if not page.value.get("nextPageToken"):
                which = f" {quoted(wanted)}" if wanted else ""
                raise AgentError(Code.TASK_NOT_FOUND, f"The task has no push notification config{which}.")
            params["pageToken"] = page.value["nextPageToken"]
        raise failures.invalid_response(self.endpoint, f"lists over {_MAX_PAGES} pages of push notification configs")
