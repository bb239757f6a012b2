"""The examples of docs/clients.md. A fenced block is one when a name follows its language."""

import re
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "clients.md"
SNIPPETS = dict(re.findall(r"^```\w+ (\S+)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL))
FRAMEWORK_SNIPPETS = ("adk", "agent-framework", "agent-framework-stream")


def snippet(name, printed, actual):
    """The example, with the address that the page prints replaced by the one under test."""
    assert printed in SNIPPETS[name], f"the example {name} does not use {printed}"
    return SNIPPETS[name].replace(printed, actual)
