"""`sitewatch replay`."""

from contextlib import closing
from pathlib import Path
from typing import Literal

import click

from domain.errors import InputError

HISTORY_SOURCES = ("history", "influxdb")


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("--config", "-c", type=click.Path(path_type=Path), help="The site file.")
@click.option("--until", metavar="TIME", help="Let the clock run on to this time.")
@click.option("--format", "output_format", type=click.Choice(["text", "jsonl"]), default="text")
@click.option("--explain", is_flag=True, help="Show what each node did in each run of a flow.")
@click.option("--room", type=click.IntRange(1, 2**63 - 1), help="CSV, history: the room's id.")
@click.option("--sensor", metavar="DEV_EUI", help="CSV: the sensor.")
@click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="CSV: how to read 01/02/2027.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="CSV: the decimal mark.")
@click.option("--encoding", default="utf-8-sig", help="The file's encoding, if it is not UTF-8.")
@click.option("--since", metavar="TIME", help="history: a time or an age.  [default: 7d]")
def command(
    source: str,
    config: Path | None,
    until: str | None,
    output_format: str,
    explain: bool,
    room: int | None,
    sensor: str | None,
    dates: Literal["dmy", "mdy"] | None,
    decimal: Literal["point", "comma"] | None,
    encoding: str,
    since: str | None,
) -> None:
    """Run recorded data through the pipeline, with no server.

    INPUT is MQTT traffic as `mosquitto_sub -F %j` writes it, a CSV file, - for standard input,
    or the word history for stored readings.
    """
    from app.replay.session import OutputOptions, ReplaySession
    from app.replay.table import CsvOptions

    session = ReplaySession(config, OutputOptions(output_format == "jsonl", explain))
    if source in HISTORY_SOURCES:
        if sensor or dates or decimal:
            raise InputError("--sensor, --dates and --decimal are only for CSV")
        from app.history import open_history
        from app.settings import load_settings

        settings = load_settings()
        if source == "influxdb" and not settings.influxdb.url:
            raise InputError("there is no history to read: SITEWATCH_INFLUXDB_URL is not set")
        with closing(open_history(settings, create=False)) as history:
            session.replay_history(history, room, since or "7d", until)
        return
    if since:
        raise InputError("--since is only for history and influxdb")
    try:
        file = click.open_file(source, "rb")
    except OSError as error:
        raise InputError(f"{source!r}: {error.strerror}") from None
    with file:
        session.replay_file(file, encoding, CsvOptions(room, sensor, dates, decimal), until)
