"""Write line protocol to InfluxDB, and distinguish invalid points from retriable errors."""

import re
from collections.abc import Sequence

from influxdb_client.client.influxdb_client_async import InfluxDBClientAsync
from influxdb_client.rest import ApiException

from bridges.common.rate_limiter import RateLimiter
from bridges.common.tls import create_tls_context
from bridges.sinks.base import RejectedRecord
from bridges.sinks.settings import InfluxSettings

_RECORDS_PER_REQUEST = 1000  # About 5,000 lines, InfluxDB's recommended batch size.
# A wrong organisation or URL scheme also returns 400, and must be retried instead of rejected.
_POINT_ERROR = re.compile(r"partial write|pars(e|ing)|line protocol|type conflict")
_SETTINGS_ERROR = re.compile(r"https|\borg", re.IGNORECASE)
_DROPPED_COUNT = re.compile(r".*dropped=(\d+)", re.DOTALL)  # the last: a point may contain one


class InfluxError(Exception):
    """An HTTP error. `is_point_error` is True if the points caused it, so a retry cannot help."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"HTTP {status}: {text}")
        self.status = status
        self.is_point_error = status in (413, 422) or (
            status == 400 and _POINT_ERROR.search(text) is not None
        )


class InfluxWriter:
    """Implements `connect`, `write` and `close` for sinks that decode to line protocol."""

    def __init__(self, settings: InfluxSettings) -> None:
        self._settings = settings
        self._client: InfluxDBClientAsync | None = None
        self._rate_limiter = RateLimiter()

    async def connect(self) -> None:
        """Verify the token and the bucket with an empty write; a ping checks neither."""
        settings = self._settings
        assert settings.url
        self._client = InfluxDBClientAsync(
            settings.url.rstrip("/"),
            token=settings.token.get_secret_value() if settings.token else None,  # type: ignore[arg-type]
            org=settings.org,
            timeout=30_000,
            ssl_context=create_tls_context(settings.ca_file),
        )
        try:
            await self._post_lines("\n")
        except InfluxError as error:
            if error.status != 400 or _SETTINGS_ERROR.search(str(error)):
                raise

    async def write(self, records: Sequence[str]) -> list[RejectedRecord]:
        """Write `records`, and return those that contain a rejected point.

        Each record is zero or more newline-separated lines with millisecond timestamps.
        """
        indexes = [index for index, lines in enumerate(records) if lines]
        rejected_records = []
        for start in range(0, len(indexes), _RECORDS_PER_REQUEST):
            rejected_records += await self._bisect_rejected_points(
                records, indexes[start : start + _RECORDS_PER_REQUEST]
            )
        return sorted(rejected_records)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()  # type: ignore[no-untyped-call]

    async def _bisect_rejected_points(
        self, records: Sequence[str], indexes: list[int]
    ) -> list[RejectedRecord]:
        """Write the `records` at `indexes`, bisecting on a point error to find the rejected ones.

        Rewriting an accepted point is idempotent.
        """
        body = "\n".join([records[index] for index in indexes])
        try:
            await self._post_lines(body)
        except InfluxError as error:
            if not error.is_point_error:
                raise
            reason = str(error)
        else:
            return []
        dropped_match = _DROPPED_COUNT.match(reason)
        if len(indexes) == 1 or (dropped_match and int(dropped_match[1]) > body.count("\n")):
            return [RejectedRecord(index, reason[:300]) for index in indexes]
        # Sort by timestamp: retention errors and type conflicts affect contiguous time ranges,
        # so bisection needs fewer requests.
        indexes.sort(key=lambda index: records[index].rpartition(" ")[2].zfill(20))
        middle = len(indexes) // 2
        return [
            *await self._bisect_rejected_points(records, indexes[:middle]),
            *await self._bisect_rejected_points(records, indexes[middle:]),
        ]

    async def _post_lines(self, body: str) -> None:
        assert self._client
        await self._rate_limiter.acquire()
        try:
            is_written = await self._client.write_api().write(
                self._settings.bucket,
                record=body,
                write_precision="ms",  # type: ignore[arg-type]
            )
        except ApiException as error:
            self._rate_limiter.apply_retry_after(error.retry_after)
            text = error.message
            text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
            raise InfluxError(error.status, text) from None
        if not is_written:
            raise ConnectionError("unexpected response to a write: the server is not InfluxDB")
