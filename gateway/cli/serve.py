"""`serve` and `check-config`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.options import agent_options, config_errors, settings_from
from gateway.config.errors import ConfigError

if TYPE_CHECKING:
    from gateway.config.settings import Settings

_TRY = """
The demo agent speaks only JSON-RPC 0.3. Call it in HTTP+JSON 1.0:

  curl {url}/agents/demo/message:send \\
    -d '{{"message": {{"messageId": "1", "role": "ROLE_USER", "parts": [{{"text": "hello"}}]}}}}'

See a miss, and its metric:

  curl -i {url}/agents/localhost:9999/
  curl -s {url}/metrics | grep misses_total

Known agents: {url}/    Card validator: {url}/validate
"""


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Where to listen.  [default: 127.0.0.1:8080]")
@click.option("--metrics-listen", metavar="HOST:PORT", help="A second listener, for /metrics, /healthz and /readyz.")
@click.option("--grpc-listen", metavar="HOST:PORT", help="A listener for gRPC callers. It needs the extra grpc.")
@agent_options
@click.option("--allow-anonymous", is_flag=True, help="Take calls with no key, also from other machines.")
@click.option("--public-url", metavar="URL", help="The gateway's address in the cards that it serves.")
@click.option("--demo", is_flag=True, help='Add an echo agent called "demo", and print commands to try.')
def serve(demo: bool, **options: Any) -> None:
    """Run the gateway. SIGHUP reloads the settings; SIGTERM drains and stops."""
    from gateway.server.process import run

    def on_ready(address: str) -> None:
        if demo:
            click.echo(_TRY.format(url="http://" + address.replace("0.0.0.0", "127.0.0.1")))

    def load(agents: dict[str, str], reloading: bool) -> "Settings":
        file = options["config"]
        if reloading and file and file.is_file() and not file.stat().st_size:
            raise ConfigError(f"{file} is empty, as after a failed write; if no settings are meant, put {{}} in it")
        return settings_from(options, agents)

    with config_errors():
        run(load, demo=demo, on_ready=on_ready)


@click.command("check-config")
@click.argument("file", type=click.Path(path_type=Path))
def check_config(file: Path) -> None:
    """Check a config FILE, with the variables and files that it names. Exits 1 if it cannot be used.

    A client certificate that is out of date counts as such, although `serve` only warns of it.
    """
    import asyncio

    from gateway.core.gateway import Gateway

    async def start_without_listening() -> str:
        gateway = Gateway(settings_from({"config": file}))
        await gateway.close()
        if problems := gateway.setup.directory.certificate_problems():
            raise ConfigError("\n".join(problems.values()))
        settings = gateway.setup.settings
        return f"listen {settings.listen}, agents {len(settings.agents)}, callers {len(settings.callers)}"

    with config_errors(exit_code=1):
        click.echo(f"{file} is valid: {asyncio.run(start_without_listening())}")
