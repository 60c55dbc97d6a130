"""Reads stored readings as replay input."""

from collections.abc import Collection, Iterator

from app.replay.records import IgnoredInput, SensorSample
from app.replay.samples import group_into_samples
from bridges.history.base import History, HistorySelection
from domain.site.snapshot import Site


def read_history(
    history: History, site: Site, room_ids: Collection[int], since: float, until: float
) -> Iterator[SensorSample | IgnoredInput]:
    """Yield the samples of `room_ids` and of the references of `site`, from `since` to `until`.

    A sample's `line` is the 1-based index of its first point.
    """
    references = [dev_eui for dev_eui, sensor in site.sensors.items() if sensor.reference]
    points = history.read_points(HistorySelection(room_ids, references), since, until)
    return group_into_samples(
        (number, measured_at, room_id, dev_eui, [(metric, value)])
        for number, (measured_at, room_id, dev_eui, metric, value) in enumerate(points, 1)
    )
