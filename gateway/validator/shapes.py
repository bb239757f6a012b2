"""The types and the required fields that A2A gives a card, and where a card departs from them."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import orjson

from gateway.protocol.cards.reading import field
from gateway.protocol.schemas import Json
from gateway.protocol.text import snake_case
from gateway.validator.places import MAX_ITEMS, Finding, Path

_KINDS = {str: "a string", bool: "a boolean", list: "a list", dict: "an object"}
_KINDS |= dict.fromkeys((int, float, orjson.Fragment), "a number")


class Shape:
    """An object. The type of a field is a Python type, another shape, or a list that holds one of those."""

    def __init__(self, required: str = "", /, **fields: Any) -> None:
        self.required = required.split()
        self.fields = {spelling: (name, kind) for name, kind in fields.items() for spelling in (name, snake_case(name))}


_SECURITY = {"security": [dict], "securityRequirements": [dict]}
_SKILL = Shape(
    "id name description tags",
    **dict.fromkeys(("id", "name", "description"), str),
    **{name: [str] for name in ("tags", "examples", "inputModes", "outputModes")},
    **_SECURITY,
)
_CAPABILITIES = Shape(
    **dict.fromkeys(("streaming", "pushNotifications", "stateTransitionHistory", "extendedAgentCard"), bool),
    extensions=[Shape("uri", uri=str, description=str, required=bool, params=dict)],
)
_CARD = Shape(
    "name description version capabilities defaultInputModes defaultOutputModes skills",
    **dict.fromkeys(("name", "description", "version", "documentationUrl", "iconUrl"), str),
    **dict.fromkeys(("url", "protocolVersion", "preferredTransport"), str),
    supportedInterfaces=[Shape("protocolBinding", url=str, protocolBinding=str, protocolVersion=str, tenant=str)],
    additionalInterfaces=[Shape("transport", url=str, transport=str)],
    provider=Shape("organization url", organization=str, url=str),
    capabilities=_CAPABILITIES,
    defaultInputModes=[str],
    defaultOutputModes=[str],
    skills=[_SKILL],
    securitySchemes=dict,
    supportsAuthenticatedExtendedCard=bool,
    signatures=[Shape("protected signature", protected=str, signature=str, header=dict)],
    **_SECURITY,
)


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "null")


def is_blank(value: Any) -> bool:
    return not value.strip() if type(value) is str else value in (None, [], {})


def resembles_a_card(document: Json) -> bool:
    return any(key in _CARD.fields for key in document)


def wrong_types(card: Json) -> Iterator[Finding]:
    allowance = iter(range(MAX_ITEMS))  # for the items of all lists together
    for path, holder, shape in _objects(card):
        for key, value in holder.items():
            if key in shape.fields and value is not None:
                name, kind = shape.fields[key]
                if type(value) is not _outer(kind):
                    yield Finding((*path, name), f"is {kind_of(value)}, but must be {_described(kind)}")
                elif type(kind) is list:
                    wanted = _outer(kind[0])
                    strays = (index for index, item in enumerate(value) if type(item) is not wanted)
                    for index, _ in zip(strays, allowance, strict=False):
                        problem = f"is {kind_of(value[index])}, but must be {_KINDS[wanted]}"
                        yield Finding((*path, name, index), problem)


def absent_fields(
    card: Json, but: Collection[str] = (), is_absent: Callable[[Any], bool] = lambda value: value is None
) -> Iterator[tuple[Path, Any]]:
    """Each required field that is absent, with what stands there."""
    for path, holder, shape in _objects(card):
        for name in shape.required:
            if name not in but and is_absent(value := field(holder, name)):
                yield (*path, name), value


def snake_case_fields(card: Json) -> Iterator[Finding]:
    for path, holder, shape in _objects(card):
        for key in holder:
            if key in shape.fields and (name := shape.fields[key][0]) not in holder:
                yield Finding((*path, name), f'is spelled "{name}" in A2A')


def _objects(holder: Json, shape: Shape = _CARD, path: Path = ()) -> Iterator[tuple[Path, Json, Shape]]:
    yield path, holder, shape
    for key, value in holder.items():
        name, kind = shape.fields.get(key, ("", None))
        if type(kind) is Shape and type(value) is dict:
            yield from _objects(value, kind, (*path, name))
        elif type(kind) is list and type(kind[0]) is Shape and type(value) is list:
            for index, item in enumerate(value[:MAX_ITEMS]):
                if type(item) is dict:
                    yield from _objects(item, kind[0], (*path, name, index))


def _outer(kind: Any) -> Any:
    return dict if type(kind) is Shape else list if type(kind) is list else kind


def _described(kind: Any) -> str:
    if type(kind) is list:
        return "a list of strings" if kind[0] is str else "a list of objects"
    if kind is _CAPABILITIES:
        return 'an object such as {"streaming": true}'
    if type(kind) is Shape:
        return "an object with " + " and ".join(f'"{name}"' for name in kind.required)
    return "true or false" if kind is bool else _KINDS[kind]
