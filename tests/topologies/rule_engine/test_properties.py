"""Property tests on seeded random graphs and traffic."""

from random import Random

import pytest
from msgspec import json

from domain.records.messages import ClockTick
from domain.records.readings import SensorRemoval
from tests.domain.flows.build import (
    OR,
    build_alert,
    build_average,
    build_duration,
    build_flow,
    build_gradient,
    build_threshold,
)
from tests.topologies.rule_engine import reference
from tests.topologies.rule_engine.harness import MONDAY, ROOM_ID, RuleEngineHarness

METRIC_VALUES = {"co2": [0.1, 0.2, 0.7], "tvoc": [0.1, 0.2, 0.7], "door": [0.0, 1.0]}
SEEDS = range(120)


def generate_condition(random):
    metric = random.choice(["co2", "co2", "tvoc", "door"])
    operator, limit = (
        random.choice(list(reference.COMPARATORS)),
        random.choice(METRIC_VALUES[metric]),
    )
    seconds = random.choice([10, 60, 300, 3600, 20_000])
    return random.choice(
        [
            build_threshold(metric, operator, float(limit)),
            build_average(metric, operator, limit, seconds),
            build_duration(metric, operator, limit, seconds),
            build_gradient(metric, operator, random.choice([-0.001, 0.0001]), seconds),
        ]
    )


def generate_graph(random):
    nodes, edges = {"n0": generate_condition(random)}, [("start", "n0", True)]
    for index in range(1, random.randint(1, 7)):
        key = f"n{index}"
        branches = [(source, branch) for source in nodes for branch in (True, False)]
        if random.random() < 0.35:
            sources = random.sample(branches, random.randint(1, min(3, len(branches))))
            nodes[key] = OR
        else:
            sources = [random.choice([*branches, *[("start", True)] * 3])]
            nodes[key] = generate_condition(random)
        edges += [(source, key, branch) for source, branch in sources]
    for key in list(nodes):
        for branch in (True, False):
            if random.random() < 0.4 or not (branch or any(edge[0] == key for edge in edges)):
                alert_id = f"{key}{branch}"
                nodes[alert_id] = build_alert(alert_id, random.choice([1, 120, 5000]))
                edges.append((key, alert_id, branch))
    return nodes, edges


def generate_events(random):
    clock, events, values = 0, [], {}
    for _ in range(200):
        gap_seconds = random.choice([3900, 4000, 90_000]) if random.random() < 0.04 else 0
        previous_clock, clock = clock, clock + gap_seconds + random.choice([0, 5, 10, 30, 60, 300])
        if clock // 60 > previous_clock // 60:
            events.append(("tick", clock // 60 * 60, None, None))
        sensor = random.choice("aabc")
        if random.random() < 0.01:
            events.append(("removal", clock, sensor, None))
            clock += 1
            continue
        uplink_values = {}
        for metric in random.sample(list(METRIC_VALUES), random.randint(1, 3)):
            if (sensor, metric) not in values or random.random() < 0.2:
                values[sensor, metric] = random.choice(METRIC_VALUES[metric])
            uplink_values[metric] = values[sensor, metric]
        delay_seconds = random.choice([5, 60, 600, 5000]) if random.random() < 0.15 else 0
        removal_times = [
            timestamp
            for event_type, timestamp, event_sensor, _ in events
            if event_type == "removal" and event_sensor == sensor
        ]
        events.append(
            (
                "uplink",
                max([clock - delay_seconds, *(timestamp + 1 for timestamp in removal_times)]),
                sensor,
                uplink_values,
            )
        )
    return events


def generate_scenario(seed):
    random = Random(seed)
    (nodes, edges), events = generate_graph(random), generate_events(random)
    connections = " ".join(
        f"{source}{'>' if branch else '!'}{target}" for source, target, branch in edges
    )
    harness = RuleEngineHarness(build_flow(connections, **nodes))
    harness.outputs.traces = None
    records, received_at = [], 0
    for event_type, timestamp, sensor, values in events:
        received_at = max(received_at, timestamp)
        if event_type == "uplink":
            records.append(
                harness.build_readings(timestamp, sensor, received_at=received_at, **values)
            )
        else:
            timestamp += MONDAY
            records.append(
                ClockTick(timestamp)
                if event_type == "tick"
                else SensorRemoval(sensor, ROOM_ID, timestamp)
            )
    return harness, records, (nodes, edges, events)


def encode_outputs(harness):
    assert harness.outputs.failures == []
    return [
        [json.encode(record) for record in records]
        for records in (
            harness.outputs.alerts,
            harness.outputs.alarms,
            harness.outputs.room_messages,
        )
    ]


def compute_baseline_outputs(seed):
    harness, records, _ = generate_scenario(seed)
    for record in records:
        harness.handle_record(record)
    return encode_outputs(harness)


@pytest.mark.parametrize("seed", SEEDS)
def test_alerts_match_the_reference_implementation(seed):
    harness, records, definition = generate_scenario(seed)
    for record in records:
        harness.handle_record(record)
    actual_alerts = [
        (
            alert.detected_at - MONDAY,
            alert.alert_title,
            sorted(
                (result.branch == "TRUE", result.value)
                for result in alert.node_results
                if result.metric_type
            ),
        )
        for alert in harness.outputs.alerts
    ]
    assert sorted(actual_alerts) == sorted(reference.compute_alerts(*definition))


@pytest.mark.parametrize("seed", SEEDS[:30])
def test_restart_after_every_record_does_not_change_outputs(seed):
    harness, records, _ = generate_scenario(seed)
    for record in records:
        harness.handle_record(record)
        harness.restart_stage()
    assert encode_outputs(harness) == compute_baseline_outputs(seed)


@pytest.mark.parametrize("seed", SEEDS[30:80])
def test_duplicates_statuses_and_checkpoints_do_not_change_outputs(seed):
    harness, records, _ = generate_scenario(seed)
    random = Random(seed)
    for index, record in enumerate(records):
        harness.handle_record(record)
        if random.random() < 0.1:
            for duplicate in records[random.randint(max(0, index - 30), index) : index + 1]:
                harness.handle_record(duplicate)
        if random.random() < 0.2:
            harness.stage.append_room_statuses(harness.outputs)
            random.choice([harness.write_checkpoint, harness.restart_stage])()
            if random.random() < 0.5:
                list(harness.stage.rebuild_changed_rooms(harness.site))
                assert not harness.state.changed_keys
    assert encode_outputs(harness) == compute_baseline_outputs(seed)


@pytest.mark.parametrize("seed", SEEDS[80:])
def test_reprocessing_after_a_crash_yields_the_same_ids(seed):
    harness, records, _ = generate_scenario(seed)
    random = Random(seed)
    offset = committed_offset = 0
    while offset < len(records):
        harness.handle_record(records[offset])
        offset += 1
        if random.random() < 0.1:
            harness.write_checkpoint()
            committed_offset = offset
        elif random.random() < 0.03:
            harness.recover_state()
            offset = committed_offset
    assert [set(encoded_records) for encoded_records in encode_outputs(harness)] == [
        set(encoded_records) for encoded_records in compute_baseline_outputs(seed)
    ]


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_batch_processing_equals_record_by_record_processing(seed):
    harness, records, _ = generate_scenario(seed)
    batch_size = Random(seed).choice([3, 20, len(records)])
    for start in range(0, len(records), batch_size):
        assert (
            harness.stage.process_records(
                records[start : start + batch_size], harness.site, harness.outputs
            )
            == []
        )
    assert encode_outputs(harness) == compute_baseline_outputs(seed)
