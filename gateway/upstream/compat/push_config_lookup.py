"""Finds a push config in the task's list, where a get would return the wrong one or cannot be sent.

The Python SDKs before 1.0 answer a get with the first config, whatever its id. Only JSON-RPC 0.3 can ask with no id.
"""

from dataclasses import replace

from gateway.protocol.dialects import JSONRPC_03
from gateway.protocol.errors import AgentError, Code
from gateway.protocol.operations import PUSH_GET, PUSH_LIST
from gateway.protocol.text import quoted
from gateway.upstream import failures
from gateway.upstream.base import CallContext, Result
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request

_MAX_PAGES = 100


class PushConfigLookup(Workaround):
    operations = (PUSH_GET,)

    async def unary(self, request: Request, context: CallContext) -> Result:
        wanted = request.options.config_id
        if wanted or self.endpoint.dialect is JSONRPC_03:
            result = await self.inner.unary(request, context)
            if not wanted or result.value.get("id") in (wanted, "", None):
                return result
        return await self._find_in_list(request, wanted, context)

    async def _find_in_list(self, request: Request, wanted: str, context: CallContext) -> Result:
        params = {"taskId": request.options.task_id}
        for _ in range(_MAX_PAGES):
            page = await self.follow_up(request, PUSH_LIST, params, context)
            for config in page.value.get("configs", ()):
                if wanted in ("", config.get("id")):
                    return replace(page, value=config)
            if not page.value.get("nextPageToken"):
                which = f" {quoted(wanted)}" if wanted else ""
                raise AgentError(Code.TASK_NOT_FOUND, f"The task has no push notification config{which}.")
            params["pageToken"] = page.value["nextPageToken"]
        raise failures.invalid_response(self.endpoint, f"lists over {_MAX_PAGES} pages of push notification configs")
