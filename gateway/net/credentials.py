"""The credentials that the gateway holds for an agent: fixed headers, and OAuth 2 client credentials."""

import re
import time
from collections.abc import Callable, Mapping
from math import inf
from typing import Any
from urllib.parse import quote_plus, unquote, urlencode

from pydantic import SecretStr

from gateway.config.settings import AgentLimits, AgentSettings, OAuth2
from gateway.net.basic import basic_credentials, basic_line
from gateway.net.client import USER_AGENT, Client, Pool
from gateway.net.errors import EgressError, Fault
from gateway.net.response import Response
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.jsontext import InvalidJson, loads
from gateway.runtime.budget import Lease

_MAX_TOKEN_ANSWER_BYTES = 1 << 16
_UNSTATED_LIFETIME_SECONDS = 300
_RENEW_EARLY_SECONDS = 30
_BACK_OFF_SECONDS = 5
# Apigee says "BearerToken", and some servers leave the type empty.
_BEARER_TYPES = frozenset({"bearer", "bearertoken", ""})


def header_lines(headers: Mapping[str, SecretStr]) -> bytes:
    return "".join(f"{name}: {value.get_secret_value()}\r\n" for name, value in headers.items()).encode()


class TokenSource:
    """RFC 6749, section 4.4. One token is cached, and one request for it is under way at a time."""

    def __init__(
        self, settings: OAuth2, client: Client, pool: Pool, limits: AgentLimits, report: Callable[[GatewayError], None]
    ) -> None:
        """`report` is told when an early renewal fails, since no call sees that error."""
        self._settings, self._client, self._pool, self._limits = settings, client, pool, limits
        self._report = report
        self.clock: Callable[[], float] = time.time  # a token also ages while the machine sleeps
        self.token = self.previous_token = ""
        self._renew_at = self._expires_at = self._failed_at = 0.0
        self._rejected_at = -inf
        self._failure: GatewayError | None = None

    def inherit(self, previous: "TokenSource") -> None:
        """Take over the token from before a reload. A failure is not taken over, since the reload may have fixed it."""
        self.clock, self.token, self.previous_token = previous.clock, previous.token, previous.previous_token
        self._renew_at, self._expires_at = previous._renew_at, previous._expires_at

    async def line(self) -> bytes:
        now = self.clock()
        if now >= self._expires_at:
            if self._failure and now < self._failed_at + _BACK_OFF_SECONDS:
                raise self._failure.without_traceback()
            await self._client.flights.join(self, self._renew)
        elif now >= self._renew_at:
            self._renew_at = now + _BACK_OFF_SECONDS
            self._client.flights.start(self, self._renew_early)
        return f"Authorization: Bearer {self.token}\r\n".encode()

    def reject(self, sent: bytes) -> None:
        """The agent refused the token in these header lines, so the next call gets a new one."""
        # An agent that refuses every token must not cost the token server a request for each call.
        if f"Bearer {self.token}\r\n".encode() in sent and self.clock() >= self._rejected_at + _BACK_OFF_SECONDS:
            self._expires_at, self._rejected_at = 0, self.clock()

    async def _renew_early(self) -> None:
        """Calls go on with the token that they have, whether or not this works."""
        try:
            await self._renew()
        except GatewayError as error:
            self._renew_at = self.clock() + _BACK_OFF_SECONDS
            self._report(error)
            raise

    async def _renew(self) -> None:
        self._failure = None
        try:
            await self._fetch()
        except GatewayError as error:
            self._failure, self._failed_at = error.without_traceback(), self.clock()
            raise

    async def _fetch(self) -> None:
        asked_at = self.clock()
        answer = await self._ask()
        token = answer.get("access_token")
        if type(token) is not str or not re.fullmatch(r"[\x21-\x7e]+", token):
            raise self._failed("answered with no usable access_token")
        if str(answer.get("token_type") or "").strip().lower() not in _BEARER_TYPES:
            raise self._failed("gave a token that is no bearer token")
        stated = re.fullmatch(r"\d{1,9}(?:\.\d+)?", str(answer.get("expires_in")))
        lifetime = float(stated[0]) if stated else _UNSTATED_LIFETIME_SECONDS
        margin = min(_RENEW_EARLY_SECONDS, lifetime / 4)
        self.token, self.previous_token = token, self.token
        self._renew_at, self._expires_at = asked_at + lifetime - 2 * margin, asked_at + lifetime - margin

    async def _ask(self) -> dict[str, object]:
        settings, secret = self._settings, self._settings.client_secret.get_secret_value()
        form = {"grant_type": "client_credentials", "scope": " ".join(settings.scopes), "audience": settings.audience}
        headers = USER_AGENT + b"Accept: application/json\r\nContent-Type: application/x-www-form-urlencoded\r\n"
        if settings.auth_method == "post":
            form |= {"client_id": settings.client_id, "client_secret": secret}
        else:
            # Section 2.3.1 form-encodes both before the Basic encoding, which takes one layer off again.
            userinfo = ":".join(quote_plus(quote_plus(part)) for part in (settings.client_id, secret))
            headers += basic_line(userinfo)
        body = urlencode({name: value for name, value in form.items() if value}).encode()
        with Lease(self._client.budget) as lease:
            response = Response(lease, _MAX_TOKEN_ANSWER_BYTES)
            target, timeout = settings.token_url.target, self._limits.card_timeout_seconds
            try:
                await self._pool.request("POST", target, headers, body, response, timeout, repeatable=True)
                answer = loads(response.take(), self._limits)
            except EgressError as error:
                about_tls = error.fault is Fault.TLS or error.blames_certificate
                raise self._failed(str(error), error.hint if about_tls else "") from error
            except GatewayError as error:
                if error.reason is Reason.OVERLOADED:
                    raise
                raise self._failed(f"was not asked: {error.url} {error.problem}", error.hint) from error
            except InvalidJson:
                answer = None
        answer = answer if type(answer) is dict else {}
        if response.status != 200:
            # Only the error's code is repeated: its description may quote the secret.
            code = answer.get("error")
            known = type(code) is str and re.fullmatch(r"[a-z_]{1,40}", code) and code != secret
            raise self._failed(f"answered {response.status}" + (f" ({code})" if known else ""))
        return answer

    def _failed(self, happened: str, hint: str = "") -> GatewayError:
        url = str(self._settings.token_url)
        hint = hint or "Check oauth2 for this agent: token_url, client_id, client_secret, scopes and auth_method."
        return GatewayError(
            Reason.CREDENTIALS_FAILED, f"The token URL {url} {happened}.", hint, url=url, transient=True
        )


class Credentials:
    def __init__(self, settings: AgentSettings) -> None:
        self.tokens: TokenSource | None = None
        self.call_lines = header_lines(settings.headers)
        for_cards = {name.lower(): (name, value) for name, value in (settings.headers | settings.card_headers).items()}
        self.card_lines = header_lines(dict(for_cards.values()))
        self.header_names = frozenset(
            [*map(str.lower, settings.headers), *(["authorization"] if settings.oauth2 else [])]
        )
        """The headers that are set on every call, in lower case."""
        headers = (*settings.headers.values(), *settings.card_headers.values())
        self._secrets = [secret.get_secret_value() for secret in headers]
        for pair in settings.endpoint.query.split("&") if settings.endpoint else ():
            self._secrets += {value := pair.partition("=")[2], unquote(value)}
        if login := settings.endpoint and settings.endpoint.userinfo:
            self._secrets += [basic_credentials(login).decode(), unquote(login.partition(":")[2])]

    def scrubbed(self, value: Any) -> Any:
        """Part of an agent's error, without our secrets in it. Some agents quote the key that they refuse."""
        if type(value) is dict:
            return {self.scrubbed(key): self.scrubbed(item) for key, item in value.items()}
        if type(value) is list:
            return [self.scrubbed(item) for item in value]
        if type(value) is str:
            # A call that is answered now may have been sent before the token was renewed.
            tokens = (self.tokens.token, self.tokens.previous_token) if self.tokens else ()
            for secret in (*self._secrets, *tokens):
                # A short value, such as a version number, would match ordinary text.
                if len(token := secret.rpartition(" ")[2]) >= 6:
                    value = value.replace(token, "[redacted]")
        return value
