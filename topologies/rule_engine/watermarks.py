"""Detection of the records that ingest publishes again after a crash."""

from collections.abc import Container
from typing import Literal

from domain.records.messages import MAX_CLOCK_REGRESSION_SECONDS, SITE_CLOCK, ClockTick
from domain.records.readings import SensorReadings
from tables.rooms import RoomTableValue, TickWatermark, UplinkWatermark
from tables.state import State

_TICK_KEY_PREFIX = "ticks/"
_TICK_RETENTION_SECONDS = 600.0


class InputWatermarks:
    """The positions, stored in `state`, up to which uplinks and ticks have been processed."""

    def __init__(self, state: State[RoomTableValue]) -> None:
        self._state = state
        self._uplink_watermarks = {
            watermark.partition: (key, watermark)
            for key, watermark in state.items()
            if isinstance(watermark, UplinkWatermark)
        }
        self._tick_watermarks = {
            int(key.removeprefix(_TICK_KEY_PREFIX)): watermark
            for key, watermark in state.items()
            if isinstance(watermark, TickWatermark)
        }

    def advance_to_readings(self, readings: SensorReadings) -> bool:
        """Advance the watermark to `readings`. Return False if they are a duplicate.

        A recreated topic also reuses offsets, but with later arrival times. The history samples
        of an uplink follow it under the same offset, in the order of their `measured_at`.
        """
        sample_time = readings.measured_at if readings.is_history_sample else 0.0
        if readings.partition not in self._uplink_watermarks:
            key = f"uplinks/{readings.partition}"
            watermark = UplinkWatermark(
                readings.partition, readings.offset, readings.received_at, sample_time
            )
            self._uplink_watermarks[readings.partition] = key, watermark
            self._state.put(key, watermark)
            return True
        key, watermark = self._uplink_watermarks[readings.partition]
        if readings.received_at > watermark.received_at:
            watermark.received_at = readings.received_at
        elif readings.offset < watermark.offset or (
            readings.offset == watermark.offset
            and (watermark.measured_at is None or sample_time <= watermark.measured_at)
        ):
            return False
        watermark.offset, watermark.measured_at = readings.offset, sample_time
        self._state.changed_keys.add(key)
        return True

    def advance_to_tick(self, tick: ClockTick) -> Literal["next", "earlier", "duplicate"]:
        """Advance the watermark of `tick.source` to `tick`, unless it is a duplicate.

        `earlier` means that `tick` is new but precedes the last one: the host clock was set back.
        """
        watermark = self._tick_watermarks.get(tick.source)
        is_next = watermark is None or tick.at > watermark.timestamp
        if (
            watermark
            and not is_next
            and (
                tick.offset <= watermark.offset
                or tick.at >= watermark.timestamp - MAX_CLOCK_REGRESSION_SECONDS
            )
        ):
            return "duplicate"
        self._tick_watermarks[tick.source] = watermark = TickWatermark(tick.at, tick.offset)
        self._state.put(f"{_TICK_KEY_PREFIX}{tick.source}", watermark)
        return "next" if is_next else "earlier"

    def remove_tick_watermarks(self, broker_ids: Container[int], now: float) -> None:
        """Delete the watermarks of sources that are not in `broker_ids` and have stopped."""
        for source, watermark in list(self._tick_watermarks.items()):
            if (
                source != SITE_CLOCK
                and source not in broker_ids
                and abs(now - watermark.timestamp) > _TICK_RETENTION_SECONDS
            ):
                del self._tick_watermarks[source]
                self._state.delete(f"{_TICK_KEY_PREFIX}{source}")
