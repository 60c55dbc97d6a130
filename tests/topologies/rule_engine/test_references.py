"""References whose `uplinks` partition lags behind, or runs ahead of, that of a room."""

from dataclasses import replace

import pytest

from domain.records.readings import ReferenceReadings, build_reference_readings
from domain.site.snapshot import SensorConfig
from tables.state import Shard
from tests.topologies.ingest.harness import SENSOR_D, SITE, START_TIME, IngestHarness
from tests.topologies.rule_engine.harness import MONDAY
from tests.topologies.rule_engine.test_rules import OUTDOOR, create_harness

RULE = {"when": "temperature > outdoor_temperature + 5"}


def create_partitioned_harness(rule=RULE):
    harness = create_harness(rule, sensors=OUTDOOR)
    harness.shard = Shard(0, 2)
    harness.recover_state()
    return harness


def send_reference(harness, timestamp, temperature, partition=1, **options):
    readings = harness.build_readings(timestamp, "roof", temperature=temperature, **options)
    readings.partition = partition
    harness.handle_record(build_reference_readings("outdoor", readings))


def send_watermark(harness, timestamp):
    harness.handle_record(ReferenceReadings("outdoor", "roof", MONDAY + timestamp, {}, {}, 1))


@pytest.mark.parametrize("restarts", [False, True])
def test_lagging_reference_is_no_data_until_its_watermark_arrives(restarts):
    harness = create_partitioned_harness()
    send_reference(harness, 0, 10)
    if restarts:
        harness.restart_stage()
    harness.send_readings(1200, temperature=26)
    assert harness.get_trace_step(2).reason == "no current value of outdoor_temperature"
    send_reference(harness, 600, 25)
    send_watermark(harness, 1200)
    if restarts:
        harness.restart_stage()
    harness.send_readings(1250, temperature=26)
    harness.send_readings(1260, temperature=31)
    assert harness.alert_times == [1260]


def test_reference_of_the_same_partition_needs_no_watermark():
    harness = create_partitioned_harness()
    send_reference(harness, 0, 10, partition=0)
    harness.send_readings(1200, temperature=26)
    assert harness.alert_times == [1200]


def test_duration_includes_the_time_in_which_the_reference_lagged():
    harness = create_partitioned_harness(RULE | {"for": "10m"})
    send_reference(harness, 0, 10)
    harness.send_series("temperature", [26] * 15)
    assert harness.alert_times == []
    send_watermark(harness, 900)
    harness.send_readings(900, temperature=26)
    assert harness.alert_times == [900]


def test_later_reference_readings_do_not_affect_a_lagging_room():
    harness = create_partitioned_harness()
    send_reference(harness, 0, 10)
    send_reference(harness, 20_000, 0, interval_seconds=20_000)
    harness.send_readings(60, temperature=12)
    harness.send_readings(10_000, temperature=26)
    assert harness.get_trace_step(2).reason == "no current value of outdoor_temperature"
    assert harness.alert_times == []


def test_ingest_emits_a_watermark_before_each_tick_of_the_reference_source():
    site = replace(SITE, sensors={SENSOR_D: SensorConfig(reference="outdoor")})
    harness = IngestHarness(site, shard=Shard(1, 2))
    harness.tick_until(0)
    harness.send_uplink(SENSOR_D, 10, {"temperature": 18})
    harness.tick_until(120)
    assert [
        (record.timestamp - START_TIME, record.values, record.partition)
        for record in harness.outputs.readings
        if isinstance(record, ReferenceReadings)
    ] == [(10, {"temperature": 18}, 1), (60, {}, 1), (120, {}, 1)]
