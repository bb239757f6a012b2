import asyncio
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from gateway.cli import main
from tests.validator.cards import EXAMPLE, card, codes


def run(*arguments, **options):
    return CliRunner().invoke(main, ["validate", *map(str, arguments)], catch_exceptions=False, **options)


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "card.json").write_text(json.dumps(EXAMPLE, indent=2))
    return file


def test_file_is_graded_with_line_numbers(file):
    done = run(file)
    assert done.exit_code == 0
    assert f"warning    skills_missing  $.skills  {file}:5\n" in done.output
    assert done.output.endswith("Grade B    79/100: 0 errors, 3 warnings, 3 tips\n")


def test_errors_exit_1():
    done = run("-", "--json", input=json.dumps(card(url=None)))
    assert (done.exit_code, codes(json.loads(done.output))) == (1, ["endpoint_missing"])
    assert "cannot call it: no_endpoint" in run("-", input=json.dumps(card(url=None))).output


def test_broken_json_has_line_and_column():
    done = run("-", input='{\n"a" 1}')
    assert done.exit_code == 1
    assert "card_invalid  $  line 2:5" in done.output


def test_missing_file_is_a_usage_error(tmp_path):
    assert run(tmp_path / "none.json").exit_code == 2


def test_text_of_a_card_cannot_steer_the_terminal():
    attack = "\x1b]0;title\x07\r\u202e"
    document = card(url=attack, securitySchemes={attack: {"type": attack}}, security=[{attack + "2": []}])
    output = run("-", input=json.dumps(document), color=True).output
    assert "\\x1b]0;title" in output
    assert not any(mark in output for mark in ("\x1b]", "\x07", "\r", "\u202e"))


def test_file_is_graded_without_loading_the_server(file):
    command = [sys.executable, "-X", "importtime", "-m", "gateway", "validate", file]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "gateway.validator.rules" in done.stderr
    assert "aiohttp" not in done.stderr


def test_server_starts_without_loading_the_validator():
    script = "import sys, gateway.cli, gateway.server.process; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "gateway.admin.pages" in loaded
    assert "gateway.validator" not in loaded


async def test_typed_host_may_be_private(agent):
    done = await asyncio.to_thread(run, agent.name, "--no-endpoint")
    assert f"fetch      {agent.url}/.well-known/agent-card.json: 200" in done.output
    assert (done.exit_code, agent.calls) == (1, [])
    assert "endpoint_not_https" in done.output


async def test_overload_is_not_reported_as_a_grade(agent):
    done = await asyncio.to_thread(run, agent.name, env={"A2A_GATEWAY_LIMITS__MAX_BUFFERED_BYTES": "10"})
    assert (done.exit_code, done.stdout) == (1, "")
    assert "overloaded" in done.stderr


def test_target_that_is_no_address():
    assert codes(json.loads(run("a b", "--json").output)) == ["invalid_address"]
