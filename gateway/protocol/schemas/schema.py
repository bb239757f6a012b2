"""A schema: every canonical object, with one dialect's variations applied."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gateway.protocol.errors import Malformed
from gateway.protocol.quirks import bare_event_key
from gateway.protocol.schemas.context import CodecContext, Json
from gateway.protocol.schemas.objects import EVENT_BY_WRAPPER, EVENTS, OBJECTS, FieldType
from gateway.protocol.schemas.repair import Repairer
from gateway.protocol.schemas.shape import Variation, shape
from gateway.protocol.schemas.values import STRUCT, Codec, enum, list_of
from gateway.protocol.states import ROLES, STATES

# These keys show that an object which could be read has been spelt for another schema, at least in part.
_OTHER_SPELLINGS = frozenset({"kind", "parts", "content", "file", "raw", "url", "bytes", "uri"})
_UNREAD = Codec(lambda wire, context: {})


class Schema:
    def __init__(
        self,
        variations: Mapping[str, Variation],
        *,
        column: int,
        tagged: bool,
        tenants: bool,
        carries: tuple[str, ...] = (),
    ) -> None:
        """`column` picks the spelling of states and roles. A tagged schema writes events bare, with a `kind`.

        `carries` names fields with no canonical place that this schema takes from another all the same.
        """
        self._tagged, self._carries = tagged, carries
        self.repair = Repairer(variations, column, tagged).repair
        self.codecs = {"Role": enum(ROLES, column), "State": enum(STATES, column), "Card": STRUCT, "Any": _UNREAD}
        for name, fields in OBJECTS.items():
            variation = variations.get(name, Variation())
            if tagged:
                variation = replace(variation, ignores=(*variation.ignores, "kind"))
            if "tenant" in fields and not tenants:
                variation = replace(variation, lacks=(*variation.lacks, "tenant"))
            self.codecs[name] = shape(
                name, {key: self._codec(kind) for key, kind in fields.items()}, variation, not tagged
            )
        self.codecs["Event"] = self._one_of(EVENTS)
        self.codecs["SendResult"] = self._one_of(("task", "message"))

    def read(self, name: str, wire: Any, context: CodecContext) -> Any:
        """The canonical form of an object, whichever schema its parts are spelt in. Raises Malformed."""
        read = self.codecs[name].read
        try:
            value = read(wire, context)
        except Malformed:
            pass
        else:
            if not context.unknown_fields or _OTHER_SPELLINGS.isdisjoint(each.key for each in context.unknown_fields):
                return value
        context.unknown_fields.clear()
        context.files.clear()
        return read(self.repair(name, wire, context), context)

    def write(self, name: str, value: Json, context: CodecContext) -> Any:
        """The wire form of a canonical object, which is used up by this."""
        write = self.codecs[name].write
        wire = write(value, context) if write else value
        if context.unknown_fields:
            context.restore_unknown(self, self._carries)
        return wire

    def _codec(self, kind: FieldType) -> Codec:
        if kind == ["Part"]:
            return _parts(self.codecs["Part"], self._tagged)
        if isinstance(kind, list):
            return list_of(self._codec(kind[0]))
        return self.codecs[kind] if isinstance(kind, str) else kind

    def _one_of(self, keys: Iterable[str]) -> Codec:
        tagged = self._tagged
        codecs = {key: self.codecs[EVENTS[key][0]] for key in keys}
        by_kind = {EVENTS[key][1]: key for key in codecs}
        by_wrapper = {spelling: key for spelling, key in EVENT_BY_WRAPPER.items() if key in codecs}
        read_wrapped = shape("Event", codecs, Variation(), is_proto=False).read
        wanted = "must be one of: " + ", ".join(EVENTS[key][0] for key in codecs)

        def read(wire: Any, context: CodecContext) -> Json:
            if type(wire) is not dict:
                raise Malformed(wanted)
            key = by_kind.get(kind) if type(kind := wire.get("kind")) is str else None
            if key is None:
                if len(wire) == 1:
                    for wrapper, inner in wire.items():
                        if key := by_wrapper.get(wrapper):
                            return {key: codecs[key].read(inner, context)}
                key = bare_event_key(wire)
            if key in codecs:
                return {key: codecs[key].read(wire, context)}
            event: Json = read_wrapped(wire, context)
            if len(event) != 1:
                raise Malformed(wanted)
            return event

        def write(event: Json, context: CodecContext) -> Json:
            ((key, inner),) = event.items()
            if write_inner := codecs[key].write:
                write_inner(inner, context)
            return inner if tagged else event

        return Codec(read, write if any(codec.write for codec in codecs.values()) else None)


def _parts(part: Codec, tagged: bool) -> Codec:
    """Most parts are a text and nothing else, which is the same in every schema but for the tag."""
    read_any, write_any = list_of(part).read, part.write
    size, tag = (2, "kind") if tagged else (1, "text")

    def read(wire: Any, context: CodecContext) -> Any:
        if type(wire) is not list:
            return read_any(wire, context)
        parts = []
        for item in wire:
            if type(item) is not dict or len(item) != size or type(item.get("text")) is not str or tag not in item:
                return read_any(wire, context)
            parts.append({"text": item["text"]})
        return parts

    def write(parts: list[Json], context: CodecContext) -> list[Json]:
        for item in parts:
            if write_any and (len(item) != 1 or "text" not in item):
                write_any(item, context)
            elif tagged:
                item["kind"] = "text"
        return parts

    return Codec(read, write if write_any else None)
