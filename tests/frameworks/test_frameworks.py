"""Google ADK and Microsoft Agent Framework call fasta2a and Strands agents, as docs/clients.md shows."""

from itertools import product

import pytest

from tests.frameworks import isolated
from tests.interop.snippets import FRAMEWORK_SNIPPETS, snippet

AGENTS = ("fasta2a", "strands")
PRINTED_URL = "http://127.0.0.1:8080/agents/127.0.0.1:8000/"


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    python = isolated.python("callers")
    programs = {
        f"{example} {agent} {route}": [python, "-c", snippet(example, PRINTED_URL, isolated.url(agent, route))]
        for example, agent, route in product(FRAMEWORK_SNIPPETS, AGENTS, isolated.ROUTES)
    }
    return isolated.run(programs, AGENTS, tmp_path_factory.mktemp("logs"))


def assert_echoed(call):
    assert call.returncode == 0, call.stderr
    assert call.stdout.strip() == "echo: hello"


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("example", FRAMEWORK_SNIPPETS)
def test_framework_gets_its_echo_through_the_gateway(calls, example, agent):
    assert_echoed(calls[f"{example} {agent} gateway"])


def test_chunks_reach_a_streaming_framework_one_by_one(calls):
    assert "update: echo: \nupdate: hello\n" in calls["agent-framework-stream fasta2a gateway"].stderr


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
    assert call.returncode != 0
    assert error in call.stderr
