"""Which headers and query parameters cross the gateway, in each direction."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from urllib.parse import quote, urlencode

from gateway.discovery.routes import Route
from gateway.net.client import USER_AGENT
from gateway.net.policy import Zone
from gateway.net.response import Response
from gateway.relay.exchange import Exchange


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
_CREDENTIALS = _names("authorization x-api-key")
_NEVER_SENT = (
    _HOP_BY_HOP
    | _ABOUT_THE_BODY
    | _names("host accept accept-encoding expect range if-range if-none-match if-modified-since a2a-version")
    | _names("forwarded x-real-ip set-cookie a2a-gateway-key")
)
_NEVER_SENT_PREFIXES = (b"a2a-gateway-", b"x-forwarded-")
_ALWAYS_SENT = _TRACING | _names("via accept-language content-language")
# Clients add these by themselves, so holding them back is not worth a report.
_USUAL_PREFIXES = (b"sec-", b"accept-", b"cache-control", b"pragma", b"origin", b"referer", b"dnt", b"priority")

_ALWAYS_RETURNED = _TRACING | _names("www-authenticate retry-after content-language")
# These would speak for the gateway's own origin, or lead the caller past it.
_NEVER_RETURNED = (
    _HOP_BY_HOP
    | _ABOUT_THE_BODY
    | _names("date server set-cookie a2a-version location content-location link refresh alt-svc etag last-modified")
    | _names("cache-control expires age vary strict-transport-security clear-site-data accept-ranges forwarded")
)
_NEVER_RETURNED_PREFIXES = (*_NEVER_SENT_PREFIXES, b"access-control-", b"x-accel-")


_Rule = Literal["pass", "drop", "credential", "extensions", "user-agent", "connection", "report"]


@dataclass(frozen=True, slots=True)
class _Rules:
    by_name: dict[bytes, _Rule]
    passes_all: bool
    listed: frozenset[bytes]


@lru_cache(256)
def _rules(passes_all: bool, listed: tuple[str, ...], credentials: frozenset[str], replaced: frozenset[str]) -> _Rules:
    forwarded = frozenset(name.lower().encode() for name in listed)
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
    return _Rules({name: rule for names, rule in layers for name in names}, passes_all, forwarded)


def _rules_of(route: Route) -> _Rules:
    agent, source = route.agent, route.source
    passes_all = route.trusted and (agent.configured or source.zone is Zone.PRIVATE)
    rules = _rules(passes_all, agent.settings.forward_headers, source.credential_headers, route.injected_credentials)
    route.header_rules = rules
    return rules


def for_agent(exchange: Exchange, route: Route) -> None:
    """Work out what of the caller's headers and query goes with the call. Raises `credentials_withheld`."""
    rules: _Rules = route.header_rules or _rules_of(route)
    if not route.trusted and route.injected_credentials:
        raise route.withheld("the configured credential")
    rule_for, user_agent = rules.by_name.get, USER_AGENT
    lines, per_hop = [], None
    for name, value in exchange.headers:
        rule = rule_for(lowered := name.lower())
        if rule == "drop":
            continue
        if rule is None:
            if lowered.startswith(_NEVER_SENT_PREFIXES):
                continue
            if not rules.passes_all:
                if not lowered.startswith(_USUAL_PREFIXES):
                    exchange.dropped[f"header:{lowered.decode('latin-1')}"] = "header"
                continue
        elif rule == "user-agent":
            user_agent = b""
        elif rule == "connection":
            if value != b"keep-alive":
                per_hop = (per_hop or ()) + tuple(token.strip() + b":" for token in value.lower().split(b","))
            continue
        elif rule == "credential":
            if not route.trusted:
                raise route.withheld(f"the header {name.decode('latin-1')}")
        elif rule == "extensions":
            name = route.dialect.extensions_header.encode()
        elif rule == "report":
            exchange.dropped[f"header:{lowered.decode()}"] = "header"
            continue
        lines.append(b"%b: %b\r\n" % (name, value))
    if per_hop:
        lines = [line for line in lines if not line.lower().startswith(per_hop)]
    exchange.sent_headers = user_agent + b"".join(dict.fromkeys(lines))
    if exchange.call.other_query:
        exchange.sent_query = _query(exchange, route, rules)


def _query(exchange: Exchange, route: Route, rules: _Rules) -> str:
    passed = []
    for name, value in exchange.call.other_query:
        is_credential = name in route.source.credential_parameters
        if is_credential and not route.trusted:
            raise route.withheld(f"the query parameter {name}")
        if is_credential or rules.passes_all:
            passed.append((name, value))
        else:
            exchange.dropped[f"query:{name}"] = "query"
    return urlencode(passed, quote_via=quote)


def for_caller(exchange: Exchange, route: Route, response: Response) -> None:
    if response.headers.keys() <= _NEVER_RETURNED:
        exchange.reply_headers = ()
        return
    rules: _Rules = route.header_rules
    per_hop = {token.strip() for token in response.headers.get(b"connection", b"").lower().split(b",")}
    passed = []
    for name, value in response.fields:
        if name in _NEVER_RETURNED or name in per_hop or name.startswith(_NEVER_RETURNED_PREFIXES):
            continue
        text = route.agent.credentials.scrubbed(value.decode(errors="replace"))
        if name in _EXTENSIONS:
            passed.append((exchange.call.dialect.extensions_header, text))
        elif rules.passes_all or name in _ALWAYS_RETURNED or name in rules.listed:
            passed.append((name.decode("latin-1"), text))
    exchange.reply_headers = list(dict.fromkeys(passed))
