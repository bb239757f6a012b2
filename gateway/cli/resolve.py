"""The `resolve` command shows, step by step, how the gateway would reach an agent."""

import json
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.options import agent_options, config_errors, settings_from
from gateway.cli.targets import open_directory, read_target, step_text

if TYPE_CHECKING:
    from gateway.config.settings import Settings


@click.command()
@click.argument("target")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--origin", metavar="URL", help="For a file: where to imagine that it was served.")
@agent_options
def resolve(target: str, as_json: bool, origin: str | None, **options: Any) -> None:
    """Show each step from TARGET to an endpoint and a dialect. Exits 1 on a miss.

    TARGET is a domain, a URL, a file, or - for standard input. A file is judged with no network.
    """
    import asyncio

    with config_errors():
        settings = settings_from(options)
        report = asyncio.run(_resolve(settings, target, origin))
    click.echo(json.dumps(report, indent=2) if as_json else _as_text(report))
    raise SystemExit(int("reason" in report))


async def _resolve(settings: "Settings", target: str, origin: str | None) -> dict[str, Any]:
    from gateway.discovery.fetch import CardFetch
    from gateway.discovery.offline import as_if_fetched
    from gateway.discovery.steps import Steps
    from gateway.protocol.errors import GatewayError
    from gateway.protocol.urls import Url
    from gateway.upstream.explain import describe_live, describe_miss, describe_route
    from gateway.upstream.resolution import Resolution, resolve

    steps, given = Steps(), read_target(target, settings.limits.max_card_bytes)
    try:
        served_at = Url.parse(origin if "://" in origin else f"https://{origin}") if origin else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--origin") from None
    if origin and not given:
        raise click.BadParameter("it goes with a file, not with a domain or URL", param_hint="--origin")
    async with open_directory(settings) as directory:
        try:
            if given:
                resolution = Resolution(*as_if_fetched(directory, *given, served_at, steps), steps)
                return describe_route(resolution, warn=bool(served_at))
            return await describe_live(await resolve(CardFetch(directory.typed(target, private=True), steps)))
        except GatewayError as error:
            return describe_miss(error, steps)


def _as_text(report: dict[str, Any]) -> str:
    from gateway.protocol.text import printable

    lines = [click.style(step["step"].ljust(10), dim=True) + step_text(step) for step in report["steps"]]
    colour = "red" if "reason" in report else "green"
    verdict = [
        f"{click.style(key.ljust(10), colour)}{printable(value, 4000)}"
        for key, value in report.items()
        if key != "steps" and value
    ]
    return "\n".join([*lines, "", *verdict] if lines else verdict)
