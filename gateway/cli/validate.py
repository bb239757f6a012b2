"""`validate`: grade a card, for a terminal or for a script."""

import json
import shutil
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.options import config_errors, settings_from
from gateway.cli.targets import open_directory, read_target, step_text
from gateway.protocol.text import printable

if TYPE_CHECKING:
    from gateway.config.settings import Settings

Report = dict[str, Any]

_LEVEL_COLOURS = {"error": "red", "warning": "yellow", "tip": "cyan"}
_GRADE_COLOURS = {"A": "green", "B": "green", "C": "yellow", "D": "red", "F": "red"}
_MARGIN = 11


@click.command()
@click.argument("target")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--no-endpoint", is_flag=True, help="Do not probe the endpoint.")
@click.option("--config", type=Path, envvar="A2A_GATEWAY_CONFIG", metavar="FILE", help="For names, CAs and limits.")
@click.option("--internal", multiple=True, metavar="PATTERN", help="Another host that may be private. Repeatable.")
def validate(target: str, as_json: bool, no_endpoint: bool, **options: Any) -> None:
    """Grade an AgentCard from A to F, and say how to fix it. Exits 1 if it has errors.

    TARGET is a domain, a URL, a file, or - for standard input. A file is judged with no network.
    """
    from gateway.validator.report import grade_text

    with config_errors():
        settings = settings_from(options)
        if given := read_target(target, settings.limits.max_card_bytes):
            report = grade_text(given[1], printable(given[0], 300), settings.limits)
        else:
            import asyncio

            report = asyncio.run(_grade_live(settings, target, with_probe=not no_endpoint))
    file = printable(target, 300) if given and target != "-" else ""
    click.echo(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report, file)))
    raise SystemExit(int(not report["ok"]))


async def _grade_live(settings: "Settings", target: str, with_probe: bool) -> Report:
    from gateway.protocol.errors import GatewayError, Stage
    from gateway.validator.live import agent_for, grade_live
    from gateway.validator.report import no_card

    async def run_inline(work: Callable[[], Report]) -> Report:
        return work()

    async with open_directory(settings) as directory:
        try:
            return await grade_live(agent_for(directory, target, private=True), with_probe=with_probe, run=run_inline)
        except GatewayError as error:
            if error.reason.stage is Stage.ADMISSION:
                raise click.ClickException(error.message) from None
            return no_card(error)


def _lines(report: Report, file: str) -> Iterator[str]:
    """Format a report, whose texts are already safe to print. The grade comes last, so that it stays in view."""
    for step in report.get("steps", ()):
        yield _row(step["step"], step_text(step), dim=True)
    if report.get("steps"):
        yield ""
    for issue in report["issues"]:
        position = ":".join(str(issue[part]) for part in ("line", "column") if part in issue)
        place = position and (f"{file}:{position}" if file else f"line {position}")
        label = click.style(issue["level"].ljust(_MARGIN), _LEVEL_COLOURS[issue["level"]])
        yield f"{label}{click.style(issue['code'], bold=True)}  {issue['path']}  {place}".rstrip()
        yield from (_row("", issue["problem"]), _row("", issue["remedy"]), "")
    if report["clients"]:
        route = report["route"]
        if "reason" in route:
            yield _row("gateway", f"cannot call it: {route['reason']}", dim=True)
        else:
            guess = "" if route["certain"] else " (a guess: the card leaves the version uncertain)"
            yield _row("gateway", f"calls {route['endpoint']} in {route['dialect']}{guess}", dim=True)
        yield from (_row("direct", client["message"], dim=True) for client in report["clients"].values())
        yield ""
    counts = ", ".join(f"{count} {level}{'s' * (count != 1)}" for level, count in report["counts"].items())
    grade = click.style(f"Grade {report['grade']}".ljust(_MARGIN), _GRADE_COLOURS[report["grade"]], bold=True)
    yield f"{grade}{report['score']}/100: {counts}"


def _row(label: str, text: str, dim: bool = False) -> str:
    width = max(40, min(shutil.get_terminal_size((110, 24)).columns, 110) - _MARGIN)
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return click.style(label.ljust(_MARGIN), dim=dim) + ("\n" + " " * _MARGIN).join(lines)
