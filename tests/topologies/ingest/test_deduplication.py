import pytest

from app.simulation.uplinks import ENVELOPE_FORMATS, build_uplink
from domain.records.messages import MqttMessage
from tests.topologies.ingest.harness import (
    DAY,
    HOUR,
    MINUTE,
    SENSOR_A,
    SENSOR_B,
    START_TIME,
    IngestHarness,
)

REDELIVERED = {"redelivered": True}


@pytest.mark.parametrize(
    ("seconds", "expected_seconds", "discard_code"),
    [
        (300, 300, None),
        (301, 0, "time_implausible"),
        (-30 * DAY, -30 * DAY, None),
        (-30 * DAY - 1, 0, "time_implausible"),
        (None, 0, "time_missing"),
    ],
)
def test_missing_or_implausible_timestamp_is_replaced_by_arrival_time(
    seconds, expected_seconds, discard_code
):
    harness = IngestHarness()
    harness.send_uplink(SENSOR_A, seconds, {"co2": 500}, arrival_seconds=0)
    assert harness.readings[0].measured_at == START_TIME + expected_seconds
    assert harness.outputs.discard_counts == ({discard_code: 1} if discard_code else {})


@pytest.mark.parametrize(("seconds", "expected_count"), [(None, 0), (-40 * DAY, 0), (-DAY, 1)])
def test_retained_uplink_requires_plausible_timestamp(seconds, expected_count):
    harness = IngestHarness()
    harness.send_uplink(
        SENSOR_A, seconds, {"co2": 500}, arrival_seconds=0, flags={"retained": True}
    )
    assert len(harness.readings) == expected_count
    assert harness.outputs.ignored_reasons == ["retained_without_time"] * (1 - expected_count)


@pytest.mark.parametrize("envelope", ENVELOPE_FORMATS)
def test_duplicate_is_ignored_regardless_of_delay(envelope):
    harness = IngestHarness()
    for arrival_seconds in (0, 1, HOUR, 20 * DAY):
        harness.send_uplink(
            SENSOR_A, 0, {"co2": 70_000}, arrival_seconds=arrival_seconds, envelope=envelope
        )
        harness.restart()
    assert len(harness.readings) == len(harness.outputs.anomalies) == 1
    assert harness.outputs.ignored_reasons == ["repeat"] * 3
    assert not harness.outputs.alerts


@pytest.mark.parametrize(
    ("arrival_seconds", "flags", "is_duplicate"),
    [(2 * MINUTE, {}, True), (10 * MINUTE, {}, False), (DAY, REDELIVERED, True)],
)
def test_duplicate_without_id_or_timestamp_needs_window_or_redelivered_flag(
    arrival_seconds, flags, is_duplicate
):
    harness = IngestHarness()
    harness.send_uplink(SENSOR_A, None, {"door": 1}, arrival_seconds=0, envelope="chirpstack_v3")
    harness.send_uplink(
        SENSOR_A,
        None,
        {"door": 1},
        arrival_seconds=arrival_seconds,
        flags=flags,
        envelope="chirpstack_v3",
    )
    assert len(harness.readings) == 2 - is_duplicate


def test_same_frame_after_rejoin_is_accepted_and_both_are_deduplicated():
    topic, first = build_uplink(
        SENSOR_A, START_TIME, {"door": 1}, counter=1, envelope="things_stack"
    )
    second = first.replace(b"T15:00:00", b"T16:00:00")
    harness = IngestHarness()
    for payload in (first, second, first, second):
        harness.process_record(MqttMessage(topic, payload, START_TIME + HOUR, redelivered=True))
    assert [readings.measured_at for readings in harness.readings] == [
        START_TIME,
        START_TIME + HOUR,
    ]


def test_same_counter_and_frame_with_different_values_is_accepted():
    topic, payload = build_uplink(SENSOR_A, START_TIME, {"co2": 812}, envelope="chirpstack_v3")
    harness = IngestHarness()
    harness.process_record(MqttMessage(topic, payload, START_TIME))
    harness.process_record(MqttMessage(topic, payload.replace(b":812", b":813"), START_TIME))
    assert len(harness.readings) == 2


@pytest.mark.parametrize("envelope", ["chirpstack_v4", "things_stack"])
@pytest.mark.parametrize("uplink_count", [1000, 1030, 2060, 3500])
def test_last_1000_uplinks_of_one_sensor_are_deduplicated(envelope, uplink_count):
    harness = IngestHarness()
    for index in range(uplink_count):
        harness.send_uplink(SENSOR_A, index, {"tvoc": 1}, envelope=envelope)
    harness.restart()
    for index in range(uplink_count - 1000, uplink_count):
        harness.send_uplink(SENSOR_A, index, {"tvoc": 1}, arrival_seconds=DAY, envelope=envelope)
    assert len(harness.readings) == uplink_count
    assert len(harness.checkpoint[SENSOR_A]) < 50_000


def test_fingerprint_buffers_stay_small_with_many_sensors():
    harness = IngestHarness()
    for index in range(60):
        for sensor in range(100):
            harness.send_uplink(f"{sensor:016x}", index, {"tvoc": 1})
    harness.restart()
    assert max(map(len, harness.checkpoint.values())) < 600


def test_ids_are_independent_of_arrival_time_offset_and_source():
    live, replayed = IngestHarness(source=1), IngestHarness()
    for index, value in enumerate([70_000] * 3 + [500, 501, 3000, 502]):
        live.send_uplink(
            SENSOR_B,
            index * 600,
            {"co2": value},
            arrival_seconds=DAY,
            flags={"offset": 900 + index},
        )
        replayed.send_uplink(SENSOR_B, index * 600, {"co2": value})
    for output_name in ("alerts", "anomalies", "alarms"):
        assert getattr(live.outputs, output_name) == getattr(replayed.outputs, output_name) != []
