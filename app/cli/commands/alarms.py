"""`sitewatch alarms`."""

from __future__ import annotations

import time
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Literal

import click

from app.terminal import escape_unprintable
from domain.severity import SEVERITIES, Severity

if TYPE_CHECKING:
    from bridges.control_store.alarms import StoredAlarm

_UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_COLUMNS = ("OPENED", "STATE", "FOR", "SEVERITY", "TYPE", "WHERE", "ACK", "ID", "TITLE")


@click.group(invoke_without_command=True)
@click.option("--room", type=click.IntRange(1, 2**63 - 1), metavar="ID", help="Only this room's.")
@click.option("--sensor", metavar="DEVEUI", help="Only this sensor's.")
@click.option("--type", "alarm_type", metavar="TYPE", help="Such as SENSOR_SILENT.")
@click.option("--state", type=click.Choice(["open", "cleared"], case_sensitive=False))
@click.option("--severity", type=click.Choice(SEVERITIES, case_sensitive=False))
@click.option("--since", metavar="TIME", help="Only those still open at or after this time.")
@click.option("--until", metavar="TIME", help="Only those opened by this time.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=100, show_default=True)
@click.option("--format", "output_format", type=click.Choice(["text", "jsonl"]), default="text")
@click.pass_context
def command(
    context: click.Context,
    room: int | None,
    sensor: str | None,
    alarm_type: str | None,
    state: Literal["open", "cleared"] | None,
    severity: Severity | None,
    since: str | None,
    until: str | None,
    limit: int,
    output_format: str,
) -> None:
    """List alarms from the control store, the last opened first.

    A TIME is an age such as 30m, 12h or 7d, or ISO 8601; one with no zone is in the site's.
    `--format jsonl` adds traces.
    """
    if context.invoked_subcommand:
        return
    from app.settings import load_settings
    from app.time_arguments import parse_time_argument
    from bridges.control_store.alarms import AlarmQuery, find_alarms
    from bridges.control_store.database import open_store_for_command
    from bridges.control_store.entries import read_timezone
    from domain.site.fields import parse_dev_eui

    try:
        dev_eui = None if sensor is None else parse_dev_eui(sensor)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--sensor") from None
    settings = load_settings()
    with (
        open_store_for_command(settings.store, settings.data, create=False) as store,
        store.begin_read() as db,
    ):
        timezone = read_timezone(db)
        query = AlarmQuery(
            room_id=room,
            dev_eui=dev_eui,
            type=alarm_type,
            state=state,
            severity=severity,
            since=None if since is None else parse_time_argument("--since", since, timezone),
            until=None if until is None else parse_time_argument("--until", until, timezone),
            limit=limit + 1,
        )
        alarms = find_alarms(db, query)

    if output_format == "jsonl":
        for alarm in alarms[:limit]:
            click.echo(alarm.model_dump_json(by_alias=True, ensure_ascii=True))
    elif alarms:
        _print_table([_COLUMNS, *(_format_row(alarm, timezone) for alarm in alarms[:limit])])
    else:
        click.echo("No alarms match.", err=True)
    if len(alarms) > limit:
        click.echo(f"There are more than these {limit}; raise --limit.", err=True)


@command.command("close")
@click.argument("alarm_ids", metavar="ID...", nargs=-1, required=True)
def close_alarms(alarm_ids: tuple[str, ...]) -> None:
    """Close open alarms. A new alarm opens if the cause lasts.

    `sitewatch alarms --state open` lists their ids.
    """
    from app.settings import load_settings
    from bridges.control_store.alarm_closing import close_alarm
    from bridges.control_store.alarms import AlarmQuery, find_alarms
    from bridges.control_store.audit_log import record_command
    from bridges.control_store.database import open_store_for_command

    settings, messages = load_settings(), []
    with (
        open_store_for_command(settings.store, settings.data, create=False) as store,
        store.begin_write() as db,
    ):
        for alarm_id in alarm_ids:
            alarms = find_alarms(db, AlarmQuery(id=alarm_id.strip()))
            if not alarms:
                raise click.ClickException(f"there is no alarm {alarm_id!r}; nothing was closed")
            outcome = "Closed" if close_alarm(db, alarms[0].id, None) else "Already cleared"
            messages.append(f"{outcome}: {alarms[0].title} ({alarms[0].id})")
        record_command(db, "alarms close", {"ids": alarm_ids})
    for message in messages:
        click.echo(escape_unprintable(message))


def _format_row(alarm: StoredAlarm, timezone: tzinfo) -> tuple[str, ...]:
    subject_ids = {
        "factory": alarm.factory_id,
        "building": None if alarm.room_id else alarm.building_id,
        "room": alarm.room_id,
        "sensor": alarm.dev_eui,
    }
    return (
        datetime.fromtimestamp(alarm.opened_at, timezone).isoformat(timespec="seconds"),
        alarm.state,
        _format_duration((alarm.cleared_at or time.time()) - alarm.opened_at),
        alarm.severity,
        alarm.type,
        ", ".join(f"{kind} {name}" for kind, name in subject_ids.items() if name) or "-",
        alarm.acknowledged_by_name
        or (f"user {alarm.acknowledged_by}" if alarm.acknowledged_by else "-"),
        alarm.id,
        alarm.title,
    )


def _format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit that gives a value of at least 2."""
    unit = next(
        (unit for unit, unit_seconds in _UNIT_SECONDS.items() if seconds >= 2 * unit_seconds), "s"
    )
    return f"{max(seconds, 0) // _UNIT_SECONDS[unit]:.0f}{unit}"


def _print_table(rows: list[tuple[str, ...]]) -> None:
    """Print `rows` as aligned columns, without wrapping, so that `grep` returns complete rows."""
    escaped_rows = [list(map(escape_unprintable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*escaped_rows, strict=True)]
    for row in escaped_rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
