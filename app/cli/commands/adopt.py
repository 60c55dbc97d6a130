"""`sitewatch adopt`."""

import click


@click.command()
@click.option("--dry-run", is_flag=True, help="Print the mismatches, and change nothing.")
def command(dry_run: bool) -> None:
    """Make this control store and this Kafka one installation, after a worker refused them.

    Stop all workers first. Alarms of flows that the store lacks are then cleared. After a change
    of the partition count, the tables start empty.
    """
    from app.cli.kafka_command import run_with_kafka
    from app.settings import load_settings
    from bridges.control_store.database import open_store_for_command
    from bridges.control_store.installation import read_identity
    from bridges.installation import adopt_store, list_mismatches, read_snapshot
    from bridges.kafka.client import KafkaClient

    async def resolve_mismatches(kafka: KafkaClient) -> None:
        if dry_run:
            snapshot = await read_snapshot(read_identity(store), kafka)
            mismatches = list_mismatches(snapshot, store.name, kafka)
        else:
            mismatches = await adopt_store(store, kafka)
        for mismatch in mismatches:
            click.echo(f"{'Mismatch' if dry_run else 'Resolved'}: {mismatch}")
        if not (dry_run and mismatches):
            click.echo(f"{store.name} and the topics {kafka.qualify_name('*')} belong together.")

    settings = load_settings()
    with open_store_for_command(settings.store, settings.data, create=False) as store:
        run_with_kafka(settings, resolve_mismatches, require_topics=False)
