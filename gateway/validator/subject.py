"""The input of the rules: a card, the gateway's verdict on each of its interfaces, and the live checks' results."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from gateway.protocol.cards.interfaces import Declared, Interface, declared_interfaces, interface_of, usable_interfaces
from gateway.protocol.cards.reading import items
from gateway.protocol.errors import GatewayError
from gateway.protocol.schemas import Json
from gateway.protocol.text import snake_case
from gateway.protocol.urls import Url
from gateway.validator.places import MAX_ITEMS, Path

_BINDING_FIELDS = {"supportedInterfaces": "protocolBinding", "additionalInterfaces": "transport"}
_GRPC_TARGET = re.compile(r"(?:dns:///)?[^/?#@\s]+")

Outcome = Literal["a2a", "other_version", "needs_credentials", "open", "not_a2a", "blocked"]


class Served(NamedTuple):
    """How a card was served over HTTP."""

    hops: Sequence[Url]
    media_type: str
    seconds: float
    readable_by_browsers: bool
    at_current_path: str | None = None
    """If the card is only at agent.json, this says what agent-card.json does, such as "answers 404"."""


class Probed(NamedTuple):
    interface: Interface
    outcome: Outcome
    problem: str
    """A predicate about the endpoint, with its full stop. It is empty if nothing is wrong."""

    @property
    def is_grpc(self) -> bool:
        return self.interface.dialect.binding == "grpc"

    def sentence(self) -> str:
        return f"The endpoint {self.interface.written} {self.problem}"


class Entry(NamedTuple):
    """A declared interface, with either the usable `interface` or the `miss` that says why it is unusable."""

    declared: Declared
    interface: Interface | None
    miss: GatewayError | None

    @property
    def holder(self) -> Path:
        """The path of the object that holds the entry's `url`: the card itself, or an item of a list."""
        return self.declared.item or ()

    @property
    def url_path(self) -> Path:
        return (*self.holder, "url")

    @property
    def binding_path(self) -> Path:
        item = self.declared.item
        return (*item, _BINDING_FIELDS[item.list_name]) if item else ("preferredTransport",)

    @property
    def version_path(self) -> Path:
        return (*self.holder, "protocolVersion") if self.is_in_10_shape else ("protocolVersion",)

    @property
    def is_in_10_shape(self) -> bool:
        return self.declared.item is not None and self.declared.item.list_name == "supportedInterfaces"

    @property
    def is_grpc(self) -> bool:
        return self.declared.known_binding == "grpc"

    @property
    def has_url_for_grpc(self) -> bool:
        """Whether the gateway can read this gRPC address, but the SDKs cannot: they give it to gRPC as it is."""
        return bool(self.is_grpc and self.interface and not _GRPC_TARGET.fullmatch(self.declared.url))


@dataclass
class Subject:
    card: Json
    url: Url | None = None
    """Where the card was found."""
    served: Served | None = None
    probes: Sequence[Probed] = ()

    @cached_property
    def skills(self) -> list[tuple[int, Json]]:
        listed = items(self.card, "skills")[:MAX_ITEMS]
        return [(index, skill) for index, skill in enumerate(listed) if type(skill) is dict]

    def skills_with(self, *names: str) -> Iterator[tuple[int, Json]]:
        """Yield the skills that have one of these fields. `MAX_ITEMS` does not apply, so that no error is missed."""
        keys = {*names, *map(snake_case, names)}
        listed = enumerate(items(self.card, "skills"))
        return ((index, skill) for index, skill in listed if type(skill) is dict and not keys.isdisjoint(skill))

    @cached_property
    def entries(self) -> list[Entry]:
        return [self._entry(declared) for declared in declared_interfaces(self.card)]

    @cached_property
    def miss(self) -> GatewayError | None:
        """Why the card has no usable interface. The lack of the extra `grpc` is no fault of the card's."""
        if not any(entry.interface for entry in self.entries):
            try:
                usable_interfaces(self.card, "", self.url)
            except GatewayError as miss:
                return miss.without_traceback()
        return None

    @property
    def offers_grpc(self) -> bool:
        return any(entry.is_grpc and entry.interface for entry in self.entries)

    def path_of(self, interface: Interface) -> Path:
        """Return the path at which the card gives the URL of an interface."""
        same = [entry for entry in self.entries if entry.interface and entry.interface.url == interface.url]
        return min(same, key=lambda entry: entry.interface != interface).url_path if same else ()

    def _entry(self, declared: Declared) -> Entry:
        origin = self.url
        if origin and re.match(r"\s*http:", str(declared.url), re.I):
            origin = origin._replace(scheme="http")  # plain http has a rule of its own, wherever the card was found
        try:
            return Entry(declared, interface_of(declared, "", origin), None)
        except GatewayError as miss:
            return Entry(declared, None, miss.without_traceback())
