"""The interface that both history stores implement."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

from domain.errors import InputError


class HistoryError(InputError):
    """The history store is unreachable, or rejected a query."""


class HistorySelection(NamedTuple):
    """The readings taken in one of `room_ids` or by one of `dev_euis`; with neither, all."""

    room_ids: Collection[int] = ()
    dev_euis: Collection[str] = ()
    metrics: Collection[str] = ()
    """If empty, all metrics."""


class SeriesKey(NamedTuple):
    room_id: int | None
    """The room that the sensor was in when it took the readings."""
    dev_eui: str
    metric: str


class HistoryPoint(NamedTuple):
    measured_at: float
    room_id: int | None
    dev_eui: str
    metric: str
    value: float


class TimeSeries(NamedTuple):
    """Readings as two columns, in time order."""

    timestamps: Sequence[float]
    values: Sequence[float]


class StepSummary(NamedTuple):
    """The readings of one series in one step."""

    start: float
    reading_count: int
    minimum: float
    mean: float
    maximum: float
    last: float


class History(Protocol):
    """Blocking queries that raise `HistoryError`. `since` and `until` are inclusive.

    An instance is thread-safe and picklable, and connects on first use.
    """

    @property
    def source(self) -> Literal["influxdb", "sql"]: ...

    def list_series(self, selection: HistorySelection) -> set[SeriesKey]:
        """Return the series in `selection` that have had a reading at any time."""

    def read_points(
        self, selection: HistorySelection, since: float, until: float
    ) -> Iterator[HistoryPoint]:
        """Stream the readings in `selection`, oldest first, in constant memory."""

    def read_series(
        self, selection: HistorySelection, since: float, until: float
    ) -> dict[SeriesKey, TimeSeries]:
        """Return the readings of each series in `selection` that has any."""

    def read_steps(
        self, selection: HistorySelection, since: float, until: float, step_seconds: int
    ) -> dict[SeriesKey, list[StepSummary]]:
        """Return the steps that have readings, in order. They start at multiples of the step."""

    def close(self) -> None:
        """Release connections."""


def merge_series(parts: Sequence[TimeSeries]) -> TimeSeries:
    """Return the readings of `parts` in time order, with one value per timestamp."""
    if len(parts) == 1:
        return parts[0]
    value_by_timestamp: dict[float, float] = {}
    for part in parts:
        value_by_timestamp.update(zip(part.timestamps, part.values, strict=True))
    timestamps = sorted(value_by_timestamp)
    return TimeSeries(timestamps, [value_by_timestamp[timestamp] for timestamp in timestamps])
