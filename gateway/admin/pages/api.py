"""Serves /api/validate. The validator is imported on first use, since most gateways never grade a card."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from aiohttp import web

from gateway.admin.inspection import authenticate_reader
from gateway.config.settings import Limits
from gateway.core.callers import ANONYMOUS, KEY_HEADER, Caller
from gateway.core.gateway import Gateway, T
from gateway.discovery.agents import Directory
from gateway.downstream.http.bodies import read_body
from gateway.downstream.http.forwarded import client_ip
from gateway.downstream.http.replies import json_reply
from gateway.protocol.errors import Code, GatewayError, Reason, invalid_request
from gateway.protocol.jsontext import InvalidJson, JsonTooLarge, dumps, loads
from gateway.protocol.schemas import Json
from gateway.protocol.text import quoted
from gateway.runtime.budget import Lease

_USAGE = 'Send GET /api/validate?url=example.com, or POST {"card": {...}}.'
_SWITCHES = {"1": True, "true": True, "0": False, "false": False}


class _ConcurrencyLimit:
    """Runs up to `at_once` requests, queues up to `waiting` more, and refuses the rest."""

    def __init__(self, at_once: int, waiting: int) -> None:
        self._running, self._admitted = asyncio.Semaphore(at_once), asyncio.Semaphore(at_once + waiting)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        if self._admitted.locked():
            hint = "Try again shortly, or grade the card with the command a2a-gateway validate."
            raise GatewayError(Reason.OVERLOADED, "Too many cards are waiting to be graded.", hint, retry_after=1)
        async with self._admitted, self._running:
            yield


class _ValidatorLimits:
    """Anyone may use the validator. These keep it from using up memory, or the thread that renders /metrics."""

    def __init__(self) -> None:
        self.uploads, self.grading = _ConcurrencyLimit(at_once=16, waiting=16), _ConcurrencyLimit(at_once=1, waiting=16)


_LIMITS: WeakKeyDictionary[Gateway, _ValidatorLimits] = WeakKeyDictionary()


async def _run_grading(gateway: Gateway, work: Callable[[], T]) -> T:
    async with _LIMITS.setdefault(gateway, _ValidatorLimits()).grading.slot():
        return await gateway.in_background(work)


async def validate(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    caller = _caller(gateway, request)
    strict, with_probe = _switch(request, "strict", False), _switch(request, "endpoint", True)
    target = request.query.get("url", "").strip()
    report = await _grade_posted(gateway, request, target) if request.method == "POST" else target
    if not report:
        raise invalid_request(Code.INVALID_PARAMS, "The request has neither url nor card.", _USAGE)
    if isinstance(report, str):
        report = await _grade_target(gateway, request, caller, report, with_probe)
    return json_reply(report, 422 if strict and not report["ok"] else 200)


def _caller(gateway: Gateway, request: web.BaseRequest) -> Caller:
    """No key is needed, but one that is sent must be right."""
    headers = request.headers
    if headers.get(KEY_HEADER) or headers.get("Authorization", "").lower().startswith("basic "):
        return authenticate_reader(gateway, request)
    gateway.setup.admission.check_origin(headers)
    return ANONYMOUS


def _switch(request: web.BaseRequest, name: str, default: bool) -> bool:
    """Read a boolean query parameter. A bad value is an error, so that a mistyped `strict` cannot pass a CI job."""
    if (given := request.query.get(name)) is None:
        return default
    if given.lower() not in _SWITCHES:
        raise invalid_request(Code.INVALID_PARAMS, f"{name} is {quoted(given)}.", "It takes 0 or 1.", field=name)
    return _SWITCHES[given.lower()]


async def _grade_posted(gateway: Gateway, request: web.BaseRequest, target: str) -> Json | str:
    limits = gateway.setup.settings.limits
    max_bytes = 2 * limits.max_card_bytes + 1024  # a card that is sent as a string has its quotes escaped
    # A body that is already here does not wait behind slow ones.
    async with (
        nullcontext() if request.content.is_eof() else _LIMITS.setdefault(gateway, _ValidatorLimits()).uploads.slot()
    ):
        with Lease(gateway.budget) as lease:
            body = await read_body(request, lease, max_bytes, limits.caller_timeout_seconds, "max_card_bytes")
            return await _run_grading(gateway, partial(_report_or_target, body, target, limits))


def _report_or_target(body: bytes, target: str, limits: Limits) -> Json | str:
    from gateway.validator.report import grade_text

    try:
        posted: Any = loads(body or b"{}", limits.model_copy(update={"max_json_depth": limits.max_json_depth + 1}))
    except JsonTooLarge as error:
        raise GatewayError(Reason.TOO_LARGE, f"The body {error}.", "Make the card smaller.") from None
    except InvalidJson as error:
        raise invalid_request(Code.PARSE_ERROR, f"The body {error}.", _USAGE) from None
    card, url = (posted.get("card"), posted.get("url") or target) if type(posted) is dict else (None, target)
    if card is None:
        if type(url) is not str or (url != target and len(posted) > 1):
            # A 0.3 card has a url too, and pasting one must not cause a request to it.
            raise invalid_request(Code.INVALID_PARAMS, 'The body has no "card", and is not a url alone.', _USAGE)
        return url.strip()
    if url:
        raise invalid_request(Code.INVALID_PARAMS, "The request has both url and card.", _USAGE)
    if type(card) is str:
        return grade_text(card.encode(errors="surrogatepass"), "The text", limits)
    return grade_text(dumps(card), "The document", limits, lines=False)


async def _grade_target(
    gateway: Gateway, request: web.BaseRequest, caller: Caller, target: str, with_probe: bool
) -> Json:
    from gateway.validator.live import agent_for, grade_live
    from gateway.validator.report import no_card

    settings, admission, directory = gateway.setup.settings, gateway.setup.admission, gateway.setup.directory
    if admission.callers.keys_in_use and caller is ANONYMOUS:
        # A caller with no key must not reach configured agents or internal hosts, so both are left out.
        directory = Directory(settings.model_copy(update={"agents": {}, "internal": ()}), gateway.client)
    try:
        agent = agent_for(directory, target)
    except GatewayError as miss:
        return no_card(miss)
    if "://" in target:
        caller = replace(caller, names=())  # access to a configured name does not cover a host of that name
        if ".." in unquote(agent.address.path):
            raise invalid_request(Code.INVALID_PARAMS, 'The path of url holds "..".', "Write it out.", field="url")
    await admission.authorize(caller, agent)
    await gateway.limiter.spend(
        settings.limits.validations, "validate", client_ip(request, settings), "limits.validations"
    )
    return await grade_live(agent, with_probe=with_probe, run=partial(_run_grading, gateway))
