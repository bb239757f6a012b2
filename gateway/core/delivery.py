"""Delivers one notification to the webhook that its seal names."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from gateway.core.call import Call
from gateway.core.gateway import Gateway
from gateway.core.push.notification import Notification, written_for_03, written_for_10
from gateway.core.push.subscription import Subscription
from gateway.net.basic import basic_line
from gateway.net.client import USER_AGENT
from gateway.net.errors import EgressError, Fault
from gateway.protocol.bindings.http import A2A_JSON, JSON
from gateway.protocol.dialects import JSONRPC_10
from gateway.protocol.dropped import DROPPED_HEADER, dropped_names
from gateway.protocol.errors import CallError, GatewayError, Malformed, Reason
from gateway.protocol.jsontext import InvalidJson, JsonTooLarge
from gateway.protocol.operations import GET
from gateway.protocol.schemas import ABSENT, V1, CodecContext, Json, Payload
from gateway.protocol.urls import Url
from gateway.runtime.pacer import PACED_BYTES
from gateway.runtime.shutdown import is_shutdown
from gateway.telemetry.record import OTHER, CallRecord
from gateway.upstream.request import Request

DELIVERED, SKIPPED = "delivered", "skipped"

# The SDKs' agents give up on a webhook after five seconds.
_DELIVERY_SECONDS = 4
_READ_TASK_SECONDS = 1.5


class DeliveryFailed(Exception):
    """`detail` is for the log. The agent learns only the outcome, since it is not meant to know the webhook."""

    def __init__(self, outcome: str, status: int, detail: str, retry_after: int = 0) -> None:
        self.outcome, self.status, self.detail, self.retry_after = outcome, status, detail, retry_after


class Delivery:
    """Its methods raise DeliveryFailed, or a GatewayError that `failed` turns into one."""

    call: Call
    """It holds the delivery's slot and memory, which count toward the caller's share."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._setup = gateway, gateway.setup
        self._agent_name = OTHER

    async def admit(self, seal: str, headers: Mapping[str, str]) -> None:
        """Everything that can be checked without the body. After this, `call` must be closed."""
        setup = self._setup
        if not (setup.relay and (subscription := setup.relay.sealer.open(seal))):
            raise DeliveryFailed("bad_seal", 404, "No key in push_relay.keys opens the seal.")
        self._relay, self._subscription, self._agent_name = setup.relay, subscription, subscription.agent
        if subscription.expires_at <= time.time():
            raise DeliveryFailed("expired_seal", 404, "The seal is older than push_relay.seal_days.")
        setup.admission.check_loop(headers)
        caller, agent = setup.admission.callers.named(subscription.caller), setup.directory.named(subscription.agent)
        if caller is None or agent.refusal or not caller.may_reach(agent.address):
            raise DeliveryFailed(Reason.FORBIDDEN.value, 403, "The caller is gone, or may no longer reach the agent.")
        rate = setup.relay.settings.rate_limit
        await self._gateway.limiter.spend(rate, "push", f"{caller.name} {agent.name}", "push_relay.rate_limit")
        self.call = Call(self._gateway, setup, caller, agent, CallRecord())

    async def deliver(self, body: bytes, authorization: str) -> str:
        """Returns the outcome. `authorization` is the header that the agent sent."""
        deadline = time.monotonic() + _DELIVERY_SECONDS
        if len(body) > PACED_BYTES:
            await self.call.lease.wait_to_parse(len(body))
        try:
            translated = await self._translated(body)
        except JsonTooLarge as error:
            raise DeliveryFailed(Reason.TOO_LARGE.value, 413, f"The notification {error}.") from None
        except InvalidJson as error:
            raise DeliveryFailed("invalid_body", 400, f"The notification {error}.") from None
        except Malformed as error:
            raise DeliveryFailed("invalid_body", 400, f"In the notification, {error}.") from None
        if translated is None:
            return SKIPPED
        with self.call.lease.holding(0 if translated is body else len(translated)):
            await self._post(translated, authorization, deadline - time.monotonic())
        for label in self.call.dropped.values():
            self._gateway.metrics.dropped_fields.labels(label).inc()
        return DELIVERED

    def count(self, outcome: str) -> None:
        self._gateway.metrics.count_delivery(self._agent_name, outcome)

    def failed(self, raised: BaseException) -> DeliveryFailed:
        """Log and count whatever ended the delivery."""
        if is_shutdown(raised):
            raised = DeliveryFailed(Reason.OVERLOADED.value, 503, "The gateway is shutting down.")
        elif isinstance(raised, ConnectionError | asyncio.CancelledError):
            raised = DeliveryFailed("invalid_body", 400, "The agent hung up before its notification was whole.")
        elif not isinstance(raised, DeliveryFailed):
            error = raised if isinstance(raised, GatewayError) else self._gateway.reporter.bug(raised)
            outcome = "invalid_body" if error.reason is Reason.INVALID_REQUEST else error.reason.value
            raised = DeliveryFailed(outcome, error.status or 400, error.detail, error.retry_after)
        self.count(raised.outcome)
        facts = {"agent": self._agent_name, "outcome": raised.outcome, "message": raised.detail}
        self._gateway.log.failure("delivery failed", (self._agent_name, raised.outcome), **facts)
        return raised

    async def _translated(self, body: bytes) -> bytes | None:
        """The body for the webhook, or None if its version has no form for this notification."""
        subscription, notification = self._subscription, Notification.parse(body, self.call.agent.limits)
        if subscription.task_id and any(str(named) != subscription.task_id for named in notification.task_ids):
            raise DeliveryFailed("wrong_task", 403, "The notification is about another task than its push config.")
        if notification.version == subscription.version:
            return body
        event = notification.read(self.call.dropped)
        if subscription.version == "1.0":
            return written_for_10(event)
        if update := event.value.get("statusUpdate"):
            if not update.setdefault("taskId", subscription.task_id):
                raise Malformed("is required", "statusUpdate", "taskId")
            if task := await self._read_task(update["taskId"]):
                with suppress(Malformed):  # a task that 0.3 cannot carry must not cost the webhook its status
                    return written_for_03(event, task)
                event = notification.read(self.call.dropped)  # writing has used up the first copy
                event.value["statusUpdate"]["taskId"] = update["taskId"]
            return written_for_03(event, None)
        # An artifact arrives with the next status. A read of the task for each of its chunks would be quadratic.
        return written_for_03(event, None) if "task" in event.value else None

    async def _read_task(self, task_id: str) -> Payload | None:
        """The read has only the gateway's own credentials. The caller's would expire, and are not sealed."""
        params: Json = {"id": task_id} | ({"tenant": tenant} if (tenant := self._subscription.tenant) else {})
        request = Request.own(GET, JSONRPC_10, params, self.call.lease, self.call.caller.name)
        with suppress(CallError, Malformed, TimeoutError):
            async with asyncio.timeout(_READ_TASK_SECONDS):
                task: Payload = await self.call.unary(request)
            if task.wire is not ABSENT:
                # An answer that needed no translation may have been read only in outline, and this one is translated.
                context = CodecContext(V1, self.call.dropped, task.context.source_bytes)
                task = Payload(V1.read("Task", task.wire, context), context)
            if task.value.get("id") == task_id:
                return task
        return None

    async def _post(self, body: bytes, authorization: str, seconds: float) -> None:
        webhook = Url.parse(self._subscription.url)
        pool = self._gateway.client.pool(self._relay.origin(webhook))
        headers = _header_lines(self._subscription, webhook, authorization, self.call.dropped)
        try:
            status = await pool.post(webhook.target, headers, body, self.call.lease, seconds, self.call.caller.name)
        except EgressError as error:
            outcome, status = ("webhook_timeout", 504) if error.fault is Fault.TIMEOUT else ("webhook_unreachable", 502)
            raise DeliveryFailed(outcome, status, f"The webhook at {webhook.origin} {error}.") from None
        except GatewayError as error:
            if error.reason is not Reason.BLOCKED:
                raise
            detail = f"The webhook at {webhook.origin} {error.problem}. See push_relay.webhooks."
            raise DeliveryFailed(Reason.BLOCKED.value, 502, detail) from None
        if not 200 <= status < 300:
            raise DeliveryFailed("webhook_error", 502, f"The webhook at {webhook.origin} answered {status}.")


def _header_lines(subscription: Subscription, webhook: Url, agents_own: str, dropped: Mapping[str, str]) -> bytes:
    scheme, credentials = subscription.scheme, subscription.credentials
    fields = {
        "Content-Type": JSON if subscription.version == "0.3" else A2A_JSON,
        # The Go SDK 1.0 has the second name for the token, and every other SDK the first.
        "X-A2A-Notification-Token": subscription.token,
        "A2A-Notification-Token": subscription.token,
        "Authorization": f"{scheme} {credentials}".strip() if credentials else agents_own if scheme else "",
        DROPPED_HEADER: dropped_names(dropped),
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value).encode(errors="surrogateescape")
    return USER_AGENT + lines + (b"" if fields["Authorization"] else basic_line(webhook.userinfo))
