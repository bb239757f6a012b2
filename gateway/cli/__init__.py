"""The `a2a-gateway` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

import click

from gateway import __version__
from gateway.cli.resolve import resolve
from gateway.cli.serve import check_config, serve
from gateway.cli.validate import validate


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="a2a-gateway")
def main() -> None:
    """Call any A2A agent by its domain, in any protocol version and HTTP binding."""


for command in (serve, resolve, validate, check_config):
    main.add_command(command)
