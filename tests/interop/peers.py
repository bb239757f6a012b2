"""The clients and agents that peers.toml lists. A peer's name is its SDK and its binding."""

import shlex
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from tests.interop import builds

KIT = Path(__file__).resolve().parent
TABLE = tomllib.loads((KIT / "peers.toml").read_text())
CLIENTS, AGENTS = (
    [f"{sdk}-{binding}" for sdk, entry in TABLE["sdks"].items() for binding in entry[role]]
    for role in ("clients", "agents")
)


def sdk_of(peer: str) -> dict[str, Any]:
    return TABLE["sdks"][peer.partition("-")[0]]


def binding_of(peer: str) -> str:
    return peer.partition("-")[2]


def is_always_relayed(agent: str) -> bool:
    return binding_of(agent) in sdk_of(agent).get("always_relayed", [])


@cache
def installed(peer: str) -> Path:
    """Return the folder that holds the peer's SDK, and fill it on first use."""
    sdk = sdk_of(peer)
    if "requirements" in sdk:
        return builds.install(KIT / sdk["requirements"])
    recipe = TABLE["builds"][sdk["build"]]
    files = [file for pattern in recipe["files"] for file in KIT.glob(pattern) if file.is_file()]
    return builds.build(sdk["build"], files, [shlex.split(step) for step in recipe["steps"]])


def command(role: str, peer: str) -> list[str]:
    """Return the command line of an agent or a client."""
    fields = {"build": installed(peer), "kit": KIT, "role": role}
    words = [word.format_map(fields) for word in shlex.split(sdk_of(peer)["command"])]
    return [*words, "--binding", binding_of(peer)]
