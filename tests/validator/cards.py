"""Cards for the validator's tests."""

import json

from gateway.config.settings import Limits
from gateway.validator.report import grade_text

URL = "https://example.com/a2a"
EXAMPLE = {"name": "My Agent", "version": "1.0.0", "url": URL, "skills": []}
SKILL = {"id": "refund", "name": "Refund", "description": "Refunds.", "tags": ["money"], "examples": ["Refund 7"]}
INTERFACE = {"url": URL, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
_PERFECT = {
    "name": "Billing",
    "description": "Invoices and refunds.",
    "version": "2.1.0",
    "url": URL,
    "protocolVersion": "0.3.0",
    "capabilities": {"streaming": True},
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [SKILL],
    "provider": {"organization": "Example", "url": "https://example.com"},
    "documentationUrl": "https://example.com/docs",
    "iconUrl": "https://example.com/icon.png",
}


def changed(holder, **changes):
    """None takes a field away."""
    return {name: value for name, value in (holder | changes).items() if value is not None}


def card(**changes):
    """With no changes, a 0.3 card that scores 100."""
    return changed(_PERFECT, **changes)


def card_10(*interfaces):
    return card(url=None, protocolVersion=None, supportedInterfaces=list(interfaces))


def graded(document):
    return grade_text(document if isinstance(document, bytes) else json.dumps(document).encode(), "card", Limits())


def codes(report):
    return [issue["code"] for issue in report["issues"]]
