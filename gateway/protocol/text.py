"""Other people's text, made safe to stand in a message, a log line or a terminal."""

import re
from functools import cache


def printable(text: str, limit: int = 2000) -> str:
    """One bounded line, with control characters and lone surrogates spelled out."""
    if len(text) > limit:
        text = text[:limit] + "..."
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(value: object, limit: int = 80) -> str:
    return f'"{printable(str(value), limit)}"'


@cache
def snake_case(name: str) -> str:
    """The other spelling of one of the protocol's field names."""
    return re.sub(r"[A-Z]", lambda match: "_" + match[0].lower(), name)
