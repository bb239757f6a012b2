"""Places in a card: as paths, as text, and as line numbers."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from gateway.protocol.text import printable, snake_case

Path = tuple[str | int, ...]

MAX_ITEMS = 5000
"""How far into a list warnings and tips are looked for. A card of 1 MiB can hold 350,000 empty skills."""


class Finding(NamedTuple):
    path: Path
    problem: str
    """A predicate about the field at `path`, such as "is empty", unless `is_sentence` is set."""
    is_sentence: bool = False
    """Whether `problem` is complete, with its own subject and full stop."""

    def sentence(self) -> str:
        return self.problem if self.is_sentence else f"{field_name(self.path)} {self.problem}."


def as_written(document: Any, path: Path) -> Path:
    """The path with each name in the spelling that the card uses."""
    written: list[str | int] = []
    for step in path:
        if type(document) is dict and isinstance(step, str):
            if step not in document:  # and so a name of the protocol's, not one that the card chose
                step = snake_case(step) if snake_case(step) in document else step
            document = document.get(step)
        else:
            document = document[step] if type(document) is list and isinstance(step, int) else None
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
    """For valid JSON: the line of the value at a path or, if there is none, of the object that lacks it."""
    text = body.decode(json.detect_encoding(body), "replace")
    decoder: Any = json.JSONDecoder(parse_int=str, parse_float=str)

    def offset_of_value(text: str, start: int) -> tuple[int, int]:
        return start, decoder.scan_once(text, start)[1]

    @cache
    def members(start: int) -> Any:
        """The standard library's own readers, told that each value is the offset at which it starts."""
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
