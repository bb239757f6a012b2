"""Converts between gRPC metadata and header fields, so that one set of rules decides what crosses the gateway."""

import base64
import binascii
import re
from collections.abc import Iterable
from contextlib import suppress

Metadata = list[tuple[str, str | bytes]]

_KEY = re.compile(r"[0-9a-z_.-]+")
_VALUE = re.compile(r"[\x20-\x7e]*")
_BINARY = "-bin"
# Clients may refuse a block of metadata over 8 KiB, counting 32 bytes more for each entry. gRPC adds a few of its own.
_MAX_BLOCK_BYTES, _ENTRY_BYTES = 7800, 32


def as_fields(metadata: Iterable[tuple[str, str | bytes]] | None) -> list[tuple[bytes, bytes]]:
    """A binary value becomes base64, as it is on the wire. gRPC's own keys are left out."""
    return [
        (key.encode(), base64.b64encode(value) if isinstance(value, bytes) else value.encode())
        for key, value in metadata or ()
        if _is_custom(key) and (isinstance(value, bytes) or _VALUE.fullmatch(value))
    ]


def as_metadata(fields: Iterable[tuple[str, str]], dropped: dict[str, str]) -> Metadata:
    """Fields that metadata cannot hold are named in `dropped`."""
    metadata: Metadata = []
    for name, text in fields:
        key, value = name.lower(), _value(name.lower(), text)
        if value is not None and _is_custom(key):
            metadata.append((key, value))
        else:
            dropped[f"header:{key}"] = "header"
    return metadata


def fitting(metadata: Metadata, beside: Metadata, dropped: dict[str, str]) -> Metadata:
    """As much of `metadata` as a client accepts in one block with `beside`. The longest entries are dropped first."""
    kept, excess = list(metadata), sum(map(_size, (*metadata, *beside))) - _MAX_BLOCK_BYTES
    while kept and excess > 0:
        kept.remove(longest := max(kept, key=_size))
        excess -= _size(longest)
        dropped[f"header:{longest[0]}"] = "header"
    return kept


def _size(entry: tuple[str, str | bytes]) -> int:
    key, value = entry
    return _ENTRY_BYTES + len(key) + (len(value) * 4 // 3 if isinstance(value, bytes) else len(value))


def _is_custom(key: str) -> bool:
    return not key.startswith("grpc-") and _KEY.fullmatch(key) is not None


def _value(key: str, text: str) -> str | bytes | None:
    if not key.endswith(_BINARY):
        return text if _VALUE.fullmatch(text) else None
    with suppress(binascii.Error, ValueError):
        return base64.b64decode(text + "==")
    return None
