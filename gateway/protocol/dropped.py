"""Tells a receiver which fields could not be carried."""

from collections.abc import Iterable
from urllib.parse import quote

DROPPED_HEADER = "A2A-Gateway-Dropped"
_MAX_DROPPED_NAMES = 32


def dropped_names(names: Iterable[str]) -> str:
    """The names come from callers and agents, so each is bounded and percent-encoded."""
    listed = list(names)
    shown = [quote(name[:80], safe=":", errors="replace") for name in listed[:_MAX_DROPPED_NAMES]]
    return ", ".join(shown) + (", ..." if len(listed) > len(shown) else "")
