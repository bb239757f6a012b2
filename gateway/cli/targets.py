"""Helpers for the target of `resolve` and `validate`, which is a domain, a URL, a file or standard input."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from gateway.config.settings import Settings
    from gateway.discovery.agents import Directory


def read_target(target: str, max_bytes: int) -> tuple[str, bytes] | None:
    """The name and content of a file or of standard input, up to one byte past the limit. None for a domain or URL."""
    if target == "-":
        return "standard input", sys.stdin.buffer.read(max_bytes + 1)
    if "://" in target:
        return None
    # No top-level domain is called json, so a mistyped file name is never looked up in DNS.
    meant_as_file = target.startswith((".", "/", "~")) or target.lower().partition("/")[0].endswith(".json")
    first_part = target.partition("/")[0]
    meant_as_file = meant_as_file or (target.lower().endswith(".json") and not set(".:") & set(first_part))
    if not meant_as_file and (not os.path.exists(target) or os.path.isdir(target)):
        return None
    try:
        with open(target, "rb") as file:
            return target, file.read(max_bytes + 1)
    except OSError as error:
        raise click.BadParameter(f"{target} cannot be read: {error.strerror}", param_hint="TARGET") from None


def step_text(step: dict[str, Any]) -> str:
    """Format one step of a resolution for the terminal."""
    timing = f" ({step['ms']:g} ms)" if "ms" in step else ""
    return f"{step['url']}: {step['result']}{timing}"


@asynccontextmanager
async def open_directory(settings: "Settings") -> AsyncIterator["Directory"]:
    from gateway.discovery.agents import Directory
    from gateway.net.client import Client
    from gateway.runtime.budget import Budget

    client = Client(Budget(settings.limits.max_buffered_bytes))
    try:
        yield Directory(settings, client)
    finally:
        await client.close()
