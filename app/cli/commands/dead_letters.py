"""`sitewatch dead-letters`."""

import json
from typing import TYPE_CHECKING

import click

from app.terminal import escape_unprintable
from domain.errors import InputError
from domain.times import format_time

if TYPE_CHECKING:
    from bridges.kafka.client import KafkaClient
    from bridges.kafka.dead_letters import StoredDeadLetter

_EXCERPT_CHARACTERS = 160

_reason_option = click.option(
    "--reason", metavar="CODE", help="Only those refused for this reason."
)


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List the messages that were refused, or send them in again."""
    if not context.invoked_subcommand:
        context.invoke(list_dead_letters)


@command.command("list")
@_reason_option
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@click.option("--format", "output_format", type=click.Choice(["text", "jsonl"]), default="text")
def list_dead_letters(reason: str | None, limit: int, output_format: str) -> None:
    """Show the newest dead letters. `--format jsonl` is input for `sitewatch replay`."""
    from app.cli.kafka_command import run_with_kafka
    from app.settings import load_settings
    from bridges.kafka.dead_letters import read_newest_dead_letters

    async def print_dead_letters(kafka: "KafkaClient") -> None:
        dead_letters = await read_newest_dead_letters(kafka, limit, reason)
        for dead_letter in reversed(dead_letters):
            click.echo(
                _format_json(dead_letter) if output_format == "jsonl" else _format_text(dead_letter)
            )
        if not dead_letters:
            click.echo("No dead letters.", err=True)

    run_with_kafka(load_settings(), print_dead_letters)


@command.command("resend")
@click.argument("ids", nargs=-1)
@_reason_option
@click.option("--all", "resend_all", is_flag=True, help="Every dead letter.")
def resend_dead_letters(ids: tuple[str, ...], reason: str | None, resend_all: bool) -> None:
    """Send dead letters in again, after a change that lets them pass.

    They stay in the list. One that is refused again is listed anew.
    """
    from app.cli.kafka_command import run_with_kafka
    from app.settings import load_settings
    from bridges.kafka.dead_letters import read_dead_letters, resend_dead_letter

    if not (ids or reason or resend_all):
        raise click.UsageError("name some IDS, a --reason or --all")

    async def send_dead_letters(kafka: "KafkaClient") -> None:
        unknown_ids, sent_count = set(ids), 0
        async for dead_letter in read_dead_letters(kafka, reason=reason, ids=frozenset(ids)):
            unknown_ids.discard(dead_letter.id)
            if dead_letter.is_complete:
                await resend_dead_letter(kafka, dead_letter)
                sent_count += 1
            else:
                click.echo(f"{dead_letter.id} was too large to keep, and cannot be sent.", err=True)
        click.echo(f"Sent {sent_count} again.")
        if unknown_ids:
            raise InputError(f"no such dead letter: {', '.join(sorted(unknown_ids))}")

    run_with_kafka(load_settings(), send_dead_letters)


def _format_text(dead_letter: "StoredDeadLetter") -> str:
    received_at = format_time(dead_letter.mqtt_message.received_at, "seconds")
    lines = (
        f"{dead_letter.id}  {received_at}  {dead_letter.reason}: {dead_letter.detail}",
        f"    {dead_letter.mqtt_message.topic}  {dead_letter.payload_text[:_EXCERPT_CHARACTERS]}",
    )
    return "\n".join(map(escape_unprintable, lines))


def _format_json(dead_letter: "StoredDeadLetter") -> str:
    return json.dumps(
        {
            "id": dead_letter.id,
            "reason": dead_letter.reason,
            "detail": dead_letter.detail,
            "origin": dead_letter.origin,
            "tst": format_time(dead_letter.mqtt_message.received_at),
            "topic": dead_letter.mqtt_message.topic,
            "payload": dead_letter.payload_text,
        }
    )
