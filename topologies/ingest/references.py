"""Watermarks, which tell the rooms of other partitions how far a reference has been processed."""

from collections.abc import Iterator, Mapping

from domain.records.messages import ClockTick
from domain.records.readings import ReferenceReadings
from domain.site.snapshot import Site
from tables.sensor_index import SensorIndex


def iter_reference_watermarks(
    name_by_sensor: Mapping[str, str],
    sensor_index: SensorIndex,
    site: Site,
    tick: ClockTick,
    partition: int,
) -> Iterator[ReferenceReadings]:
    """Yield a watermark for each reference sensor in `partition` whose source sent `tick`."""
    for dev_eui, name in name_by_sensor.items():
        sensor = sensor_index.sensors.get(dev_eui)
        if sensor and site.get_tick_source(sensor.source) == tick.source:
            yield ReferenceReadings(name, dev_eui, tick.at, {}, {}, partition)
