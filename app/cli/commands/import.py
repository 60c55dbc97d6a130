"""`sitewatch import`."""

from typing import BinaryIO

import click

_MAX_PRINTED_ISSUES = 200


@click.command()
@click.argument("sheet_file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show the difference and change nothing.")
@click.option("--encoding", default="utf-8", show_default=True, help="The encoding of a CSV file.")
def command(sheet_file: BinaryIO, dry_run: bool, encoding: str) -> None:
    """Load rooms, sensors, names, tags and parameters from a CSV or XLSX sheet."""
    from app.settings import load_settings
    from app.sheet.files import MAX_BYTES
    from app.sheet.store import import_sheet
    from app.terminal import escape_unprintable
    from bridges.control_store.audit_log import record_command
    from bridges.control_store.database import open_store_for_command

    settings, data = load_settings(), sheet_file.read(MAX_BYTES + 1)
    with open_store_for_command(settings.store, settings.data) as store:
        sheet, changes = import_sheet(store, data, encoding, settings, dry_run=dry_run)
        if changes and not dry_run:
            with store.begin_write() as db:
                record_command(db, "import", {"changes": len(changes)})

    if headings := [
        column.heading for column in sheet.columns if column.heading and not column.role
    ]:
        hint = "To read one as a parameter, name it 'Parameter: NAME'."
        click.echo(escape_unprintable(f"Not read: {', '.join(headings)}. {hint}"), err=True)
    level, issues = ("error", sheet.errors) if sheet.errors else ("warning", sheet.warnings)
    for issue in issues[:_MAX_PRINTED_ISSUES]:
        click.echo(escape_unprintable(f"{level}: {issue.format_line()}"), err=True)
    if sheet.errors:
        raise click.ClickException(f"nothing was imported. Errors: {len(sheet.errors)}.")
    if not changes:
        click.echo(f"No changes to {store.name}.")
        return
    click.echo("\n".join(escape_unprintable(change.format_line()) for change in changes))
    if dry_run:
        click.echo(f"Dry run: {store.name} was not changed.")
    else:
        click.echo(f"Imported to {store.name}. Changes: {len(changes)}.")
