"""Google ADK and Microsoft Agent Framework call fasta2a and Strands agents, as docs/clients.md shows."""

import json
import os
import subprocess
import sys

import pytest

from tests.frameworks import isolated
from tests.interop.snippets import FRAMEWORK_SNIPPETS

TELEMETRY_OFF = {"OTEL_SDK_DISABLED": "true", "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true", "DO_NOT_TRACK": "1"}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    for role in ("callers", "agents"):
        isolated.python(role)  # installs, while there is still a network
    logs = tmp_path_factory.mktemp("logs")
    # Only these variables go in, so no vendor's key or proxy setting reaches a framework.
    inherited = {
        name: os.environ[name] for name in ("PATH", "HOME", "XDG_CACHE_HOME", "A2A_GATEWAY") if name in os.environ
    }
    done = subprocess.run(
        ["unshare", "--map-root-user", "--net", sys.executable, "-m", isolated.__name__, logs],
        cwd=isolated.HERE.parents[1],
        env=inherited | TELEMETRY_OFF,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_echoed(call):
    assert call["exit"] == 0, call["stderr"]
    assert call["stdout"].strip() == "echo: hello"


@pytest.mark.parametrize("agent", isolated.AGENT_PORTS)
@pytest.mark.parametrize("example", FRAMEWORK_SNIPPETS)
def test_framework_gets_its_echo_through_the_gateway(calls, example, agent):
    assert_echoed(calls[f"{example} {agent} gateway"])


def test_chunks_reach_a_streaming_framework_one_by_one(calls):
    assert "update: echo: \nupdate: hello\n" in calls["agent-framework-stream fasta2a gateway"]["stderr"]


@pytest.mark.parametrize("example", ["adk", "agent-framework-stream"])
def test_framework_that_reads_the_card_reaches_strands_directly(calls, example):
    assert_echoed(calls[f"{example} strands direct"])


@pytest.mark.parametrize(
    ("example", "agent", "error"),
    [
        *((example, "fasta2a", "Failed to parse timestamp") for example in FRAMEWORK_SNIPPETS),
        ("agent-framework", "strands", "Method not found"),
    ],
)
def test_direct_call_fails_as_the_docs_say(calls, example, agent, error):
    call = calls[f"{example} {agent} direct"]
    assert call["exit"] != 0
    assert error in call["stderr"]
