"""Which headers and query parameters cross the gateway, in each direction."""

from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Literal
from urllib.parse import quote, urlencode

from gateway.discovery.endpoints import Endpoint
from gateway.net.client import USER_AGENT
from gateway.net.policy import Zone
from gateway.protocol.bindings.dialect import Dialect, Query
from gateway.protocol.errors import Headers
from gateway.upstream.failures import withheld
from gateway.upstream.request import RawHeaders


def _names(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


_HOP_BY_HOP = _names(
    "connection keep-alive proxy-connection proxy-authenticate proxy-authorization te trailer transfer-encoding "
    "upgrade http2-settings"
)
# The body is rewritten, so nothing that describes its bytes holds any longer.
_ABOUT_THE_BODY = _names("content-type content-length content-encoding content-md5 content-digest repr-digest digest")
_EXTENSIONS = _names("a2a-extensions x-a2a-extensions")
_TRACING = _names(
    "traceparent tracestate baggage b3 x-b3-traceid x-b3-spanid x-b3-parentspanid x-b3-sampled x-b3-flags "
    "uber-trace-id x-amzn-trace-id x-cloud-trace-context x-request-id x-correlation-id"
)
_CREDENTIALS = _names("authorization x-api-key x-payment payment-signature")
_NEVER_SENT = (
    _HOP_BY_HOP
    | _ABOUT_THE_BODY
    | _names("host accept accept-encoding expect range if-range if-none-match if-modified-since a2a-version")
    | _names("forwarded x-real-ip set-cookie a2a-gateway-key")
)
_NEVER_SENT_AS_USUALLY_SPELT = frozenset(
    spelling for name in _NEVER_SENT - {b"connection"} for spelling in (name, name.title())
)
_NEVER_SENT_PREFIXES = (b"a2a-gateway-", b"x-forwarded-")
_ALWAYS_SENT = _TRACING | _names("via accept-language content-language")
# Clients add these by themselves, so holding them back is not worth a report.
_USUAL_PREFIXES = (b"sec-", b"accept-", b"cache-control", b"pragma", b"origin", b"referer", b"dnt", b"priority")

_PAYMENT = _names("payment-required payment-response payment-receipt x-payment-required x-payment-response")
_ALWAYS_RETURNED = _TRACING | _PAYMENT | _names("www-authenticate retry-after content-language")
# These would speak for the gateway's own origin, or lead the caller past it.
_NEVER_RETURNED = (
    _HOP_BY_HOP
    | _ABOUT_THE_BODY
    | _names("date server set-cookie a2a-version location content-location link refresh alt-svc etag last-modified")
    | _names("cache-control expires age vary strict-transport-security clear-site-data accept-ranges forwarded")
)
_NEVER_RETURNED_PREFIXES = (*_NEVER_SENT_PREFIXES, b"access-control-", b"x-accel-")

_NAME = itemgetter(0)

_Rule = Literal["pass", "drop", "credential", "extensions", "user-agent", "connection", "report"]


@lru_cache(256)
def _rules(forwarded: frozenset[bytes], credentials: frozenset[str], replaced: frozenset[str]) -> dict[bytes, _Rule]:
    """The rule for each header name that has one. Later layers win."""
    named = frozenset(name.encode(errors="replace") for name in credentials if not name.startswith(("a2a-", "x-forw")))
    layers: tuple[tuple[Iterable[bytes], _Rule], ...] = (
        (forwarded | _ALWAYS_SENT, "pass"),
        (_CREDENTIALS | named, "credential"),
        ({b"cookie"}, "credential" if b"cookie" in forwarded else "report"),
        ({b"user-agent"}, "user-agent"),
        (_EXTENSIONS, "extensions"),
        (_NEVER_SENT | {name.encode() for name in replaced}, "drop"),
        ({name for name in forwarded if name.startswith(_NEVER_SENT_PREFIXES)}, "drop"),
        ({b"connection"}, "connection"),
    )
    return {name: rule for names, rule in layers for name in names}


class HeaderFilter:
    """The rules for one endpoint. What is held back is named in `dropped`."""

    __slots__ = ("_endpoint", "_forwarded", "_passes_all", "_rules", "_trusted")

    def __init__(self, endpoint: Endpoint) -> None:
        agent, card = endpoint.agent, endpoint.card
        self._endpoint, self._trusted = endpoint, endpoint.trusted
        self._passes_all = endpoint.trusted and (agent.configured or card.zone is Zone.PRIVATE)
        self._forwarded = frozenset(name.lower().encode() for name in agent.settings.forward_headers)
        self._rules = _rules(self._forwarded, card.credential_headers, endpoint.injected_credentials)

    def for_agent(self, headers: RawHeaders, dropped: dict[str, str]) -> bytes:
        """The caller's headers that go with the call, as whole lines. Raises `credentials_withheld`."""
        if not self._trusted and self._endpoint.injected_credentials:
            raise withheld(self._endpoint, "the configured credential")
        rule_for, user_agent = self._rules.get, USER_AGENT
        lines, per_hop = [], None
        for name, value in headers:
            if name in _NEVER_SENT_AS_USUALLY_SPELT:
                continue
            rule = rule_for(lowered := name.lower())
            if rule is None:
                if lowered.startswith(_NEVER_SENT_PREFIXES):
                    continue
                if not self._passes_all:
                    if not lowered.startswith(_USUAL_PREFIXES):
                        dropped[f"header:{lowered.decode('latin-1')}"] = "header"
                    continue
            elif rule == "user-agent":
                user_agent = b""
            elif rule == "drop":
                continue
            elif rule == "connection":
                if value != b"keep-alive":
                    per_hop = (per_hop or ()) + tuple(token.strip() + b":" for token in value.lower().split(b","))
                continue
            elif rule == "credential":
                if not self._trusted:
                    raise withheld(self._endpoint, f"the header {name.decode('latin-1')}")
            elif rule == "extensions":
                name = self._endpoint.dialect.extensions_header.encode()
            elif rule == "report":
                dropped[f"header:{lowered.decode()}"] = "header"
                continue
            lines.append(b"%b: %b\r\n" % (name, value))
        if per_hop:
            lines = [line for line in lines if not line.lower().startswith(per_hop)]
        return user_agent + b"".join(dict.fromkeys(lines) if len(lines) > 1 else lines)

    def query_for_agent(self, query: Query, dropped: dict[str, str]) -> str:
        """Raises `credentials_withheld`."""
        passed = []
        for name, value in query:
            is_credential = name in self._endpoint.card.credential_parameters
            if is_credential and not self._trusted:
                raise withheld(self._endpoint, f"the query parameter {name}")
            if is_credential or self._passes_all:
                passed.append((name, value))
            else:
                dropped[f"query:{name}"] = "query"
        return urlencode(passed, quote_via=quote)

    def for_caller(self, fields: RawHeaders, caller: Dialect) -> Headers:
        if _NEVER_RETURNED.issuperset(map(_NAME, fields)):
            return ()
        per_hop = {token.strip() for token in dict(fields).get(b"connection", b"").lower().split(b",")}
        passed = []
        for name, value in fields:
            if name in _NEVER_RETURNED or name in per_hop or name.startswith(_NEVER_RETURNED_PREFIXES):
                continue
            text = self._endpoint.agent.credentials.scrubbed(value.decode(errors="replace"))
            if name in _EXTENSIONS:
                passed.append((caller.extensions_header, text))
            elif self._passes_all or name in _ALWAYS_RETURNED or name in self._forwarded:
                passed.append((name.decode("latin-1"), text))
        return list(dict.fromkeys(passed))
