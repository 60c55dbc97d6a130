"""`sitewatch demo`."""

import socket
from contextlib import suppress

import click

from app.api.defaults import DEFAULT_API_PORT


@click.command()
@click.option(
    "--duration", type=click.FloatRange(0), metavar="SECONDS", help="Stop after this long."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help=f"For the console and the API.  [default: {DEFAULT_API_PORT} if it is free]",
)
@click.option(
    "--mqtt",
    metavar="URL",
    help="Watch your own broker, as mqtt://[USER:PASSWORD@]HOST[:PORT]. It is only read.",
)
def command(duration: float | None, port: int | None, mqtt: str | None) -> None:
    """Run the real worker on a simulated building. No server is needed."""
    with suppress(KeyboardInterrupt):  # Ctrl-C before the demo installs its signal handler
        import uvloop

        from app.demo.session import run_demo

        uvloop.run(run_demo(duration, _find_free_port(port), mqtt))


def _find_free_port(requested_port: int | None) -> int:
    for port in (DEFAULT_API_PORT, 0) if requested_port is None else (requested_port,):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    raise click.BadParameter(
        f"cannot listen on port {requested_port}; is it in use?", param_hint="--port"
    )
