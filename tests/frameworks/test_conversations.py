"""Frameworks and the official Python SDKs talk to Agno and LangGraph, and Agno talks to every agent."""

import json
from itertools import product
from typing import NamedTuple

import pytest

from tests.frameworks import isolated


class Case(NamedTuple):
    caller: str
    agent: str
    call: str
    script: str

    def __str__(self):
        return "-".join(self)


# Each caller has an environment, a program and that program's own arguments.
AGNO_CALLERS = {
    "agno_rest": ("agno", "caller_agno.py", "rest"),
    "agno_jsonrpc": ("agno", "caller_agno.py", "json-rpc"),
}
OTHER_CALLERS = {
    "adk": ("callers", "caller_adk.py"),
    "agent_framework": ("callers", "caller_agent_framework.py"),
    "py1": ("callers", "caller_py1.py"),
    "py03": ("agents", "caller_py03.py"),
}
CALLERS = AGNO_CALLERS | OTHER_CALLERS
CALLS = ("send", "stream")
# A script maps each text to its answer. The answer to "again" shows that the second turn kept the context.
SCRIPTS = {
    "one_turn": {"hello": "echo: hello"},
    "two_turns": {"hello": "echo: hello", "again": "echo: hello again"},
    "file": {"draw": "echo: draw" + "data:image/png;base64,iVBORw0KGgo="},
}


def cases(callers, agents, calls, scripts):
    return [Case(*values) for values in product(callers, agents, calls, scripts)]


CASES = [
    *cases(CALLERS, ["agno", "langgraph"], CALLS, ["two_turns"]),
    *cases(AGNO_CALLERS, ["fasta2a", "strands"], CALLS, ["one_turn"]),
    *cases(OTHER_CALLERS, ["langgraph"], CALLS, ["file"]),  # Agno's client reads no inline file.
]
WORK_DIRECTLY = [
    *cases(["agno_rest"], ["agno"], CALLS, ["two_turns"]),
    *cases(["agno_jsonrpc"], ["strands"], ["send"], ["one_turn"]),
    *cases(["agno_jsonrpc", "adk", "agent_framework", "py1"], ["langgraph"], ["send"], ["two_turns"]),
    *cases(["py03"], ["langgraph"], CALLS, ["two_turns", "file"]),
]
# Agno's client takes any task for the end of a stream, and every other agent begins its stream with one.
END_EARLY = [case for case in CASES if case.caller in AGNO_CALLERS and case.agent != "agno" and case.call == "stream"]
# The Python 0.3 client raises on a message in mid-stream, which is how Agno sends its chunks.
NEEDS_NORMALIZE = Case("py03", "agno", "stream", "two_turns")


def converse(runs, folder, agent_settings=None):
    """Return the outcome of each (case, route). A caller has one process for all its runs, as imports are slow."""
    by_caller = {}
    for case, route in runs:
        by_caller.setdefault(case.caller, {})[case, route] = {
            "url": isolated.url(case.agent, route),
            "stream": case.call == "stream",
            "texts": list(SCRIPTS[case.script]),
        }
    programs = {}
    for caller, conversations in by_caller.items():
        environment, program, *arguments = CALLERS[caller]
        plan = json.dumps(list(conversations.values()))
        programs[caller] = [isolated.python(environment), str(isolated.HERE / program), plan, *arguments]
    outcomes = {}
    for caller, done in isolated.run(programs, {case.agent for case, _ in runs}, folder, agent_settings).items():
        assert done.returncode == 0, done.stderr
        # Agno logs to standard output, so the outcomes are only its last line.
        outcomes.update(zip(by_caller[caller], json.loads(done.stdout.splitlines()[-1]), strict=True))
    return outcomes


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return converse(list(product(CASES, isolated.ROUTES)), tmp_path_factory.mktemp("logs"))


def answered(case, outcome):
    """Tell whether every turn holds its answer. Callers also hand back chunks and history, each in its own way."""
    return "turns" in outcome and all(
        answer in "".join(turn) for answer, turn in zip(SCRIPTS[case.script].values(), outcome["turns"], strict=True)
    )


@pytest.mark.parametrize("case", [case for case in CASES if case not in (*END_EARLY, NEEDS_NORMALIZE)], ids=str)
def test_caller_gets_its_answers_through_the_gateway(outcomes, case):
    outcome = outcomes[case, "gateway"]
    assert answered(case, outcome), outcome


@pytest.mark.parametrize("case", WORK_DIRECTLY, ids=str)
def test_what_works_directly_has_the_same_content_through_the_gateway(outcomes, case):
    assert outcomes[case, "gateway"] == outcomes[case, "direct"]


def test_the_list_of_cases_that_work_directly_is_exact(outcomes):
    assert {case for case in CASES if answered(case, outcomes[case, "direct"])} == set(WORK_DIRECTLY)


@pytest.mark.parametrize("case", END_EARLY, ids=str)
def test_agno_opens_a_stream_to_any_agent_through_the_gateway(outcomes, case):
    assert "error" not in outcomes[case, "gateway"]


def test_normalize_lets_the_python_03_client_read_a_stream_of_agno(tmp_path):
    run = NEEDS_NORMALIZE, "gateway"
    outcome = converse([run], tmp_path, {isolated.address("agno"): {"normalize": True}})[run]
    assert answered(NEEDS_NORMALIZE, outcome), outcome
