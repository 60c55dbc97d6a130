"""`sitewatch report`."""

import asyncio
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from app.reports.documents import DocumentName

_DOCUMENT_BY_FORMAT: "dict[str, DocumentName]" = {
    "html": "report.html",
    "json": "report.json",
    "csv": "readings.csv",
    "alarms-csv": "alarms.csv",
}


@click.command()
@click.option("--room", "room_ids", type=click.IntRange(1, 2**63 - 1), multiple=True, metavar="ID")
@click.option("--sensor", "sensor_ids", multiple=True, metavar="ID")
@click.option("--tag", "tags", multiple=True, help="A tag of rooms or sensors.")
@click.option("--metric", "metrics", multiple=True, help="Such as temperature.")
@click.option("--since", default="30d", show_default=True, metavar="TIME")
@click.option("--until", metavar="TIME", help="A date includes that day.  [default: now]")
@click.option("--min", "minimum", type=float, help="The lower limit, in place of the rules'.")
@click.option("--max", "maximum", type=float, help="The upper limit, in place of the rules'.")
@click.option(
    "--max-gap",
    "max_gap_minutes",
    type=click.IntRange(1, 2880),
    metavar="MINUTES",
    help="A longer time between readings is a gap.  [default: 3 reporting intervals]",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(list(_DOCUMENT_BY_FORMAT), case_sensitive=False),
    help="csv is the readings.  [default: the extension of --output, or html]",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="The file to write, in place of standard output.",
)
def command(
    room_ids: tuple[int, ...],
    sensor_ids: tuple[str, ...],
    tags: tuple[str, ...],
    metrics: tuple[str, ...],
    since: str,
    until: str | None,
    minimum: float | None,
    maximum: float | None,
    max_gap_minutes: int | None,
    output_format: str | None,
    output: str,
) -> None:
    """Write a printable report of readings, excursions and gaps, or export CSV.

    --room, --sensor, --tag and --metric can be repeated; without the first three, the whole site
    is selected. A TIME is an age such as 7d, or an ISO 8601 date or time in the site's time zone.
    """
    from app.history import open_history
    from app.reports.documents import generate_document
    from app.reports.report import ReportOptions
    from app.reports.scope import ReportRequest, resolve_scope
    from app.settings import load_settings
    from bridges.common.monitor import HealthMonitor
    from bridges.control_store.database import open_store_for_command
    from bridges.control_store.watcher import SiteWatcher
    from domain.site.fields import parse_dev_eui

    try:
        dev_euis = [parse_dev_eui(sensor_id) for sensor_id in sensor_ids]
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--sensor") from None
    extension = Path(output).suffix.removeprefix(".").lower()
    document_name = _DOCUMENT_BY_FORMAT.get(output_format or extension, "report.html")
    request = ReportRequest(room_ids, dev_euis, tags, metrics, since, until)
    options = ReportOptions(minimum, maximum, max_gap_minutes and max_gap_minutes * 60)
    settings = load_settings()
    with (
        open_store_for_command(settings.store, settings.data, create=False) as store,
        closing(open_history(settings, create=False)) as history,
    ):
        watcher = SiteWatcher(store, settings, HealthMonitor())
        asyncio.run(watcher.refresh())
        scope = resolve_scope(request, watcher(), store, history)
        chunks = generate_document(document_name, scope, options)
        first_chunk = next(chunks)  # Invalid input must not truncate an existing file.
        try:
            with click.open_file(output, "wb") as file:
                file.writelines(chain([first_chunk], chunks))
        except BrokenPipeError:
            raise  # Click exits quietly, as `| head` expects.
        except OSError as error:
            raise click.FileError(output, error.strerror) from None
