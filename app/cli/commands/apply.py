"""`sitewatch apply`."""

import gc
from pathlib import Path

import click


@click.command()
@click.argument("site_file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show the difference and change nothing.")
@click.option("--prune", is_flag=True, help="Also delete what the file does not mention.")
def command(site_file: Path, dry_run: bool, prune: bool) -> None:
    """Load a site file into the control store. Running workers follow within seconds."""
    gc.set_threshold(500_000)  # imports and a large site allocate much and free little
    from app.settings import load_settings
    from app.site_file import check_site_file
    from app.terminal import escape_unprintable
    from bridges.control_store.apply import apply_site
    from bridges.control_store.audit_log import record_command
    from bridges.control_store.database import open_store_for_command

    settings = load_settings()
    report = check_site_file(site_file, settings)
    for line in report.format_lines():
        click.echo(line, err=True)
    if report.spec is None:
        raise click.ClickException("the site file has faults; nothing was applied")
    gc.freeze()  # later collections, and the one at exit, skip the spec and the modules
    with open_store_for_command(settings.store, settings.data) as store:
        result = apply_site(store, report.spec, settings, prune=prune, dry_run=dry_run)
        if result.changes and not dry_run:
            changes = [f"{action} {kind} {key}" for action, kind, key, _ in result.changes]
            with store.begin_write() as db:
                record_command(db, "apply", {"file": str(site_file), "changes": changes})

    for warning in result.warnings:
        click.echo(escape_unprintable(f"warning: {warning}"), err=True)
    if result.changes:
        click.echo("\n".join(escape_unprintable(change.format_line()) for change in result.changes))
    if not result.changes:
        click.echo(f"No changes to {store.name}.")
    elif dry_run:
        click.echo(f"Dry run: {store.name} was not changed.")
    else:
        click.echo(f"Applied to {store.name}. Changes: {len(result.changes)}.")
    if result.unpruned:
        click.echo(
            f"Entries kept that the file lacks: {len(result.unpruned)}. --prune deletes them."
        )
