"""Decides how long a card is cached. It follows RFC 9111, within a minimum and a maximum."""

import re

MIN_SECONDS = 10
MAX_SECONDS = 3600
DEFAULT_SECONDS = 300

_DIRECTIVE = re.compile(r'([\w-]+)\s*(?:=\s*(?:"([^"]*)"|([^,\s]*)))?')


def lifetime_seconds(cache_control: str, age: str = "") -> int:
    directives: dict[str, str] = {}
    for name, quoted, bare in _DIRECTIVE.findall(cache_control[:2000].lower()):
        directives.setdefault(name, quoted or bare)
    # With a value, no-cache names header fields and says nothing of the card.
    if "no-store" in directives or directives.get("no-cache") == "":
        return MIN_SECONDS
    stated = directives.get("s-maxage", directives.get("max-age"))
    if stated is None:
        return DEFAULT_SECONDS
    return max(MIN_SECONDS, min(MAX_SECONDS, _seconds(stated) - _seconds(age.partition(",")[0].strip())))


def _seconds(text: str) -> int:
    return int(text.lstrip("0")[:12] or 0) if text.isascii() and text.isdigit() else 0
