"""The queries of `History` in InfluxQL, which InfluxDB 1 and 2 both support."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import urlencode

import msgspec
import urllib3

from bridges.common.tls import create_tls_context
from bridges.history.base import (
    HistoryError,
    HistoryPoint,
    HistorySelection,
    SeriesKey,
    StepSummary,
    TimeSeries,
)
from bridges.sinks.settings import InfluxSettings
from domain.times import format_time

_TIMEOUT = urllib3.Timeout(connect=5, read=60)
_GROUP_BY_SERIES = 'GROUP BY "room_id", "dev_eui", "metric"'
_BUCKET_ID_PATTERN = re.compile(r"[0-9a-f]{16}")
_REGEX_METACHARACTERS = re.compile(r"[\\.+*?()|\[\]{}^$/]")

_Period = tuple[float, float]


class InfluxHistory:
    """The `History` in the bucket and measurement of `settings`."""

    source: Literal["influxdb"] = "influxdb"

    def __init__(self, settings: InfluxSettings) -> None:
        assert settings.url
        self._settings = settings
        self._url = settings.url.rstrip("/")
        self._database_fields: dict[str, str] | None = None

    def close(self) -> None:
        """Do nothing: each query has its own connection."""

    def list_series(self, selection: HistorySelection) -> set[SeriesKey]:
        results = self._query_series('last("value")', selection, None, _GROUP_BY_SERIES)
        return set(map(_get_series_key, results))

    def read_points(
        self, selection: HistorySelection, since: float, until: float
    ) -> Iterator[HistoryPoint]:
        columns = '"room_id", "dev_eui", "metric", "value"'
        for series in self._query_series(columns, selection, (since, until)):
            for timestamp_ms, room_id, dev_eui, metric, value in series["values"]:
                yield HistoryPoint(
                    timestamp_ms / 1000, _parse_room_id(room_id), dev_eui, metric, float(value)
                )

    def read_series(
        self, selection: HistorySelection, since: float, until: float
    ) -> dict[SeriesKey, TimeSeries]:
        rows: dict[SeriesKey, list[tuple[int, float]]] = {}
        for series in self._query_series('"value"', selection, (since, until), _GROUP_BY_SERIES):
            rows.setdefault(_get_series_key(series), []).extend(series["values"])
        return {
            key: TimeSeries(
                [timestamp_ms / 1000 for timestamp_ms, _ in series_rows],
                [float(value) for _, value in series_rows],
            )
            for key, series_rows in rows.items()
        }

    def read_steps(
        self, selection: HistorySelection, since: float, until: float, step_seconds: int
    ) -> dict[SeriesKey, list[StepSummary]]:
        columns = ", ".join(f'{name}("value")' for name in ("count", "min", "mean", "max", "last"))
        group_by_clause = f"{_GROUP_BY_SERIES}, time({step_seconds:d}s) fill(none)"
        steps: dict[SeriesKey, list[StepSummary]] = {}
        for series in self._query_series(columns, selection, (since, until), group_by_clause):
            steps.setdefault(_get_series_key(series), []).extend(
                StepSummary(timestamp_ms / 1000, count, *map(float, values))
                for timestamp_ms, count, *values in series["values"]
            )
        return steps

    def _query_series(
        self,
        columns: str,
        selection: HistorySelection,
        period: _Period | None,
        group_by_clause: str = "",
    ) -> Iterator[dict[str, Any]]:
        conditions = [
            _match_tags(room_id=selection.room_ids, dev_eui=selection.dev_euis),
            _match_tags(metric=selection.metrics),
            period and "time >= '{}' AND time <= '{}'".format(*map(format_time, period)),
        ]
        where_clause = " AND ".join(f"({condition})" for condition in conditions if condition)
        query = (
            f'SELECT {columns} FROM "{self._settings.measurement}" '
            f"{where_clause and f'WHERE {where_clause}'} {group_by_clause}"
        )
        fields = {**self._resolve_database(), "q": query, "epoch": "ms", "chunked": "true"}
        with self._send_request("POST", "/query", fields) as response:
            if response.status != 200:
                raise HistoryError(
                    f"InfluxDB answered {response.status} {response.reason}; check that "
                    f"SITEWATCH_INFLUXDB_TOKEN may read the bucket {self._settings.bucket}"
                )
            for chunk in response:
                yield from _extract_series(msgspec.json.decode(chunk))

    def _resolve_database(self) -> dict[str, str]:
        """Return the `db` and `rp` of the bucket. Writes accept a bucket id; queries do not."""
        if self._database_fields is None:
            name = self._settings.bucket
            if _BUCKET_ID_PATTERN.fullmatch(name):
                with self._send_request("GET", f"/api/v2/buckets/{name}", {}) as response:
                    if response.status == 200:
                        name = response.json()["name"]
            database, _, retention_policy = name.partition("/")
            self._database_fields = {"db": database, "rp": retention_policy}
        return self._database_fields

    @contextmanager
    def _send_request(
        self, method: str, path: str, fields: dict[str, str]
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        settings = self._settings
        token = settings.token and settings.token.get_secret_value()
        # Without a context of ours, urllib3 on Python 3.13 rejects a CA that has no keyUsage.
        is_https = self._url.lower().startswith("https")
        tls_context = create_tls_context(settings.ca_file) if is_https else None
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        try:
            with (
                urllib3.PoolManager(ssl_context=tls_context, timeout=_TIMEOUT) as pool,
                pool.urlopen(
                    method,
                    self._url + path,
                    body=urlencode(fields),
                    headers=headers | ({"Authorization": f"Token {token}"} if token else {}),
                    retries=False,
                    preload_content=False,
                ) as response,
            ):
                yield response
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError, json.JSONDecodeError) as error:
            raise HistoryError(f"cannot read from InfluxDB at {settings.url}: {error}") from None


def _match_tags(**values_by_tag: Collection[int] | Collection[str]) -> str:
    """Return a condition that any tag has one of its values, or "" if there are no values.

    It uses regular expressions, because 1,000 OR terms are slow.
    """
    return " OR ".join(
        f'"{tag}" =~ /^({"|".join(_escape_regex(str(value)) for value in values)})$/'
        for tag, values in values_by_tag.items()
        if values
    )


def _escape_regex(text: str) -> str:
    return _REGEX_METACHARACTERS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _parse_room_id(tag_value: str | None) -> int | None:
    return int(tag_value) if tag_value else None


def _get_series_key(series: dict[str, Any]) -> SeriesKey:
    tags = series["tags"]
    return SeriesKey(_parse_room_id(tags["room_id"]), tags["dev_eui"], tags["metric"])


def _extract_series(response_body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for result in response_body.get("results", [response_body]):
        if "error" in result:
            raise HistoryError(f"InfluxDB refused the query: {result['error']}")
        yield from result.get("series", ())
