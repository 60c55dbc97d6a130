"""A generated site and its uplinks, deterministic for a given seed."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

from app.simulation.uplinks import ENVELOPE_FORMATS, build_uplink
from domain.flows.templates import load_templates
from domain.records.messages import ClockTick, MqttMessage

BUILDING_COUNT = 4
_UNUSED_BROKER_URLS = tuple(f"tcp://127.0.0.{index + 1}" for index in range(BUILDING_COUNT))
"""Distinct, because ingest keeps one copy of the uplinks of buildings that share a broker."""
SENSORS_PER_ROOM = 4
INTERVAL_SECONDS = 60
"""The reporting interval of each sensor."""

_START_TIMESTAMP = 1_760_000_400
_FLOW_TEMPLATES = ("ventilation", "comfort", "door-left-open")
_FAULTY_FRACTION = 0.01

TrafficRecords = Sequence[MqttMessage | ClockTick]


def _format_dev_eui(room_id: int, sensor_index: int) -> str:
    return f"a1b2c3d4{room_id:06x}{sensor_index:02x}"


def _get_building_id(room_id: int) -> int:
    return room_id // 7 % BUILDING_COUNT + 1  # unrelated to the room's own partition


def build_site(
    room_count: int,
    *,
    brokers: Sequence[str] = _UNUSED_BROKER_URLS,
    alert_on_every_uplink: bool = False,
) -> dict[str, Any]:
    """Return the content of a site file with `room_count` rooms.

    With `alert_on_every_uplink`, the ventilation flow has a cooldown of one second.
    """
    room_ids = list(range(1, room_count + 1))
    templates = load_templates()
    flows = [
        templates[name].model_dump() | {"id": name, "rooms": room_ids} for name in _FLOW_TEMPLATES
    ]
    if alert_on_every_uplink:
        flows[0]["nodes"][-1]["nodeConfig"]["dedupWindowSec"] = 1
    return {
        "brokers": [
            {"buildingId": building_id, "brokerUrl": url}
            for building_id, url in enumerate(brokers, 1)
        ],
        "rooms": [
            {
                "id": room_id,
                "buildingId": _get_building_id(room_id),
                "sensors": [
                    _format_dev_eui(room_id, sensor_index)
                    for sensor_index in range(SENSORS_PER_ROOM)
                ],
            }
            for room_id in room_ids
        ],
        "flows": flows,
    }


def _generate_values(room_id: int, sensor_index: int, rng: random.Random) -> dict[str, object]:
    """One room in 5 has high CO2, one in 23 a high temperature, and one in 19 an open door."""
    temperature = round(rng.gauss(29.5 if room_id % 23 == 0 else 22, 0.3), 1)
    humidity = round(rng.gauss(45, 1), 1)
    air_values = {
        "temperature": temperature,
        "humidity": humidity,
        "co2": round(rng.gauss(1700 if room_id % 5 == 0 else 650, 30)),
        "battery": 90,
    }
    match sensor_index:
        case 0:
            return air_values
        case 1:
            return air_values | {
                "tvoc": rng.randrange(80, 120),
                "pressure": round(rng.gauss(1009, 1), 1),
            }
        case 2:
            return {"TempC_SHT": temperature, "Hum_SHT": humidity, "BatV": 3.05}
    is_open = room_id % 19 == 0 or rng.random() < 0.05
    return {"magnet_status": "open" if is_open else "close", "battery": 80}


def generate_traffic(
    seed: int, room_count: int, uplink_count: int, start: int = _START_TIMESTAMP
) -> Iterator[MqttMessage | ClockTick]:
    """Yield `uplink_count` uplinks with unique millisecond timestamps, and each minute's ticks.

    One uplink in a hundred is truncated or has a reading out of range.
    """
    rng = random.Random(seed)
    sensors = [
        (room_id, sensor_index, rng.choice(ENVELOPE_FORMATS))
        for room_id in range(1, room_count + 1)
        for sensor_index in range(SENSORS_PER_ROOM)
    ]
    rng.shuffle(sensors)
    for uplink_index in range(uplink_count):
        round_index, index = divmod(uplink_index, len(sensors))
        if index == 0:
            timestamp = start + round_index * INTERVAL_SECONDS
            yield from (
                ClockTick(float(timestamp), building) for building in range(1, BUILDING_COUNT + 1)
            )
        room_id, sensor_index, envelope = sensors[index]
        measured_at = round(timestamp + (index + 1) * INTERVAL_SECONDS / (len(sensors) + 1), 3)
        values, fault_sample = _generate_values(room_id, sensor_index, rng), rng.random()
        if fault_sample < _FAULTY_FRACTION / 2:
            values["Hum_SHT" if "Hum_SHT" in values else "humidity"] = 655.3
        topic, payload = build_uplink(
            *(_format_dev_eui(room_id, sensor_index), measured_at, values),
            counter=round_index,
            envelope=envelope,
            rssi=rng.randrange(-110, -60),
        )
        if fault_sample > 1 - _FAULTY_FRACTION / 2:
            payload = payload[: len(payload) // 2]
        yield MqttMessage(topic, payload, measured_at, _get_building_id(room_id))


def split_traffic(
    traffic: TrafficRecords, uplink_count: int
) -> tuple[TrafficRecords, TrafficRecords]:
    """Split `traffic` after its first `uplink_count` uplinks."""
    end = [
        position for position, record in enumerate(traffic, 1) if isinstance(record, MqttMessage)
    ][uplink_count - 1]
    return traffic[:end], traffic[end:]


def count_uplinks(traffic: TrafficRecords) -> int:
    return sum(isinstance(record, MqttMessage) for record in traffic)
