"""Selection of the history store."""

from pathlib import Path

from app.settings import AppSettings
from bridges.history.base import History, HistoryError


def open_history(settings: AppSettings, create: bool = True) -> History:
    """Return the history in InfluxDB if `settings` name one, otherwise the SQL history.

    If `create` is False, a missing SQLite file raises `HistoryError`, so that a wrong data
    directory is not mistaken for an empty history.
    """
    if settings.influxdb.url:
        from bridges.history.influxdb import InfluxHistory

        return InfluxHistory(settings.influxdb)
    from bridges.history.database import resolve_history_url
    from bridges.history.sql import SqlHistory

    url = resolve_history_url(settings.store, settings.data)
    if not create and url.drivername == "sqlite" and not Path(str(url.database)).exists():
        raise HistoryError(
            f"there is no history at {url.database}; run this where the worker runs, "
            "or set SITEWATCH_DATA, SITEWATCH_STORE_URL or SITEWATCH_INFLUXDB_URL"
        )
    return SqlHistory(url, settings.store.timeout_seconds)
