"""`sitewatch backup`."""

import time
from pathlib import Path

import click

from app.cli.options import data_option


@click.command()
@click.argument("path", type=click.Path(path_type=Path), default=".")
@data_option
def command(path: Path) -> None:
    """Save the site, accounts, alarms and readings while sitewatch is running.

    PATH is a file, or a directory in which a file with the date in its name is created.
    """
    from app.backup.creation import create_backup
    from app.settings import load_settings

    settings = load_settings()
    if path.is_dir():
        path /= time.strftime("sitewatch-backup-%Y%m%d-%H%M%S.zip")
    create_backup(settings, path)
    click.echo(f"Wrote {path} ({path.stat().st_size / 10**6:.1f} MB). It contains passwords.")
    if settings.influxdb.url:
        click.echo("warning: the readings in InfluxDB are not in this backup", err=True)
