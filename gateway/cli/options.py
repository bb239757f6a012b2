"""Defines the options that stand for settings, and builds the settings from them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from gateway.config.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = [(name.strip(), value.strip()) for name, _, value in (text.partition("=") for text in values)]
    if not all(name and value for name, value in pairs):
        raise click.BadParameter(f"it must be {parameter.metavar}")
    return pairs


_AGENT_OPTIONS = (
    click.option(
        "--config", type=click.Path(path_type=Path), envvar="A2A_GATEWAY_CONFIG", metavar="FILE", help="A YAML file."
    ),
    click.option(
        "--internal",
        multiple=True,
        metavar="PATTERN",
        help="A host glob, IP or CIDR that may be private, over plain http; or https://PATTERN. Repeatable.",
    ),
    click.option("--agent", multiple=True, metavar="NAME=URL", callback=_pairs, help="Name an agent. Repeatable."),
    click.option(
        "--trust",
        multiple=True,
        metavar="AGENT=HOST",
        callback=_pairs,
        help="Let an agent's credentials go to another host. Repeatable.",
    ),
    click.option("--use-card-origin", is_flag=True, help="Call agents where their card was found, whatever it says."),
)


def agent_options(command: F) -> F:
    """Add the options that say how agents are reached."""
    for option in reversed(_AGENT_OPTIONS):
        command = option(command)
    return command


def settings_from(options: dict[str, Any], more_agents: dict[str, str] | None = None) -> "Settings":
    from gateway.config.loading import load_settings
    from gateway.config.settings import agent_key

    flags: dict[str, Any] = {
        name: list(value) if type(value) is tuple else value for name, value in options.items() if value
    }
    agents: dict[str, dict[str, Any]] = {}
    spellings: dict[object, str] = {}

    def entry(name: str) -> dict[str, Any]:
        return agents.setdefault(spellings.setdefault(agent_key(name), name), {})

    for name, url in (*(more_agents or {}).items(), *flags.pop("agent", ())):
        entry(name).update(url=url, card_url=None, card_file=None)  # these two would take precedence over url
    for name, host in flags.pop("trust", ()):
        entry(name).setdefault("trusted_hosts", []).append(host)
    return load_settings(flags.pop("config", None), flags | ({"agents": agents} if agents else {}))


@contextmanager
def config_errors(exit_code: int = 2) -> Iterator[None]:
    from gateway.config.errors import ConfigError

    try:
        yield
    except ConfigError as error:
        failure = click.ClickException(str(error))
        failure.exit_code = exit_code  # type: ignore[misc]
        raise failure from None
