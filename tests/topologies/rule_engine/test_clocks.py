"""Wrong sensor clocks, a wrong host clock, and the watermarks of ticks and uplinks."""

import pytest
from msgspec.structs import replace

from domain.site.snapshot import BrokerConfig
from tests.domain.flows.build import build_average, build_duration, build_threshold, build_true_flow
from tests.topologies.rule_engine.harness import RuleEngineHarness

HIGH_MEAN_CO2 = build_average("CO2", "GT", 1000, 120)
BROKERS = {number: BrokerConfig(number, "main", "tcp://localhost", ()) for number in (1, 2)}


def test_fast_sensor_clock_does_not_hide_the_readings_of_others():
    harness = RuleEngineHarness(build_true_flow(HIGH_MEAN_CO2))
    harness.send_readings(240, "fast", received_at=0, temperature=21)
    harness.send_readings(10, co2=1500)
    assert harness.alert_times == [10]
    assert not harness.outputs.discard_counts


def test_reading_that_misses_a_window_is_counted():
    harness = RuleEngineHarness(build_true_flow(HIGH_MEAN_CO2))
    harness.send_readings(600, "correct", temperature=21)
    for timestamp in (0, 479, 480):
        harness.send_readings(timestamp, received_at=600, co2=500)
    assert harness.outputs.discard_counts == {"late_reading": 2}


@pytest.mark.parametrize("has_future_tick", [False, True])
@pytest.mark.parametrize("restart", [False, True])
def test_room_recovers_from_a_host_clock_that_was_ahead(has_future_tick, restart):
    harness = RuleEngineHarness(
        build_true_flow(HIGH_MEAN_CO2, flow_id="mean"),
        build_true_flow(build_threshold("CO2", "GT", 1000), flow_id="limit"),
        build_true_flow(build_duration("DOOR", "EQ", 1, 120), flow_id="door"),
    )
    harness.send_tick(0, offset=1)
    if has_future_tick:
        harness.send_tick(3000, offset=2)
    harness.send_readings(3005, co2=500, door=0)
    harness.send_readings(30, co2=1600, door=1)
    harness.send_readings(50, co2=1600)
    for offset, timestamp in enumerate(range(60, 300, 60), 3):
        if restart:
            harness.restart_stage()
        harness.send_tick(timestamp, offset=offset)
    assert [alarm.flow_id for alarm in harness.outputs.alarms] == ["mean", "limit", "door"]
    assert harness.alert_times == [60, 60, 180]
    assert harness.snapshot == {"co2": 1600, "door": 1}
    assert harness.outputs.discard_counts["room_time_rewound"] == 1


def test_cooldown_that_started_in_the_future_ends_on_time():
    harness = RuleEngineHarness(build_true_flow(build_threshold("CO2", "GT", 1000)))
    harness.send_readings(86_400, co2=1500)
    harness.send_tick(60)
    harness.send_series("co2", [1500] * 3, 300, start=360)
    assert harness.alert_times == [86_400, 660]


def test_resent_ticks_and_a_lagging_source_do_not_rewind_a_room():
    harness = RuleEngineHarness(build_true_flow(HIGH_MEAN_CO2), brokers=BROKERS)
    ticks = [harness.send_tick(minute * 60, source=1, offset=minute) for minute in range(30)]
    harness.send_readings(1800, source=1, co2=500)
    for tick in ticks:
        harness.handle_record(tick)
    harness.send_readings(0, "b", source=2, humidity=40)
    harness.send_tick(60, source=2, offset=1)
    assert "room_time_rewound" not in harness.outputs.discard_counts


def test_samples_of_one_uplink_are_processed_once_each():
    harness = RuleEngineHarness()
    readings = harness.build_readings(600, co2=500)
    samples = [
        replace(readings, measured_at=readings.measured_at - age, is_history_sample=True)
        for age in (120, 60)
    ]
    for sample in [readings, *samples] * 2:
        harness.handle_record(sample)
    assert len(harness.outputs.room_messages) == 3


def test_tick_watermark_of_a_removed_broker_is_deleted():
    harness = RuleEngineHarness(brokers={1: BROKERS[1]})
    for source in (1, 2):
        harness.send_tick(0, source=source)
    harness.restart_stage()
    harness.send_tick(3600)
    harness.write_checkpoint()
    assert sorted(harness.changelog) == ["ticks/0", "ticks/1"]
