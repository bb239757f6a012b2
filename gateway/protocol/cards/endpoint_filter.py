"""Takes the addresses of an agent's endpoint out of free-form JSON, since they would lead callers past the gateway.

A string is such an address if it names one of the agent's interfaces, or if it stands under a key that means an
endpoint and is relative or on the agent's host. At the top of a card, any address under such a key counts.
Only the innermost field or list item is removed, along with the containers that this leaves empty.
"""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from gateway.protocol.cards.interfaces import MADE_UP_ADDRESS_KEY, declared_interfaces
from gateway.protocol.schemas import Json
from gateway.protocol.urls import Url, identity

# A key with one of these words links to something else than the endpoint, even if it is called `token_endpoint`.
_LINK_WORDS = frozenset(
    {"doc", "docs", "documentation", "icon", "logo", "provider", "homepage", "website"}
    | {"oauth", "oidc", "openid", "issuer", "audience", "jwks", "userinfo", "introspection"}
    | {"token", "authorization", "authorize", "refresh", "revocation", "revoke"}
)
_WORD = re.compile(r"[A-Z]+[a-z]*|[a-z]+")
_BINDING_KEY = re.compile(r"a2a|rpc|rest|http|agent|message|task|stream|endpoint", re.I)
_PLAIN_URL_KEY = re.compile(r"ur[il]s?", re.I)

# The possessive quantifiers and the lookbehinds keep these patterns from reading any character more than a few times.
_HOST = r"(?<![\w.-])[\w.-]++|\[[0-9a-f:.]++\]"
_LOCATION = re.compile(
    rf"(?P<slashes>//(?:[^\s/@]*+@)?)?(?P<host>{_HOST})(?::(?P<port>[0-9]{{1,5}}))?(?P<path>/[^\s\"'`<>()\[\],;?#]*+)?",
    re.I,
)
_ANY_ADDRESS = re.compile(
    r"://"  # an absolute URL
    r"|(?<!\S)\.{0,2}/\S|^/$"  # a relative one, also in "POST /rpc"
    rf"|^(?![0-9]++:)(?:{_HOST}):[0-9]{{1,5}}(?:/|$)"  # host:port, but no time of day
    r"|^(?:[\w-]++\.)++[a-z]++/",  # a URL without its scheme
    re.I,
)
# What HTTP+JSON adds to an interface's URL to send a message.
_ROUTE = re.compile(r"(?:/v1)?(?:/message:(?:send|stream))?$")
_DROPPED = object()


class _Meaning(Enum):
    """What a key says about the strings under it."""

    NOTHING = auto()
    ENDPOINT = auto()
    """An endpoint of something, which may be a third party's, as in an extension's params."""
    AGENTS_ENDPOINT = auto()
    LINK = auto()


class _Location(NamedTuple):
    """An address, without the parts that vary between its spellings: scheme, login, default port and query."""

    host: str
    port: str
    path: str | None
    """None stands for the host and port as a whole."""


class EndpointFilter:
    def __init__(self, card: Json, endpoints: Iterable[Url] = ()) -> None:
        """`endpoints` are the URLs that the gateway calls, which settings can make differ from those in the card."""
        urls = [entry.url.strip() for entry in declared_interfaces(card) if type(entry.url) is str]
        urls += [url.origin + url.path for url in endpoints]
        self._relative_urls = {url for url in urls if url.startswith("/") and url != "/"}
        own = {location for url in urls for location in _locations(url)}
        self._locations = {each._replace(path=path) for each in own for path in (each.path or "", None)}
        self._hosts = {location.host for location in own}

    def apply(self, fields: Json, is_card: bool = False) -> Json:
        """Return these fields without the addresses of the endpoint."""
        kept = self._filtered(fields, None if is_card else _Meaning.NOTHING)
        return kept if type(kept) is dict else {}

    def _filtered(self, value: Any, meaning: _Meaning | None) -> Any:
        kept: Json | list[Any]
        if type(value) is dict:
            kept = {
                key: member
                for key in value
                if not self._is_endpoint(key, meaning)
                and (member := self._filtered(value[key], _meaning_of(key, meaning))) is not _DROPPED
            }
        elif type(value) is list:
            kept = [item for each in value if (item := self._filtered(each, meaning)) is not _DROPPED]
        else:
            return _DROPPED if type(value) is str and self._is_endpoint(value.strip(), meaning) else value
        return _DROPPED if value and not kept else kept

    def _is_endpoint(self, text: str, meaning: _Meaning | None) -> bool:
        if meaning is _Meaning.LINK:
            return False
        if meaning in (_Meaning.ENDPOINT, _Meaning.AGENTS_ENDPOINT):
            if text.lower() in self._hosts:
                return True
            hosts = {location.host for location in _locations(text)} if "://" in text else None
            is_foreign = meaning is _Meaning.ENDPOINT and hosts and self._hosts.isdisjoint(hosts)
            if _ANY_ADDRESS.search(text) and not is_foreign:
                return True
        return text in self._relative_urls or not self._locations.isdisjoint(_locations(text))


def _meaning_of(key: str, outer: _Meaning | None) -> _Meaning:
    """Return the meaning of a key, given that of the key around it, if there is one."""
    if outer in (_Meaning.ENDPOINT, _Meaning.AGENTS_ENDPOINT, _Meaning.LINK) and _PLAIN_URL_KEY.fullmatch(key):
        return outer
    if not _LINK_WORDS.isdisjoint(map(str.lower, _WORD.findall(key))):
        return _Meaning.LINK
    if outer is _Meaning.AGENTS_ENDPOINT:
        return outer if _BINDING_KEY.search(key) else _Meaning.ENDPOINT
    if outer is _Meaning.ENDPOINT or MADE_UP_ADDRESS_KEY.search(key.removeprefix("x-")):
        return _Meaning.ENDPOINT if outer else _Meaning.AGENTS_ENDPOINT
    return _Meaning.NOTHING


def _locations(text: str) -> Iterator[_Location]:
    """Yield each address in a text. A host name alone is no address."""
    if "/" not in text and ":" not in text:
        return
    for slashes, host, port, path in map(re.Match.groups, _LOCATION.finditer(text)):
        if slashes or port or path:
            host, path = identity(host.lower().strip("[].")), _ROUTE.sub("", (path or "").rstrip("/.:"))
            other_port = "" if port in (None, "80", "443") else port
            yield _Location(host, other_port, None if port and not path else path)
