"""Detection of lost uplinks from gaps in a sensor's LoRaWAN frame counter."""

from tables.sensors import FrameCounterState, SensorState, SourceState
from topologies.outputs import StageOutputs

_MAX_GAP_FRAMES = 16_384
"""LoRaWAN's MAX_FCNT_GAP. A larger jump is a new session, not loss."""
_MAX_STORED_GAPS = 8


def update_lost_frames(
    sensor: SensorState, source: SourceState, frame_counter: int, measured_at: float
) -> None:
    """Count the gap before `frame_counter` in `sensor` and `source`.

    Call it before the timestamps of `sensor` are updated with this uplink.
    """
    if sensor.heard_elsewhere_at > sensor.last_received_at:
        sensor.frame_counter = None  # Another partition has received the frames in between.
    state, is_late = sensor.frame_counter, measured_at < sensor.max_measured_at
    if state is None:
        sensor.frame_counter = FrameCounterState(frame_counter)
        return
    if frame_counter <= state.highest:
        change = _record_earlier_frame(sensor, state, frame_counter, is_late=is_late)
    elif is_late:
        return
    else:
        highest, state.highest, state.restart_candidate = state.highest, frame_counter, None
        if frame_counter == highest + 1 and state.previous_highest is None:
            return
        change = _record_gap(state, highest)
    if change:
        sensor.lost_frame_count += change
        source.unreported_lost_frame_count += change


def report_lost_frames(source: SourceState, outputs: StageOutputs) -> None:
    """Move the lost frames of `source` to `outputs`. A negative balance offsets later loss."""
    if source.unreported_lost_frame_count > 0:
        outputs.lost_frame_counts[source.id] += source.unreported_lost_frame_count
        source.unreported_lost_frame_count = 0


def _record_earlier_frame(
    sensor: SensorState, state: FrameCounterState, frame_counter: int, *, is_late: bool
) -> int:
    """Record `frame_counter`, which does not exceed the highest one in the `state` of `sensor`.

    Return -1 for a frame that was counted as lost and has arrived out of order, and 0 for a rejoin,
    a rollover or a duplicate. `is_late` is True if `sensor` has sent a newer uplink.
    """
    if state.restart_candidate is None and _remove_from_gaps(state, frame_counter):
        return -1
    if is_late or frame_counter == state.highest:
        return 0
    if state.restart_candidate is None or frame_counter <= state.restart_candidate:
        state.restart_candidate = frame_counter
    else:
        sensor.frame_counter = FrameCounterState(frame_counter, previous_highest=state.highest)
    return 0


def _record_gap(state: FrameCounterState, highest: int) -> int:
    """Store and count the frames between the former `highest` and the new one of `state`."""
    # Several old frames in a row look like a rejoin, until the counter continues where it was.
    if state.previous_highest is not None and state.highest > state.previous_highest:
        highest, state.previous_highest = max(highest, state.previous_highest), None
    lost_count = state.highest - highest - 1
    if not 0 < lost_count <= _MAX_GAP_FRAMES:
        return 0
    state.gaps = [*state.gaps, (highest + 1, state.highest - 1)][-_MAX_STORED_GAPS:]
    return lost_count


def _remove_from_gaps(state: FrameCounterState, frame_counter: int) -> bool:
    """Return True if `frame_counter` was in one of the gaps of `state`."""
    for index, (first, last) in enumerate(state.gaps):
        if first <= frame_counter <= last:
            remainders = ((first, frame_counter - 1), (frame_counter + 1, last))
            state.gaps[index : index + 1] = [gap for gap in remainders if gap[0] <= gap[1]]
            del state.gaps[:-_MAX_STORED_GAPS]
            return True
    return False
