"""Finds where a card departs from the types, required fields and spellings in `protocol.cards.fields`."""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

import orjson

from gateway.protocol.cards.fields import CAPABILITIES, CARD, SECURITY_REQUIREMENT, Field, FieldType, ListOf, ObjectType
from gateway.protocol.cards.reading import field
from gateway.protocol.dialects import VERSIONS
from gateway.protocol.schemas import Json
from gateway.validator.places import MAX_ITEMS, Finding, Path

_TYPE_NAMES: dict[type, str] = {str: "a string", bool: "a boolean", list: "a list", dict: "an object"}
_TYPE_NAMES |= dict.fromkeys((int, float, orjson.Fragment), "a number")

# The rules on endpoints and protocol versions report these when they are missing. Paths here have no list indexes.
_ENDPOINT_FIELDS = {
    ("url",),
    ("supportedInterfaces",),
    ("supportedInterfaces", "url"),
    ("supportedInterfaces", "protocolVersion"),
    ("additionalInterfaces", "url"),
}


def type_name(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def is_blank(value: Any) -> bool:
    return not value.strip() if type(value) is str else value in (None, [], {})


def resembles_a_card(document: Json) -> bool:
    return any(key in _standard_fields(CARD) for key in document)


def wrong_types(card: Json) -> Iterator[Finding]:
    allowance = iter(range(MAX_ITEMS))  # the items of all lists share this limit
    for path, holder, object_type in _objects(card):
        for known, value in _standard_members(holder, object_type):
            if value is not None and type(value) is not _python_type(known.type):
                yield Finding((*path, known.name), f"is {type_name(value)}, but must be {_described(known.type)}")
            elif isinstance(known.type, ListOf) and isinstance(value, list):
                wanted = _python_type(known.type.item)
                mistyped = (index for index, item in enumerate(value) if type(item) is not wanted)
                for index, _ in zip(mistyped, allowance, strict=False):
                    problem = f"is {type_name(value[index])}, but must be {_TYPE_NAMES[wanted]}"
                    yield Finding((*path, known.name, index), problem)


def absent_fields(
    card: Json, ignored: Collection[str] = (), is_absent: Callable[[Any], bool] = lambda value: value is None
) -> Iterator[tuple[Path, Any]]:
    """Yield the path and the value of each required field that is absent, apart from the endpoint's fields."""
    for path, holder, object_type in _objects(card):
        for name in _required_names(object_type):
            if name in ignored or (*path[:1], name) in _ENDPOINT_FIELDS:
                continue
            if is_absent(value := field(holder, name)):
                yield (*path, name), value


def snake_case_fields(card: Json) -> Iterator[Finding]:
    for path, holder, object_type in _objects(card):
        for known, _ in _standard_members(holder, object_type):
            if known.name not in holder:
                yield Finding((*path, known.name), f'is spelled "{known.name}" in A2A')


def _objects(holder: Json, object_type: ObjectType = CARD, path: Path = ()) -> Iterator[tuple[Path, Json, ObjectType]]:
    """Yield the card and the objects in it. Security schemes and requirements are left to their own rules."""
    if object_type is SECURITY_REQUIREMENT:
        return
    yield path, holder, object_type
    for known, value in _standard_members(holder, object_type):
        if isinstance(known.type, ObjectType) and type(value) is dict:
            yield from _objects(value, known.type, (*path, known.name))
        elif isinstance(known.type, ListOf) and isinstance(known.type.item, ObjectType) and type(value) is list:
            for index, item in enumerate(value[:MAX_ITEMS]):
                if type(item) is dict:
                    yield from _objects(item, known.type.item, (*path, known.name, index))


def _standard_members(holder: Json, object_type: ObjectType) -> Iterator[tuple[Field, Any]]:
    standard = _standard_fields(object_type)
    return ((standard[key], value) for key, value in holder.items() if key in standard)


@cache
def _standard_fields(object_type: ObjectType) -> dict[str, Field]:
    """Return the fields that either version defines, by both spellings of their names."""
    return {key: known for key, known in object_type.by_spelling.items() if any(map(known.exists_in, VERSIONS))}


@cache
def _required_names(object_type: ObjectType) -> list[str]:
    return [known.name for known in object_type.fields if known.is_required]


def _python_type(field_type: FieldType) -> type:
    if isinstance(field_type, type):
        return field_type
    return list if isinstance(field_type, ListOf) else dict


def _described(field_type: FieldType) -> str:
    if isinstance(field_type, ListOf):
        return "a list of strings" if field_type.item is str else "a list of objects"
    if field_type is CAPABILITIES:
        return 'an object such as {"streaming": true}'
    if isinstance(field_type, ObjectType):
        return "an object with " + " and ".join(f'"{name}"' for name in _required_names(field_type))
    return "true or false" if field_type is bool else _TYPE_NAMES[_python_type(field_type)]
