"""Restarts and redeliveries do not change the output for a seeded random day with faults."""

import random
from collections import defaultdict
from dataclasses import replace
from functools import cache

import pytest

from app.simulation.uplinks import ENVELOPE_FORMATS, build_uplink
from domain.records.messages import ClockTick, MqttMessage
from domain.settings.ingest import SensorHealthSettings
from domain.settings.stages import StageSettings
from domain.site.snapshot import BrokerConfig, RoomConfig, Site
from tests.topologies.ingest.harness import HOUR, MINUTE, START_TIME, IngestHarness

SEEDS = range(8)
SENSORS = [f"{index:016x}" for index in range(6)]
SITE = Site(
    settings=StageSettings(sensors=SensorHealthSettings(forget_seconds=3 * HOUR)),
    brokers={1: BrokerConfig(1, "main", "tcp://localhost", ("#",))},
    rooms={1: RoomConfig(1, "Lab", 1), 2: RoomConfig(2, "Hall", 1)},
    room_id_by_sensor=dict.fromkeys(SENSORS[:5], 1),
)


def generate_value(mode, rng):
    healthy_value = rng.randint(500, 600)
    return {
        "stuck": 555,
        "broken": rng.choice((healthy_value, 65_535)),
        "spiky": rng.choice((healthy_value, healthy_value, 3000)),
        "offset": healthy_value + 800,
    }.get(mode, healthy_value)


@cache
def generate_day(seed):
    rng, site = random.Random(seed), SITE
    modes, connection_state, events = dict.fromkeys(SENSORS, "healthy"), "up", []
    for minute in range(24 * 60):
        now = START_TIME + minute * MINUTE
        if rng.random() < (0.005 if connection_state == "up" else 0.03):
            connection_state = rng.choice(("up", "up", "quiet", "unreachable", "down"))
        if rng.random() < 0.004:
            rooms = {dev_eui: rng.choice((1, 1, 2)) for dev_eui in SENSORS if rng.random() < 0.8}
            events.append(site := replace(site, room_id_by_sensor=rooms))
        if connection_state != "down":
            events.append(ClockTick(now, 1, connected=connection_state != "unreachable"))
        for index, sensor in enumerate(SENSORS):
            if rng.random() < 0.005:
                modes[sensor] = rng.choice(
                    ("healthy", "dead", "stuck", "broken", "spiky", "offset")
                )
            if connection_state == "up" and modes[sensor] != "dead" and (minute + index) % 5 == 0:
                measured_at = rng.choices((now, now - rng.randrange(2 * HOUR), None), (18, 1, 1))[0]
                values = {"co2": generate_value(modes[sensor], rng), "infrared": 1}
                uplink = build_uplink(
                    sensor,
                    measured_at,
                    values,
                    counter=minute,
                    envelope=ENVELOPE_FORMATS[index % 4],
                )
                events.append(MqttMessage(*uplink, now + index, source=1))
    return events


def process_events(events, restart_probability=0.0):
    harness, rng = IngestHarness(SITE), random.Random(0)
    for event in events:
        if isinstance(event, Site):
            harness.site = event
        else:
            harness.process_record(event)
        if rng.random() < restart_probability:
            harness.restart()
    outputs = harness.outputs
    return outputs.readings, outputs.anomalies, outputs.alerts, outputs.alarms


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("restart_probability", [1.0, 0.02])
def test_restarts_do_not_change_output(seed, restart_probability):
    assert process_events(generate_day(seed), restart_probability) == process_events(
        generate_day(seed)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_redeliveries_do_not_change_output(seed):
    rng, events, sent_messages = random.Random(seed), [], []
    for event in generate_day(seed):
        events.append(event)
        if isinstance(event, MqttMessage):
            sent_messages.append(event)
            if rng.random() < 0.1:
                events += [
                    MqttMessage(
                        previous.topic, previous.payload, event.received_at, 1, redelivered=True
                    )
                    for previous in sent_messages[-rng.randint(1, 10) :]
                    if event.received_at - previous.received_at < HOUR
                ]
    assert process_events(events, 0.02) == process_events(generate_day(seed))


def test_each_alarm_opens_once_and_clears_at_most_once():
    histories = defaultdict(list)
    for seed in SEEDS:
        for alarm in process_events(generate_day(seed), 0.02)[-1]:
            histories[seed, alarm.id].append(alarm)
    for history in histories.values():
        assert [alarm.state for alarm in history] in (["open"], ["open", "cleared"])
        assert history[0].at == history[-1].opened_at <= history[-1].at
    assert len({history[0].type for history in histories.values() if len(history) == 2}) == 7
