"""The factory stage's output is unaffected by crashes and duplicate records."""

import random

import pytest

from app.simulation.factory import build_factory_state, build_image_snapshot, build_infra_state
from domain.records.messages import ClockTick, MqttMessage, RefreshRequest
from tests.topologies.factory.support import START_TIME, FactoryHarness, build_site
from topologies.outputs import StageOutputs

SITE = build_site(("a", "never"), late_hours=0.2, forget_days=0.01)


def generate_records(rng):
    now, records = START_TIME, []
    while len(records) < 500:
        previous_time, now = (
            now,
            now + rng.choices([0, 1.25, 7, 200, 1000], [20, 30, 48, 1.5, 0.5])[0],
        )
        if rng.random() < 0.9:
            minutes = range(int(previous_time // 60) + 1, int(now // 60) + 1)
            records += [ClockTick(60.0 * minute) for minute in minutes]
        factory_id, timestamp = (
            rng.choice("aab"),
            now + rng.choices([0, -5, -400, 100, 900], [9, 3, 1, 1, 1])[0],
        )
        topic_and_payload = rng.choice(
            [
                build_factory_state(factory_id, timestamp, temperature=rng.uniform(20, 38.2)),
                build_factory_state(
                    factory_id, timestamp, fire=rng.choices([0, 0.85, 1], [30, 1, 1])[0]
                ),
                build_infra_state(factory_id, timestamp, node_count=2, cpu=rng.uniform(0, 99)),
                build_image_snapshot(factory_id, timestamp, sequence_number=rng.randrange(2)),
            ]
        )
        records.append(MqttMessage(*topic_and_payload, now, backlog=rng.random() < 0.01))
        if rng.random() < 0.02:
            records.append(RefreshRequest(now))
    return records


def process_records(records, rng=None):
    """Return each record's outputs. With `rng`, crash randomly and resume from a checkpoint."""
    harness, results, checkpoint_index, index = FactoryHarness(SITE), {}, 0, 0
    while index < len(records):
        harness.outputs = StageOutputs()
        harness.process_record(records[index])
        result = repr(
            (harness.outputs.factory_events, harness.outputs.alerts, harness.outputs.alarms)
        )
        assert results.setdefault(index, (result, harness.outputs))[0] == result
        index += 1
        if rng and rng.random() < 0.2:
            harness.save_checkpoint()
            checkpoint_index = index
        if rng and rng.random() < 0.1:
            harness.restore_checkpoint()
            index = checkpoint_index
    return list(results.values())


@pytest.mark.parametrize("seed", range(8))
def test_crashes_and_duplicates_do_not_change_output(seed):
    rng = random.Random(seed)
    records = generate_records(rng)
    expected_results = process_records(records)
    assert any(outputs.alerts for _, outputs in expected_results)

    records_with_duplicates, accepted = [], []
    for record, (_, outputs) in zip(records, expected_results, strict=True):
        records_with_duplicates.append(record)
        if isinstance(record, ClockTick):
            records_with_duplicates += [record] * rng.randrange(2)
        elif isinstance(record, MqttMessage) and not outputs.dead_letters:
            accepted += [record] * record.topic.startswith("aegis/a/")
            for original in rng.sample(accepted, min(len(accepted), rng.randrange(2))):
                records_with_duplicates.append(
                    MqttMessage(original.topic, original.payload, record.received_at)
                )
    actual_results = process_records(records_with_duplicates, rng)

    def filter_results_with_events(results):
        return [text for text, outputs in results if outputs.factory_events]

    assert filter_results_with_events(actual_results) == filter_results_with_events(
        expected_results
    )
