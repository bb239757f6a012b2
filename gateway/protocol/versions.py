"""Protocol versions as cards and headers state them."""

import re

from gateway.protocol.bindings.dialect import Version

_VERSION = re.compile(
    r"v?(\d{1,2})(?:\.(\d{1,3}|x)(?:\.(?:\d+|x)(?:[-+]\d[\d.]*)?)?)?(?:[-+.]?[a-z][\w.+-]*)?", re.I | re.ASCII
)


def major_minor(stated: object) -> str | None:
    """The part of a version that counts, or None when this is no version number."""
    match = _VERSION.fullmatch(str(stated).strip()) if type(stated) in (str, int, float) else None
    return f"{int(match[1])}.{(match[2] or '').lower().lstrip('0') or 0}" if match else None


def spoken_as(version: str) -> Version | None:
    """The version whose dialects serve a major.minor, if any does."""
    if version in ("0.2", "0.3"):
        return "0.3"
    return "1.0" if version.startswith("1.") else None
