"""Counts the values in a protobuf message without parsing it, since a parsed one can take twenty times its size."""

from contextlib import suppress
from functools import cache
from typing import Any

_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def count_values(data: bytes, descriptor: Any, limit: int) -> int:
    """The number of values that the message has as JSON, counted only until it is over the limit.

    Bytes that are no protobuf are left for the parser to refuse.
    """
    count, pending = 0, [(descriptor, 0, len(data))]
    while pending and count <= limit:
        descriptor, at, end = pending.pop()
        (nested, wrapping_fields), fields = _layout(descriptor), 0
        with suppress(IndexError):
            while at < end and count <= limit:
                fields += 1
                count += fields > wrapping_fields
                tag, at = _varint(data, at)
                if (wire_type := tag & 7) == _LENGTH_PREFIXED:
                    size, at = _varint(data, at)
                    if size and tag >> 3 in nested:
                        pending.append((nested[tag >> 3], at, min(at + size, end)))
                    at += size
                else:
                    at = _varint(data, at)[1] if wire_type == _VARINT else at + _FIXED_BYTES.get(wire_type, 0)
    return count


@cache
def _layout(descriptor: Any) -> tuple[dict[int, Any], int]:
    """The types of the fields that are messages, and how many fields only wrap a value that is counted already."""
    nested = {field.number: field.message_type for field in descriptor.fields if field.message_type}
    return nested, 2 if descriptor.GetOptions().map_entry else int(descriptor.full_name == "google.protobuf.Value")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number that starts at this offset, and the offset after it."""
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        number, at = number | (byte & 0x7F) << shift, at + 1
        if byte < 0x80:
            return number, at
    raise IndexError
