"""Decides what becomes of a caller's push config: it is passed on, refused, or sealed for the relay."""

import re
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from gateway.core.push.redaction import errors_without_seals, without_seals
from gateway.core.push.relay import Relay
from gateway.core.push.subscription import MAX_SEAL_LENGTH, Subscription
from gateway.net.errors import EgressError
from gateway.protocol.bindings.dialect import Dialect, Params, invalid_params
from gateway.protocol.errors import Code, GatewayError, Malformed, Reason, invalid_request, unsupported
from gateway.protocol.operations import PUSH_DELETE, RETURNS_CONFIGS
from gateway.protocol.schemas import Json
from gateway.protocol.schemas.common03 import SCHEMES
from gateway.protocol.text import snake_case
from gateway.protocol.urls import Url
from gateway.upstream.base import CallContext, Result, RouteUnfit, Stream, Upstream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request
from gateway.upstream.route import Route

# In one schema or another, these keys lead from params or from a result to a push config.
_HOLDERS = ("configuration", "taskPushNotificationConfig", "pushNotificationConfig", "pushNotification", "config")
_HOLDER_KEYS = frozenset({*_HOLDERS, *map(snake_case, _HOLDERS), "configs"})
_HEADER_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]*")
_SECONDS_A_DAY = 86400


def may_involve_push(request: Request) -> bool:
    """A request that could not be read may hold a config too."""
    operation, options = request.operation, request.options
    if operation.takes_push_config and (options.push_config is not None or options.defect):
        return True
    return operation in RETURNS_CONFIGS or operation is PUSH_DELETE


class PushConfigs(Workaround):
    def __init__(self, inner: Upstream, route: Route, caller: Dialect, relay: Relay | None, caller_name: str) -> None:
        super().__init__(inner, route, caller)
        self._relay, self._caller_name = relay, caller_name

    async def unary(self, request: Request, context: CallContext) -> Result:
        with errors_without_seals():
            result = await self.inner.unary(await self._registered(request), context)
        if self._relay and request.operation in RETURNS_CONFIGS:
            self._unseal(self._relay, result, request.dialect)
        return result

    async def stream(self, request: Request, context: CallContext) -> Stream:
        with errors_without_seals():
            async with aclosing(self.inner.stream(await self._registered(request), context)) as stream:
                async for events in stream:
                    yield events

    async def _registered(self, request: Request) -> Request:
        agent, theirs, ours = self.endpoint.agent, self.endpoint.dialect.version, request.dialect.version
        mode, config = agent.settings.push, request.options.push_config
        if defect := request.options.defect:
            return request.with_edit(partial(_refuse_unread, defect)) if mode == "relay" else request
        if config is None or mode == "direct":
            return request
        # The Python SDK 1.x posts in 1.0 even for a config that came through its 0.3 interface.
        may_differ = ours != theirs or (ours == "0.3" and self.endpoint.card.offers_10)
        if self._relay and (mode == "relay" or (mode == "auto" and may_differ)):
            return request.with_edit(partial(_point_at, await self._sealed_url(self._relay, config, request)))
        if ours != theirs:
            remedy = "Remove push: refuse for this agent, and set" if mode == "refuse" else "Set"
            refusal = unsupported(
                f"{agent.name} would post notifications in A2A {theirs}, which a webhook for {ours} cannot read.",
                f"{remedy} push_relay to have them translated; or set push: direct if the webhook reads {theirs}.",
                Code.PUSH_NOTIFICATION_NOT_SUPPORTED,
            )
            raise RouteUnfit(refusal)  # another interface of the card may be of the caller's version
        return request

    async def _sealed_url(self, relay: Relay, config: Json, request: Request) -> str:
        authentication = config.get("authentication", {})
        secrets = config.get("token", ""), authentication.get("scheme", ""), authentication.get("credentials", "")
        if not all(map(_HEADER_VALUE.fullmatch, secrets)):
            raise _invalid("has a token or credentials that no header can hold", request)
        await self._check_webhook(relay, config.get("url", ""), request)
        expires_at = int(time.time()) + relay.settings.seal_days * _SECONDS_A_DAY
        parties = request.dialect.version, self._caller_name, self.endpoint.agent.name
        subscription = Subscription(
            config["url"], *secrets, *parties, request.options.tenant, request.options.task_id, expires_at
        )
        if len(seal := relay.sealer.seal(subscription)) > MAX_SEAL_LENGTH:
            raise _invalid(f"is too long to be sealed into a URL of {MAX_SEAL_LENGTH} characters", request)
        return relay.base_url + seal

    async def _check_webhook(self, relay: Relay, url: str, request: Request) -> None:
        """Each delivery is checked again. This check only lets the caller hear of a refusal at once."""
        try:
            webhook = Url.parse(url)
        except ValueError as error:
            raise _invalid(f"has no usable url: {error}", request) from None
        try:
            with suppress(EgressError):  # its name may have an address by the time of a delivery
                await self.endpoint.agent.directory.client.dialer.allowed(relay.origin(webhook))
        except GatewayError as error:
            if error.reason is not Reason.BLOCKED:
                raise
            hint = "Use an https URL at a public address, or list a private host in push_relay.webhooks."
            detail = f"The webhook is blocked: {webhook.origin} {error.problem}."
            raise invalid_request(Code.INVALID_PARAMS, detail, hint, field="url") from None

    def _unseal(self, relay: Relay, result: Result, caller: Dialect) -> None:
        """Put back what the caller gave. Another caller sees only the webhook's origin, and never the seal."""
        for form, is_03 in ((result.value, False), (result.wire, caller.is_03)):
            for config in _configs_in(form):
                if not (subscription := relay.opened(config["url"])):
                    # During a rotation, another replica may have the key that opens it.
                    if str(config["url"]).startswith(relay.base_url):
                        config["url"] = without_seals(config["url"])
                elif subscription.caller != self._caller_name:
                    config["url"] = Url.parse(subscription.url).origin
                    config.pop("token", None)
                    config.pop("authentication", None)
                else:
                    config |= _as_given(subscription, is_03)


def _invalid(problem: str, request: Request) -> Exception:
    return invalid_params(Malformed(f"holds a push config that {problem}"), request.dialect)


def _refuse_unread(defect: Malformed, params: Params) -> None:
    """The config of an invalid request cannot be sealed. If it passed as it came, the agent would get its secrets."""
    if any(_configs_in(params.wire, ("url", "token", "authentication"))):
        raise type(defect)(defect.problem, *defect.path)


def _point_at(url: str, params: Params) -> None:
    """The agent gets no secret of the caller's. With a scheme and no credentials, it is to make its own."""
    for config in _configs_in([params.value, params.wire, params.body]):
        config["url"] = url
        config.pop("token", None)
        if type(authentication := config.get("authentication")) is dict and authentication.get("credentials"):
            del config["authentication"]
            if type(schemes := authentication.get("schemes")) is list and len(schemes) > 1:
                params.context.drop(SCHEMES)  # a seal holds only the first


def _as_given(subscription: Subscription, is_03: bool) -> Json:
    """Authentication with no credentials is left out, since the agent was given that and returns it."""
    scheme, credentials = subscription.scheme, subscription.credentials
    named: Json = {"schemes": [scheme] if scheme else []} if is_03 else {"scheme": scheme} if scheme else {}
    authentication = named | {"credentials": credentials} if credentials else None
    fields = {"url": subscription.url, "token": subscription.token, "authentication": authentication}
    return {name: value for name, value in fields.items() if value}


def _configs_in(value: Any, marks: tuple[str, ...] = ("url",)) -> Iterator[Json]:
    """Each config, in the canonical form or in any schema. A config is known by any of the keys in `marks`."""
    if type(value) is list:
        for item in value:
            yield from _configs_in(item, marks)
    elif type(value) is dict:
        if any(key in value for key in marks):
            yield value
        yield from _configs_in([value[key] for key in _HOLDER_KEYS.intersection(value)], marks)
