"""Names places in a card: as paths, as text, and as line numbers."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from gateway.protocol.text import printable, snake_case

Path = tuple[str | int, ...]

MAX_ITEMS = 5000
"""Warnings and tips are looked for in this many items of a list. A card of 1 MiB can hold 350,000 empty skills."""


class Finding(NamedTuple):
    path: Path
    problem: str
    """A predicate about the field at `path`, such as "is empty", unless `is_sentence` is set."""
    is_sentence: bool = False
    """Whether `problem` is complete, with its own subject and full stop."""

    def sentence(self) -> str:
        return self.problem if self.is_sentence else f"{field_name(self.path)} {self.problem}."


def as_written(document: Any, path: Path) -> Path:
    """Return the path with each name in the spelling that the card uses."""
    written: list[str | int] = []
    for step in path:
        if type(document) is dict and isinstance(step, str):
            if step not in document:  # only a standard name can be absent, and it may be in snake_case
                step = snake_case(step) if snake_case(step) in document else step
            document = document.get(step)
        elif type(document) is list and isinstance(step, int) and step < len(document):
            document = document[step]
        else:  # with a field in both spellings, the path may come from the other one
            document = None
        written.append(step)
    return tuple(written)


def json_path(path: Path) -> str:
    return "$" + _joined(path)


def field_name(path: Path) -> str:
    return _joined(path).removeprefix(".")


def field_name_in_any_skill(path: Path) -> str:
    """Like `field_name`, with `skills[*]` in place of one skill."""
    return f"skills[*]{_joined(path[2:])}" if len(path) > 1 and path[0] == "skills" else field_name(path)


def _joined(path: Path) -> str:
    def spelled(step: str | int) -> str:
        if isinstance(step, int):
            return f"[{step}]"
        plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,79}", step)
        return f".{step}" if plain else f"[{json.dumps(printable(step, 80), ensure_ascii=False)}]"

    return "".join(map(spelled, path))


def line_finder(body: bytes) -> Callable[[Path], int]:
    """Given valid JSON, return a function from a path to the line of its value, or of the object that lacks it."""
    text = body.decode(json.detect_encoding(body), "replace")
    decoder: Any = json.JSONDecoder(parse_int=str, parse_float=str)

    def offset_of_value(text: str, start: int) -> tuple[int, int]:
        return start, decoder.scan_once(text, start)[1]

    @cache
    def members(start: int) -> Any:
        """Map each key or index of the container at `start` to the offset of its value."""
        if text[start] == "{":
            return decoder.parse_object((text, start + 1), True, offset_of_value, None, None)[0]
        if text[start] == "[":
            return dict(enumerate(decoder.parse_array((text, start + 1), offset_of_value)[0]))
        return {}

    def line(path: Path) -> int:
        start = len(text) - len(text.lstrip())
        for step in path:
            if step not in members(start):
                break
            start = members(start)[step]
        return text.count("\n", 0, start) + 1

    return line
