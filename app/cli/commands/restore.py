"""`sitewatch restore`."""

from pathlib import Path

import click

from app.cli.options import data_option


@click.command()
@click.argument("backup_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", "--force", is_flag=True, help="Restore over an existing installation.")
@data_option
def command(backup_file: Path, replace: bool) -> None:
    """Restore a backup. Stop `sitewatch serve` and all workers first."""
    from app.backup.restoration import restore_backup
    from app.settings import load_settings
    from domain.times import format_time

    result = restore_backup(load_settings(), backup_file, replace)
    click.echo(f"Restored the backup of {format_time(result.backup_created_at)}.")
    if result.replaced_directory:
        click.echo(f"The previous databases are in {result.replaced_directory}.")
    click.echo("Start `sitewatch serve` or the workers.")
