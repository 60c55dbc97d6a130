"""The coverage lines of `sitewatch check`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from app.settings import AppSettings
from bridges.control_store.database import ControlStore, resolve_store_url
from bridges.control_store.site_spec import read_observed_sensors
from domain.errors import InputError
from domain.site.coverage import ObservedSensor, compute_coverage
from domain.site.spec import SiteSpec

_MAX_LISTED_IDS = 50


def format_coverage(spec: SiteSpec, settings: AppSettings) -> Iterator[str]:
    """Yield a line for each gap in the coverage of `spec`.

    The metrics that sensors report come from the control store in `settings`, if there is one.
    """
    try:
        observed = _read_observed_sensors(settings)
    except (SQLAlchemyError, ConnectionError, ImportError, InputError):
        observed = {}
        yield "coverage: the control store cannot be read, so reported metrics were not checked"
    report = compute_coverage(spec, observed)
    for ids, description in (
        (report.unwatched_room_ids, "rooms that no rule watches"),
        (report.unwatched_sensor_ids, "sensors that no rule watches"),
        (report.unmatched_flow_ids, "rules that match nothing"),
    ):
        if ids:
            yield f"coverage: {description}: {_format_ids(ids)}"
    for flow_id, metrics in report.unreported_metrics.items():
        yield f"coverage: {flow_id} reads what none of its sensors reports: {_format_ids(metrics)}"


def _read_observed_sensors(settings: AppSettings) -> dict[str, ObservedSensor]:
    """Read the store without creating or migrating it: a check changes nothing."""
    url = resolve_store_url(settings.store, settings.data)
    if url.drivername == "sqlite" and not Path(str(url.database)).exists():
        return {}
    with closing(ControlStore(url, settings.store)) as store, store.begin_read() as db:
        return read_observed_sensors(db)


def _format_ids(ids: Sequence[int | str]) -> str:
    suffix = f" and {len(ids) - _MAX_LISTED_IDS:,} more" if len(ids) > _MAX_LISTED_IDS else ""
    return ", ".join(map(str, ids[:_MAX_LISTED_IDS])) + suffix
