"""docs/configuration.md and docs/discovery.md, held against the code."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli import main
from gateway.config.loading import load_settings
from gateway.config.settings import (
    AgentLimits,
    AgentSettings,
    CallerSettings,
    Limits,
    OAuth2,
    PushRelaySettings,
    Section,
    Settings,
    Tls,
)
from gateway.config.values import Rate

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "configuration.md").read_text()
SECTIONS = {
    "Settings": Settings,
    "Callers": CallerSettings,
    "Agents": AgentSettings,
    "OAuth 2": OAuth2,
    "TLS": Tls,
    "Push relay": PushRelaySettings,
    "Limits": Limits,
}


def table(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]
    return {row[0].strip("`"): [cell.strip("`") for cell in row[1:]] for row in rows}


def as_written(field):
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, Rate):
        return f"{default.amount}/" + {1: "second", 60: "minute", 3600: "hour"}[default.seconds]
    return "none" if isinstance(default, Section) or default in ((), {}, "") else str(default).lower()


@pytest.mark.parametrize("heading", SECTIONS)
def test_every_setting_is_listed_with_its_default(heading):
    listed = {name: cells[0] for name, cells in table(heading).items()}
    assert listed == {name: as_written(field) for name, field in SECTIONS[heading].model_fields.items()}


def test_limits_that_an_agent_can_have_are_marked():
    assert {name for name, cells in table("Limits").items() if "*Per agent.*" in cells[1]} == set(
        AgentLimits.model_fields
    )


def test_every_command_and_flag_is_listed():
    assert set(table("Commands")) == set(main.commands)
    listed = {(flag, command) for flag, cells in table("Flags").items() for command in cells[0].split(", ")}
    flags = {(flag, name) for name, command in main.commands.items() for p in command.params for flag in p.opts}
    assert listed == {(flag, name) for flag, name in flags if flag.startswith("--")}


@pytest.mark.parametrize("name", [name for name in table("Variables") if re.match("A2A_GATEWAY_(?!CONFIG)", name)])
def test_example_variable_changes_the_settings(name, monkeypatch):
    monkeypatch.setenv(name, table("Variables")[name][0])
    assert list(load_settings().given()) == [name.removeprefix("A2A_GATEWAY_").partition("__")[0].lower()]


def test_example_file_is_valid_and_its_misspelling_gives_the_error_shown(tmp_path):
    example, file = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1], tmp_path / "gateway.yaml"
    (tmp_path / "billing.key").write_text("k")
    runner = CliRunner(env={"PLANNER_KEY": "k"})
    file.write_text(example)
    assert runner.invoke(main, ["check-config", str(file)]).exit_code == 0
    file.write_text(example.replace("headers:", "header:"))
    assert f"gateway.yaml\n{runner.invoke(main, ['check-config', str(file)]).output}```" in PAGE


def test_offline_example_prints_what_is_shown():
    page = (DOCS / "discovery.md").read_text()
    card, command, shown = re.search(r"\$ echo '(.*)' \| a2a-gateway (.*)\n([^`]*)```", page).groups()
    assert CliRunner().invoke(main, shlex.split(command), input=card + "\n").output == shown
