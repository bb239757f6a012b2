"""Finds the interfaces that a card declares, and decides which of them the gateway can call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from gateway.protocol.bindings import grpc
from gateway.protocol.bindings.dialect import Binding, Dialect
from gateway.protocol.cards.reading import CARD_PATHS, field, items, normalized, text
from gateway.protocol.dialects import dialect_of
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.schemas import Json
from gateway.protocol.text import quoted
from gateway.protocol.urls import Url, bracketed, grpc_url, ip_of, is_loopback, shown
from gateway.protocol.versions import major_minor, spoken_as

MAX_INTERFACES = 32
ORIGIN_HINT = "set use_card_origin for this agent (or pass --use-card-origin) to call it where its card was found"

# These patterns match a binding's name after `normalized` has removed case and punctuation.
_BINDINGS: dict[Binding, re.Pattern[str]] = {
    "jsonrpc": re.compile(r"(?:https?)?jsonrpc(?:v?20?)?(?:(?:over)?https?)?"),
    "rest": re.compile(r"https?json(?:rest)?|(?:https?)?rest(?:json)?"),
    "grpc": re.compile(r"grpc"),
}
_TEMPLATE = re.compile(r"[<>{}]|%7[Bb]|\$[A-Z_]|__[A-Z][A-Z_]*__|YOUR[-_]|REPLACE[-_]")
# use_card_origin replaces this part of a URL. It need not be valid: http://localhost:${PORT} and {{base_url}} match.
_ORIGIN = re.compile(rf"(?i:https?)://[^/?#]*|\$?(?:{_TEMPLATE.pattern})[^/?#]*(?://[^/?#]*)?")
_GRPC_HOST = re.compile(r"(\w+://+)?(?:\[[^\]]*\]|[^:/]*)")
_PLACEHOLDER_HOST = re.compile(
    r"(?:^|[._-])(?:replace[-_]?(?:with|me|this)|change[-_]?me|placeholder|your[-_]?(?:[a-z]+[-_])?"
    r"(?:domain|host|hostname|server|app|agent|url|site|project|service|deployment|company|username|subdomain))"
    r"(?:$|[._-])|^(?:todo|tbd|undefined|null|none)$"
)
MADE_UP_ADDRESS_KEY = re.compile(
    r"endpoint|interface|^(?!(?-i:url)$)(?:services|transports"
    r"|(?:(?:a2a|agent|api|base|server|service|(?:json)?rpc)[_-]?)?ur[il]s?)$",
    re.I,
)
# When no entry is usable, the first of these reasons is reported: its entry came closest to being usable.
MISS_PRIORITY = (Reason.INVALID_ENDPOINT, Reason.UNSUPPORTED_VERSION, Reason.UNSUPPORTED_BINDING, Reason.NO_ENDPOINT)


class ListItem(NamedTuple):
    """The place of an interface in one of the card's two lists."""

    list_name: Literal["supportedInterfaces", "additionalInterfaces"]
    number: int


class Declared(NamedTuple):
    """An interface as the card declares it, before any check."""

    item: ListItem | None
    """None for the card's top-level `url`."""
    url: Any
    binding: str
    """The binding in the card's spelling. It is empty if the entry has only a `made_up_type`."""
    version: str
    """The version as major.minor. It is a guess unless `certain` is set."""
    certain: bool
    tenant: str = ""
    made_up_type: str = ""
    """The entry's `type`, a field that A2A does not define."""

    @property
    def url_field(self) -> str:
        """The name of the entry's URL field, for messages."""
        return f"{self.item.list_name}[{self.item.number}].url" if self.item else "url"

    @property
    def known_binding(self) -> Binding | None:
        name = normalized(self.binding)
        return next((binding for binding, spellings in _BINDINGS.items() if spellings.fullmatch(name)), None)


@dataclass(frozen=True, slots=True)
class Interface:
    url: Url
    written: str
    """The URL as the card spells it, without its secrets."""
    dialect: Dialect
    tenant: str = ""
    certain: bool = True


def declared_interfaces(card: Json) -> list[Declared]:
    """Return every interface that the card declares in a standard field, in the card's order."""
    return list(_declared(card))


def _declared(card: Json) -> Iterator[Declared]:
    stated = field(card, "protocolVersion")
    overall = _version_of(card)
    supported = items(card, "supportedInterfaces")
    for index, entry in enumerate(supported[:MAX_INTERFACES]):
        own = _version_of(entry)
        yield _entry(ListItem("supportedInterfaces", index), entry, own or overall or "1.0", bool(own))
    version = overall or "0.3"
    # A card in the shape of 0.3 that claims 1.x has often had only its number changed.
    certain = not stated if overall is None else bool(supported) or not overall.startswith("1.")
    if field(card, "url") is not None:
        yield Declared(None, field(card, "url"), text(card, "preferredTransport") or "JSONRPC", version, certain)
    for index, entry in enumerate(items(card, "additionalInterfaces")[:MAX_INTERFACES]):
        own = _version_of(entry)
        yield _entry(ListItem("additionalInterfaces", index), entry, own or version, bool(own) or certain)


def _version_of(holder: Any) -> str | None:
    return major_minor(text(holder, "protocolVersion"))


def _entry(item: ListItem, entry: Any, version: str, certain: bool) -> Declared:
    made_up_type = text(entry, "type")
    binding = text(entry, "protocolBinding") or text(entry, "transport") or ("" if made_up_type else "JSONRPC")
    return Declared(item, field(entry, "url"), binding, version, certain, text(entry, "tenant"), made_up_type)


def usable_interfaces(
    card: Json,
    where: str,
    card_url: Url | None,
    *,
    use_card_origin: bool = False,
    endpoint: Url | None = None,
    dialect: Dialect | None = None,
) -> list[Interface]:
    """Return the card's usable interfaces, best first, or raise the miss.

    `where` names the card in messages, and may be empty. `endpoint` and `dialect` override what the card says.
    """
    entries = declared_interfaces(card)
    if dialect:
        entries.sort(
            key=lambda entry: (entry.known_binding != dialect.binding, spoken_as(entry.version) != dialect.version)
        )
        entries = [entry._replace(binding=dialect.binding, version=dialect.version, certain=True) for entry in entries]
    if endpoint:
        return [_at_endpoint(entries, endpoint, dialect)]
    usable, misses = [], []
    for entry in entries:
        try:
            interface = interface_of(entry, where, card_url, use_card_origin)
            if interface.dialect.binding == "grpc" and not grpc.is_installed():
                problem = f"is for the binding {quoted(entry.binding)}"
                raise _miss(entry, where, Reason.UNSUPPORTED_BINDING, problem, grpc.INSTALL_HINT)
            usable.append(interface)
        except GatewayError as miss:
            misses.append(miss.without_traceback())
    if usable:
        usable.sort(key=lambda interface: interface.dialect.binding == "grpc")
        return usable[:1] if dialect else list(dict.fromkeys(usable))
    misses = [miss for miss in misses if miss.reason is not Reason.NO_ENDPOINT]
    raise min(misses, key=lambda miss: MISS_PRIORITY.index(miss.reason)) if misses else _no_endpoint(card, where)


def _miss(entry: Declared, where: str, reason: Reason, problem: str, hint: str) -> GatewayError:
    detail = f"In the {_card_at(where)}, {entry.url_field} {problem}."
    return GatewayError(reason, detail, hint, url=where, problem=problem)


def interface_of(entry: Declared, where: str, card_url: Url | None, use_card_origin: bool = False) -> Interface:
    """Return the interface for one entry, or raise the reason why it is unusable, whichever extras are installed."""
    miss = partial(_miss, entry, where)
    written = entry.url.strip() if type(entry.url) is str else entry.url
    if written is None or written == "":
        raise miss(Reason.NO_ENDPOINT, "is empty", "Give it the agent's URL.")
    if not (binding := entry.known_binding):
        hint = 'Add an interface with "protocolBinding": "JSONRPC" or "HTTP+JSON", or set dialect for this agent.'
        offered = quoted(entry.binding) if entry.binding else f"of type {quoted(entry.made_up_type)}"
        raise miss(Reason.UNSUPPORTED_BINDING, f"is for the binding {offered}", hint)
    if not (version := spoken_as(entry.version)):
        hint = "A2A 0.2, 0.3 and 1.x are supported. If the agent speaks one of them, set dialect for this agent."
        raise miss(Reason.UNSUPPORTED_VERSION, f"is for A2A {entry.version}", hint)
    hint = "Put the agent's public URL in the card, or set endpoint for this agent."
    if type(written) is not str:
        raise miss(Reason.INVALID_ENDPOINT, "is not a string", hint)
    if binding == "grpc":
        hint = "Put the agent's public host:port in the card, or set endpoint and dialect for this agent."
        if written.startswith("/"):
            raise miss(Reason.INVALID_ENDPOINT, f"is {quoted(shown(written))}, which names no host", hint)
        if card_url and use_card_origin:  # gRPC has a port of its own, so only the host is replaced
            written = _GRPC_HOST.sub(lambda match: (match[1] or "") + bracketed(card_url.host), written, count=1)
    elif card_url and written.startswith("/"):
        written = (f"{card_url.scheme}:" if written.startswith("//") else card_url.origin) + written
    if binding != "grpc" and (origin := _ORIGIN.match(written)):
        if card_url and use_card_origin:
            login = f"{card_url.userinfo}@" if card_url.userinfo else ""
            written = f"{card_url.scheme}://{login}{card_url.authority}{written[origin.end() :]}"
        else:
            hint = f"Put the agent's public URL in the card, or {ORIGIN_HINT}."
    try:
        url = Url.parse(grpc_url(written) if binding == "grpc" else written)
    except ValueError as error:
        problem = "a placeholder" if _TEMPLATE.search(written) else f"no usable URL: {error}"
        raise miss(Reason.INVALID_ENDPOINT, f"is {quoted(shown(written))}, which is {problem}", hint) from error
    if problem := _problem_with(url, written, card_url, binding):
        raise miss(Reason.INVALID_ENDPOINT, f"is {shown(written)}, which {problem}", hint)
    if entry.tenant in (".", ".."):
        raise miss(Reason.INVALID_ENDPOINT, f"has the tenant {quoted(entry.tenant)}", "Fix the tenant in the card.")
    return Interface(url, shown(written), dialect_of(binding, version), entry.tenant, entry.certain)


def _problem_with(url: Url, written: str, card_url: Url | None, binding: Binding) -> str:
    # The host that served the card exists, so it is no placeholder even if its name looks like one.
    same_host = card_url is not None and card_url.host == url.host
    if _TEMPLATE.search(shown(written).partition("?")[0]) or (not same_host and _PLACEHOLDER_HOST.search(url.host)):
        return "is a placeholder"
    path = url.path.rstrip("/")
    if path.endswith(CARD_PATHS) or (same_host and card_url and card_url.path == path and path.endswith(".json")):
        return "is the address of the card itself"
    if (ip := ip_of(url.host)) and ip.is_unspecified:
        return "is an address to listen on, not one to call"
    if card_url and is_loopback(url.host) and not is_loopback(card_url.host):
        return "is loopback, although the card comes from another host"
    if card_url and card_url.scheme == "https" and url.scheme == "http" and binding != "grpc":
        return "is plain http, although the card came over https"
    return ""


def _at_endpoint(entries: list[Declared], endpoint: Url, dialect: Dialect | None) -> Interface:
    """Give a configured endpoint the dialect and tenant of an entry of the card, preferring one with the same path."""
    configured = Interface(endpoint, str(endpoint), dialect or dialect_of("jsonrpc", "1.0"), certain=bool(dialect))
    path = endpoint.path.rstrip("/")
    for entry in sorted(entries, key=lambda entry: not str(entry.url).rstrip("/").endswith(path)):
        # A configured endpoint is one of gRPC only if `dialect` says so.
        binding = entry.known_binding if dialect or entry.known_binding != "grpc" else None
        if binding and (version := spoken_as(entry.version)):
            tenant = "" if entry.tenant in (".", "..") else entry.tenant
            return replace(configured, dialect=dialect_of(binding, version), tenant=tenant, certain=entry.certain)
    return configured


def _card_at(where: str) -> str:
    return f"card at {where}" if where else "card"


def _no_endpoint(card: Json, where: str) -> GatewayError:
    standard = ("supportedinterfaces", "additionalinterfaces")
    keys = [key for key in card if MADE_UP_ADDRESS_KEY.search(key) and key.replace("_", "").lower() not in standard]
    detail = f"The {_card_at(where)} gives no address in supportedInterfaces, url or additionalInterfaces."
    if keys:
        detail += f" It has {', '.join(map(quoted, keys[:5]))}, which A2A does not define and clients do not read."
    hint = (
        'Add "supportedInterfaces": [{"url": "https://...", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}] '
        'to the card ("url" in 0.3), or set endpoint for this agent.'
    )
    return GatewayError(Reason.NO_ENDPOINT, detail, hint, url=where)
