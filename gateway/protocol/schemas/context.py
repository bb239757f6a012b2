"""What reading one payload found, besides its canonical form."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.protocol.text import snake_case

Json = dict[str, Any]

UNKNOWN_FIELD = "unknown"
ABSENT: Any = object()
"""No JSON value at all, as opposed to null."""


class UnknownField(NamedTuple):
    """A field with no place in the canonical form, set aside for a receiver of the sender's schema."""

    owner: Json
    group: str
    key: str
    value: Any
    name: str
    """What to report if it is dropped; empty when nothing is lost by that."""
    standard: bool


class CodecContext:
    __slots__ = ("dropped", "files", "schema", "source_bytes", "strict", "unknown_fields")

    def __init__(self, schema: object, dropped: dict[str, str], source_bytes: int = 0, strict: bool = False) -> None:
        self.schema = schema
        self.source_bytes = source_bytes
        """A bound on the text that the payload was read from."""
        self.strict = strict
        """Requests are held to their schema. An answer is paid for already, so only what is unusable fails it."""
        self.dropped = dropped
        """The name of each lost field, with a label for it from a closed set."""
        self.unknown_fields: list[UnknownField] = []
        self.files: list[tuple[Json, Json]] = []
        """Each part that holds inline bytes, in the canonical form and as it came."""

    def drop(self, name: str) -> None:
        self.dropped[name] = name

    def keep(self, owner: Json, key: str, value: Any, name: str = "") -> None:
        self.unknown_fields.append(UnknownField(owner, "", key, value, name, True))

    def restore_unknown(self, schema: object, carries: Container[str] = ()) -> None:
        """Once the payload is written in `schema`, put back the kept fields that it `carries`, and report the rest."""
        for owner, group, key, value, name, standard in self.unknown_fields:
            if schema is self.schema or (standard and name in carries):
                (owner.setdefault(group, {}) if group else owner)[key] = value
            elif name and value not in (None, "", [], {}):
                self.dropped[name] = name if standard else UNKNOWN_FIELD
        self.unknown_fields.clear()


@dataclass(slots=True)
class Payload:
    """The params of a request, a result or an event. Writing it in a schema uses it up."""

    value: Json
    """The canonical form. It holds little or nothing of a payload that could not be read."""
    context: CodecContext
    wire: Any = ABSENT
    """The payload as it came, for a receiver that shares the sender's schema."""

    def forms(self, event_key: str = "") -> list[Json]:
        """The object in each of the forms that a change must be made in. `event_key` names it within an event."""
        canonical = self.value[event_key] if event_key else self.value
        if self.wire is ABSENT:
            return [canonical]
        wrapped = self.wire.get(event_key) or self.wire.get(snake_case(event_key))
        return [canonical, wrapped if type(wrapped) is dict else self.wire]
