import pytest

from domain.records.messages import MqttMessage
from domain.site.inputs import InputSpec, add_input_filters
from domain.site.spec import DEFAULT_TOPICS
from tests.topologies.ingest.harness import START_TIME, IngestHarness
from tests.topologies.ingest.test_classification import build_site

SITE = build_site(
    rooms=[{"id": 1, "sensors": ["source/0"]}],
    inputs=[
        *({"preset": preset} for preset in ("zigbee2mqtt", "esphome", "tasmota")),
        {"topic": "plant/{sensor}/{metric}"},
    ],
)


def send_message(harness, topic, payload, **flags):
    harness.process_record(MqttMessage(topic, payload.encode(), START_TIME, **flags))


@pytest.mark.parametrize(
    ("topic", "payload", "sensor", "values"),
    [
        ("zigbee2mqtt/Hall/door", '{"contact": false}', "Hall/door", {"door": 1}),
        ("lab/binary_sensor/water_leak/state", "ON", "lab", {"leak": 1}),
        ("lab/sensor/temperature/state", "nan", "lab", {}),
        ("plant/oven/temp", '{"value": 212, "unit": "F"}', "oven", {"temperature": 100}),
        (
            "tele/b/SENSOR",
            '{"BME280": {"Temperature": 68, "DewPoint": 50, "Pressure": 750.06},'
            '"TempUnit": "F", "PressureUnit": "mmHg"}',
            "b",
            {"temperature": 20, "pressure": pytest.approx(1000, abs=0.01)},
        ),
        (
            "tele/b/SENSOR",
            '{"Time": "2027-01-04T09:00:00", "BMP280": {"Pressure": 980.5, "SeaPressure": 1013.2},'
            '"SCD30": {"CarbonDioxide": 640, "eCO2": 600}, "BH1750": {"Illuminance": 90}}',
            "b",
            {"pressure": 980.5, "co2": 640, "illumination": 90},
        ),
        (
            "tele/b/SENSOR",
            '{"PMS5003": {"CF2.5": 9, "CF10": 12, "PM1": 3, "PM2.5": 8, "PM10": 11, "PB2.5": 4}}',
            "b",
            {"pm25": 8, "pm10": 11},
        ),
        (
            "tele/b/SENSOR",
            '{"DS18B20": {"Id": "0316A2", "Temperature": -19.5}, "ESP32": {"Temperature": 53.3},'
            '"Switch1": "ON", "TempUnit": "C"}',
            "b",
            {"temperature": -19.5},
        ),
    ],
)
def test_input_message_gives_readings(topic, payload, sensor, values):
    harness = IngestHarness(SITE)
    send_message(harness, topic, payload)
    (readings,) = harness.readings
    assert (readings.dev_eui, readings.values | readings.out_of_range) == (sensor, values)


@pytest.mark.parametrize(
    "topic",
    [
        *(f"zigbee2mqtt/a/{suffix}" for suffix in ("set", "get", "set/state", "availability")),
        *("zigbee2mqtt/bridge/logging", "lab/debug", "tele/b/LWT", "plant/oven/set"),
    ],
)
def test_service_topic_is_no_sensor(topic):
    harness = IngestHarness(SITE)
    send_message(harness, topic, '{"temperature": 20}')
    assert (harness.readings, harness.outputs.dead_letters) == ([], [])


def test_only_redelivered_and_retained_messages_are_repeats():
    harness = IngestHarness(SITE)
    for flags in ({}, {}, {"redelivered": True}, {"retained": True}):
        send_message(harness, "plant/oven/door", "open", **flags)
    send_message(harness, "plant/oven/door", "closed")
    send_message(harness, "plant/oven/door", "open", redelivered=True)
    assert [readings.values["door"] for readings in harness.readings] == [1, 1, 0, 1]


def test_text_id_keeps_its_site_room_and_collides_with_no_table_key():
    harness = IngestHarness(SITE)
    harness.api_rooms = {}
    for _ in range(2):
        send_message(harness, "zigbee2mqtt/source/0", '{"co2": 500}')
        harness.restart()
    assert [readings.room_id for readings in harness.readings] == [1, 1]
    assert {"source/0", "sensor/source/0"} <= harness.state.keys()


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({1: DEFAULT_TOPICS, 2: ("v3/#",)}, {1: (*DEFAULT_TOPICS, "zigbee2mqtt/#"), 2: ("v3/#",)}),
        ({1: ("application/#",)}, {1: ("application/#", "zigbee2mqtt/#")}),
        ({1: ("#",), 2: ("v3/#",)}, {1: ("#",), 2: ("v3/#",)}),
    ],
)
def test_input_is_subscribed_once(filters, expected):
    inputs = [InputSpec(preset="zigbee2mqtt")]
    assert add_input_filters(filters, DEFAULT_TOPICS, inputs) == expected
