"""Converts between protobuf messages and proto JSON as plain dicts.

protobuf's own `json_format` turns 3 into 3.0, rounds long numbers silently, and names no field that it drops. It also
takes three times as long.
"""

import base64
import math
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from gateway.protocol.errors import Malformed, WrongType
from gateway.protocol.jsontext import dumps
from gateway.protocol.schemas import CodecContext, Json
from gateway.protocol.schemas.context import UNKNOWN_FIELD
from gateway.protocol.schemas.values import BASE64, COUNT, FLAG, TEXT, utc_timestamp

# protobuf's parsers refuse a message that lies inside more than this many others.
_MAX_DEPTH = 100
_LARGEST_EXACT_INT = 2**53
_STRICT = CodecContext(None, {}, strict=True)
_TIMESTAMP, _STRUCT, _VALUE = (f"google.protobuf.{name}" for name in ("Timestamp", "Struct", "Value"))
_SCALARS: dict[int, Callable[[Any], Any]] = {
    FieldDescriptor.TYPE_STRING: lambda value: value if type(value) is str else TEXT.read(value, _STRICT),
    FieldDescriptor.TYPE_BOOL: lambda value: FLAG.read(value, _STRICT),
    FieldDescriptor.TYPE_INT32: lambda value: COUNT.read(value, _STRICT),
    FieldDescriptor.TYPE_BYTES: lambda value: base64.b64decode(BASE64.read(value, _STRICT), validate=True),
}


def to_json(message: Any) -> Json:
    """Raises Malformed."""
    json = {}
    for field, value in message.ListFields():
        name, read = _reader(field)
        try:
            json[name] = read(value) if read else value
        except Malformed as error:
            error.path.insert(0, name)
            raise
    return json


@cache
def _reader(field: Any) -> tuple[str, Callable[[Any], Any] | None]:
    if _is_map(field):
        read_member = _item_reader(field.message_type.fields_by_name["value"]) or str
        return field.json_name, lambda members: {key: read_member(members[key]) for key in members}
    read = _item_reader(field)
    if field.is_repeated:
        return field.json_name, (lambda items: list(map(read, items))) if read else list
    return field.json_name, read


def _item_reader(field: Any) -> Callable[[Any], Any] | None:
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    if field.message_type:
        special = {_TIMESTAMP: _read_timestamp, _STRUCT: _read_struct, _VALUE: _read_value}
        return special.get(field.message_type.full_name, to_json)
    return (lambda data: base64.b64encode(data).decode()) if field.type == FieldDescriptor.TYPE_BYTES else None


def _read_timestamp(timestamp: Any) -> Any:
    try:
        return timestamp.ToJsonString()
    except (ValueError, OverflowError):
        raise Malformed("is no valid time") from None


def _read_struct(struct: Any) -> Any:
    """A Struct keeps no order of its keys, so they are sorted to give the same text each time."""
    fields = struct.fields
    return {key: _read_value(fields[key]) for key in sorted(fields)}


def _read_value(value: Any) -> Any:
    match kind := value.WhichOneof("kind"):
        case "number_value":
            number = value.number_value
            if not math.isfinite(number):
                raise Malformed(f"holds {number}, which JSON has no form for")
            return int(number) if number.is_integer() and abs(number) <= _LARGEST_EXACT_INT else number
        case "struct_value":
            return _read_struct(value.struct_value)
        case "list_value":
            return list(map(_read_value, value.list_value.values))
        case "null_value" | None:
            return None
    return getattr(value, kind)


def from_json(json: Any, message: Any, dropped: dict[str, str], depth: int = 0) -> None:
    """Fill in an empty message. Fields that it has no place for are named in `dropped`. Raises Malformed.

    `depth` is the number of messages around this one.
    """
    if type(json) is not dict:
        raise WrongType("must be an object")
    writers, chosen = _writers(message.DESCRIPTOR), None
    for key, value in json.items():
        writer = writers.get(key)
        try:
            if writer is None:
                if value not in (None, "", [], {}):
                    dropped[f"{message.DESCRIPTOR.name}.{key}"] = UNKNOWN_FIELD
            elif value is not None or writer.holds_null:
                if writer.has_rivals:
                    if chosen and not _replaces(value, chosen, json[chosen]):
                        continue
                    chosen = key
                writer.write(message, value, dropped, depth + 1)
        except Malformed as error:
            error.path.insert(0, key)
            raise
        except (ValueError, TypeError):  # such as a lone surrogate
            raise Malformed("has a value that protobuf cannot hold", key) from None


def _replaces(value: Any, rival: str, rival_value: Any) -> bool:
    """A oneof holds only one of its fields. Beside other content, an empty one only says that it is not used."""
    if value not in (None, "") and rival_value not in (None, ""):
        raise Malformed(f"cannot be given together with {rival}")
    return value is not None and rival_value in (None, "")


class _FieldWriter:
    """All that writing needs to know of a field. A descriptor is slow to ask, so it is asked once."""

    def __init__(self, field: Any) -> None:
        self.has_rivals = bool(field.containing_oneof) and len(field.containing_oneof.fields) > 1
        self._name, self._is_map = field.name, _is_map(field)
        item = field.message_type.fields_by_name["value"] if self._is_map else field
        type_name = item.message_type.full_name if item.message_type else ""
        self.holds_null = type_name == _VALUE
        """A data part may hold null. In any other field, null means that it is not set."""
        self._fill = _FILLERS.get(type_name, from_json)
        self._scalar = None if type_name else _enum_reader(item.enum_type) if item.enum_type else _SCALARS[item.type]
        self.write = self._write_many if field.is_repeated else self._write_one

    def _write_one(self, message: Any, value: Any, dropped: dict[str, str], depth: int) -> None:
        if self._scalar:
            setattr(message, self._name, self._scalar(value))
        else:
            (target := getattr(message, self._name)).SetInParent()
            self._fill(value, target, dropped, depth)

    def _write_many(self, message: Any, value: Any, dropped: dict[str, str], depth: int) -> None:
        target, is_map = getattr(message, self._name), self._is_map
        if type(value) not in ((dict,) if is_map else (list, tuple)):
            raise WrongType("must be an object" if is_map else "must be a list")
        for place, item in value.items() if is_map else enumerate(value):
            try:
                if self._scalar is None:
                    self._fill(item, target[place] if is_map else target.add(), dropped, depth + is_map)
                elif is_map:
                    target[place] = self._scalar(item)
                else:
                    target.append(self._scalar(item))
            except Malformed as error:
                error.path.insert(0, place)
                raise


@cache
def _writers(descriptor: Any) -> dict[str, _FieldWriter]:
    return {key: _FieldWriter(field) for field in descriptor.fields for key in (field.name, field.json_name)}


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _enum_reader(enum: Any) -> Callable[[Any], Any]:
    names = tuple(enum.values_by_name)

    def read(value: Any) -> Any:
        if type(value) is int or value in names:
            return value
        raise Malformed("must be one of " + ", ".join(names))

    return read


def _write_struct(value: Any, target: Any, dropped: dict[str, str], depth: int) -> None:
    if type(value) is not dict:
        raise WrongType("must be an object")
    _write_members(value, target.fields.__getitem__, depth + 2)


_FILLERS: dict[str, Callable[[Any, Any, dict[str, str], int], None]] = {
    _TIMESTAMP: lambda value, target, dropped, depth: _write_timestamp(target, TEXT.read(value, _STRICT)),
    _VALUE: lambda value, target, dropped, depth: _write_value(target, value, depth),
    _STRUCT: _write_struct,
}


def _write_timestamp(target: Any, text: str) -> None:
    """protobuf's own `FromJsonString` takes as long as all the rest of a small task."""
    if (utc := utc_timestamp(text)) is None:
        raise Malformed("is no time with a zone")
    seconds, _, fraction = utc.removesuffix("Z").partition(".")
    target.seconds, target.nanos = int(datetime.fromisoformat(seconds + "Z").timestamp()), int(fraction.ljust(9, "0"))


def _write_members(members: Json | list[Any], new_member: Callable[[Any], Any], depth: int) -> None:
    """`depth` is that of the members. One of a Struct lies in a map entry, which is a message too."""
    for place, member in members.items() if isinstance(members, dict) else enumerate(members):
        try:
            _write_value(new_member(place), member, depth)
        except Malformed as error:
            error.path.insert(0, place)
            raise


def _write_value(target: Any, value: Any, depth: int) -> None:
    kind = type(value)
    if depth + (kind is dict or kind is list) > _MAX_DEPTH:
        raise Malformed("is nested deeper than protobuf can read")
    if kind is str:
        target.string_value = value
    elif kind is bool:
        target.bool_value = value
    elif kind is dict:
        target.struct_value.SetInParent()
        _write_members(value, target.struct_value.fields.__getitem__, depth + 3)
    elif kind is list:
        target.list_value.SetInParent()
        items = target.list_value.values
        _write_members(value, lambda index: items.add(), depth + 2)
    elif value is None:
        target.null_value = 0
    else:
        target.number_value = value if kind is float else _exact_double(value)


def _exact_double(number: Any) -> float:
    """`number` is an int, or the text of a number that the JSON reader did not trust to a float."""
    if type(number) is int and abs(number) <= _LARGEST_EXACT_INT:
        return float(number)
    text = dumps(number).decode()
    double = float(text)
    if not math.isfinite(double) or Decimal(text) not in (Decimal(repr(double)), Decimal(double)):
        raise Malformed("is a number that a protobuf Struct cannot hold exactly")
    return double
