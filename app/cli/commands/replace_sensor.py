"""`sitewatch replace-sensor`."""

import click


@click.command()
@click.argument("old_id")
@click.argument("new_id")
def command(old_id: str, new_id: str) -> None:
    """Give sensor NEW_ID the room and settings of OLD_ID, whose alarms then clear."""
    from app.settings import load_settings
    from bridges.control_store.audit_log import record_command
    from bridges.control_store.database import open_store_for_command
    from bridges.control_store.replacement import replace_sensor
    from domain.site.fields import parse_dev_eui

    def parse_argument(name: str, text: str) -> str:
        try:
            return parse_dev_eui(text)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint=name) from None

    old_id, new_id = parse_argument("OLD_ID", old_id), parse_argument("NEW_ID", new_id)
    settings = load_settings()
    with (
        open_store_for_command(settings.store, settings.data, create=False) as store,
        store.begin_write() as db,
    ):
        replace_sensor(db, old_id, new_id)
        record_command(db, "replace-sensor", {"old": old_id, "new": new_id})
    click.echo(f"{new_id} replaces {old_id}. If a site file lists {old_id}, change it there too.")
