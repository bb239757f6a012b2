"""Takes seals out of what an agent says, since whoever has a seal can post to its webhook."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gateway.protocol.errors import CallError
from gateway.upstream.base import NotStarted

# The slash may be escaped, as in a query or in quoted JSON.
_SEAL_IN_URL = re.compile(r"(push(?:\\?/|%2[Ff]))1[A-Za-z0-9_-]{20,}")


def without_seals(value: Any) -> Any:
    if type(value) is str:
        return _SEAL_IN_URL.sub(r"\1...", value)
    if type(value) is list:
        return [without_seals(item) for item in value]
    if type(value) is dict:
        return {without_seals(key): without_seals(item) for key, item in value.items()}
    return value


@contextmanager
def errors_without_seals() -> Iterator[None]:
    """An agent's error may quote a config's URL, and an error of ours may quote the agent to the log."""
    try:
        yield
    except (CallError, NotStarted) as raised:
        fields = vars(raised.error if isinstance(raised, NotStarted) else raised)
        fields.update(without_seals(fields))
        raise
