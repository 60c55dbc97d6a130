"""`sitewatch serve`."""

import click

from app.cli.options import build_setting_option, data_option


@click.command()
@data_option
@build_setting_option(
    "--site", "--config", variable="SITEWATCH_SITE", metavar="FILE", help="A site file to apply."
)
@build_setting_option(
    "--host",
    variable="SITEWATCH_API_HOST",
    metavar="ADDRESS",
    help="For the console and the API.  [default: 127.0.0.1]",
)
@build_setting_option(
    "--port",
    variable="SITEWATCH_API_PORT",
    metavar="PORT",
    help="For the console and the API.  [default: 6066]",
)
@click.option("--with-broker", is_flag=True, help="Also run Mosquitto, with generated credentials.")
def command(with_broker: bool) -> None:
    """Run a durable installation on this machine.

    Unless SITEWATCH_KAFKA_URL is set, this installs Apache Kafka on first use and supervises it.
    """
    from app.serve.session import run_installation
    from app.settings import load_configured_settings

    run_installation(load_configured_settings(), with_broker)
