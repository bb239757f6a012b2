"""Gives an object the spelling of one schema, where it has that of another or lacks a tag or a wrapper.

Agents that were ported by hand mix the versions at any depth. A repair touches only what it recognises, and returns
a copy, so the input stays as it came.
"""

from collections.abc import Mapping
from typing import Any

from gateway.protocol.quirks import bare_event_key
from gateway.protocol.schemas.context import CodecContext, Json
from gateway.protocol.schemas.objects import EVENT_BY_WRAPPER, EVENTS, OBJECTS
from gateway.protocol.schemas.shape import Variation
from gateway.protocol.schemas.values import is_rfc3339, utc_timestamp
from gateway.protocol.states import ROLES, STATES
from gateway.protocol.text import snake_case

_TAGS = dict(EVENTS.values())
_EVENT_BY_TAG = {tag: key for key, (_, tag) in EVENTS.items()}

# Each field of a file part, with its place in every schema.
_FILE_CONTENT = {
    "raw": ("raw", "file.bytes", "file.fileWithBytes", "file.file_with_bytes"),
    "url": ("url", "file.uri", "file.fileWithUri", "file.file_with_uri"),
}
_FILE_FIELDS = _FILE_CONTENT | {
    "mediaType": ("mediaType", "media_type", "file.mimeType", "file.mime_type"),
    "filename": ("filename", "file.name"),
}


class Repairer:
    def __init__(self, variations: Mapping[str, Variation], column: int, tagged: bool) -> None:
        """The arguments are those of the schema."""
        self._tagged = tagged
        self._part_names = variations["Part"].names
        self._own_content = {
            spelling
            for name in _FILE_CONTENT
            for spelling in (self._part_names.get(name, name), snake_case(self._part_names.get(name, name)))
        }
        self._parts_key = variations.get("Message", Variation()).names.get("parts", "parts")
        self._enums = {
            name: {spelling: row[column] for row in rows for spelling in row if spelling and row[column]}
            for name, rows in (("Role", ROLES), ("State", STATES))
        }
        self._members = {
            name: [
                (self._parts_key if (name, key) == ("Message", "parts*") else key.rstrip("!*"), member)
                for key, kind in fields.items()
                if isinstance(member := kind[0] if isinstance(kind, list) else kind, str)
            ]
            for name, fields in OBJECTS.items()
        }

    def repair(self, name: str, wire: Any, context: CodecContext) -> Any:
        """`name` is that of an object in `objects.OBJECTS`, or of an enum or a choice of objects."""
        if type(wire) is str:
            return self._enums[name].get(wire, wire) if name in self._enums else wire
        if type(wire) is not dict:
            return wire
        if name in ("Event", "SendResult"):
            return self._event(wire, context)
        if name == "Part":
            return self._part(dict(wire))
        if name == "Task" and len(wire) == 1 and type(wire.get("task")) is dict:
            wire = wire["task"]
        return self._object(name, dict(wire), context) if name in self._members else wire

    def _event(self, wire: Json, context: CodecContext) -> Json:
        tag = wire.get("kind")
        key = (_EVENT_BY_TAG.get(tag) if type(tag) is str else None) or bare_event_key(wire)
        wrapper = next((each for each in wire if each in EVENT_BY_WRAPPER and type(wire[each]) is dict), None)
        if key and EVENT_BY_WRAPPER.get(wrapper or "") != key:
            if tag != EVENTS[key][1] and (tag is not None or (key == "task" and "final" in wire)):
                return wire  # it is an extension's own kind of event, or could be either of two
            inner = self._object(EVENTS[key][0], dict(wire), context)
            return inner if self._tagged else {key: inner}
        if wrapper is None or (self._tagged and len(wire) > 1):
            return wire
        inner = self._object(EVENTS[EVENT_BY_WRAPPER[wrapper]][0], dict(wire[wrapper]), context)
        return inner if self._tagged else {**wire, wrapper: inner}

    def _object(self, name: str, wire: Json, context: CodecContext) -> Json:
        if name == "Message" and self._parts_key not in wire:
            other = "content" if self._parts_key == "parts" else "parts"
            if type(wire.get(other)) is list:
                wire[self._parts_key] = wire.pop(other)
        elif name == "TaskStatus" and not self._tagged:
            _fit_timestamp(wire, context)
        for key, member in self._members[name]:
            value = wire.get(key)
            if type(value) is list:
                wire[key] = [self.repair(member, item, context) for item in value]
            elif value is not None:
                wire[key] = self.repair(member, value, context)
        return self._with_tag(wire, _TAGS.get(name))

    def _part(self, part: Json) -> Json:
        if part.get("text") is not None:
            return self._with_tag(part, "text")
        found = {name: _find(part, places) for name, places in _FILE_FIELDS.items()}
        contents = [found[name] for name in _FILE_CONTENT if found[name]]
        # A null is content only in a data part. Some writers spell out every unset field so.
        if "data" in part and (part["data"] is not None or not contents):
            data = part["data"]
            is_bare = part.get("kind") == "data" or (type(data) is dict and data and "data" not in data)
            if is_bare and "data" in self._part_names:
                part["data"] = {"data": data}
            return self._with_tag(part, "data")
        if len(contents) == 1 and contents[0] not in self._own_content:
            part.pop("data", None)
            self._move_file_fields(part, found)
        return self._with_tag(part, "file" if contents else None)

    def _move_file_fields(self, part: Json, found: Mapping[str, str]) -> None:
        if type(file := part.get("file", {})) is not dict:
            return
        holders = {"": part, "file": dict(file)}
        for name, place in found.items():
            if place:
                group, _, key = place.rpartition(".")
                new_group, _, new_key = self._part_names.get(name, name).rpartition(".")
                holders[new_group][new_key] = holders[group].pop(key)
        part["file"] = holders["file"]
        if not part["file"]:
            del part["file"]

    def _with_tag(self, wire: Json, tag: str | None) -> Json:
        """The Java SDK refuses a `kind` where the proto has none, and the SDKs of 0.3 need it in JSON-RPC."""
        if tag and self._tagged:
            wire.setdefault("kind", tag)
        elif tag and wire.get("kind") == tag:
            del wire["kind"]
        return wire


def _find(part: Json, places: tuple[str, ...]) -> str:
    """The first of these places that holds a value, or the empty string."""
    for place in places:
        group, _, key = place.rpartition(".")
        holder = part.get(group) if group else part
        if type(holder) is dict and holder.get(key) is not None:
            return place
    return ""


def _fit_timestamp(status: Json, context: CodecContext) -> None:
    """A parser of proto JSON refuses the whole answer for a timestamp that it cannot read."""
    if type(written := status.get("timestamp")) is not str:
        return
    if (utc := utc_timestamp(written)) is None:
        del status["timestamp"]
        if written:
            context.drop("TaskStatus.timestamp")
    elif not is_rfc3339(written):
        status["timestamp"] = utc
