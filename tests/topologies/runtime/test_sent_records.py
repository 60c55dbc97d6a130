"""Validation and routing of the values given to `faust -A app send`."""

import json
import time

import pytest

from app.simulation.factory import build_factory_state
from app.worker.sent_records import build_sent_record
from domain.errors import InputError
from domain.site.snapshot import BrokerConfig, RoomConfig, Site
from domain.topics import Topic

ASSIGNED_DEV_EUI, UNASSIGNED_DEV_EUI = "a1b2c3d4e5f60001", "a1b2c3d4e5f60002"
SITE = Site(
    brokers={
        building_id: BrokerConfig(building_id, "", "tcp://localhost", ()) for building_id in (1, 2)
    },
    rooms={12: RoomConfig(12, "Lab", 2)},
    room_id_by_sensor={ASSIGNED_DEV_EUI: 12},
)


def encode_uplink(dev_eui):
    return json.dumps({"deviceInfo": {"devEui": dev_eui}, "object": {"co2": 500}}).encode()


def encode_readings(**overrides):
    readings = {"dev_eui": ASSIGNED_DEV_EUI, "room_id": 12, "values": {"co2": 500}}
    return json.dumps(readings | overrides).encode()


@pytest.mark.parametrize(
    ("dev_eui", "key", "building_id"), [(ASSIGNED_DEV_EUI, None, 2), (UNASSIGNED_DEV_EUI, b"1", 1)]
)
def test_uplink_is_routed_to_its_building(dev_eui, key, building_id):
    partition_key, (_, _, headers) = build_sent_record(
        Topic.UPLINKS, key, encode_uplink(dev_eui), SITE
    )
    assert partition_key == building_id == int(dict(headers)["building"])


def test_sent_readings_cannot_move_the_watermark_of_real_uplinks():
    _, (_, value, _) = build_sent_record(
        Topic.READINGS, None, encode_readings(partition=0, offset=10**9), SITE
    )
    assert json.loads(value)["partition"] < 0


@pytest.mark.parametrize(
    ("topic", "key", "value", "expected_error"),
    [
        (Topic.UPLINKS, None, None, "VALUE is missing"),
        (Topic.UPLINKS, None, encode_uplink(UNASSIGNED_DEV_EUI), "building is ambiguous"),
        (Topic.UPLINKS, b"3", encode_uplink(ASSIGNED_DEV_EUI), "--key 3 is not a building"),
        (Topic.UPLINKS, b"lab", encode_uplink(ASSIGNED_DEV_EUI), "must be a building id"),
        (Topic.READINGS, None, b"{}", "dev_eui"),
        (Topic.READINGS, None, encode_readings(room_id=99), "room_id=99"),
        (Topic.READINGS, None, encode_readings(values={"c02": 1}), "c02"),
        (Topic.READINGS, None, encode_readings(measured_at=1e12), "future"),
        (Topic.FACTORY, b"1", b'{"factory_id": "a", "source_type": "x"}', "missing_keys"),
    ],
)
def test_invalid_value_is_rejected_with_the_cause(topic, key, value, expected_error):
    with pytest.raises(InputError, match=expected_error):
        build_sent_record(topic, key, value, SITE)


def test_factory_message_gets_the_mqtt_topic_of_its_envelope():
    topic, payload = build_factory_state("factory-a", time.time())
    partition_key, (_, _, headers) = build_sent_record(Topic.FACTORY, b"1", payload, SITE)
    assert (partition_key, dict(headers)["topic"]) == ("factory-a", topic.encode())
