"""The private and undocumented library names that the adapters use still exist."""

import inspect
import time
from importlib.metadata import version

import aiormq
import pytest
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

PAHO_METHOD_PARAMETERS = {
    "_handle_pingresp": [],
    "_packet_queue": ["command", "packet", "mid", "qos", "info"],
    "_packet_read": [],
    "_send_pingreq": [],
    "_sock_close": [],
    "_sock_recv": ["bufsize"],
}
AIORMQ_CHANNEL_ATTRIBUTES = [
    "_get_frame",
    "_on_confirm_frame",
    "_on_return_frame",
    "_read_content",
    "closing",
    "delivery_tag",
    "loop",
    "max_content_size",
    "number",
    "write_queue",
]


def describe_paho_change(name):
    return f"paho-mqtt {version('paho-mqtt')} changed Client.{name}: update mqtt/paho_adapter.py"


def describe_aiormq_change(name):
    return f"aiormq {version('aiormq')} changed {name}: update sinks/aiormq_adapter.py"


@pytest.mark.parametrize(("name", "expected_parameters"), PAHO_METHOD_PARAMETERS.items())
def test_paho_private_method_exists(name, expected_parameters):
    method = getattr(paho.Client(CallbackAPIVersion.VERSION2), name, None)

    assert method, describe_paho_change(name)
    parameters = list(inspect.signature(method).parameters)
    assert parameters == expected_parameters, describe_paho_change(name)


def test_paho_ping_timestamp_exists():
    client = paho.Client(CallbackAPIVersion.VERSION2)

    assert getattr(client, "_ping_t", None) == 0, describe_paho_change("_ping_t")


def test_paho_receive_timestamp_is_monotonic_time():
    before = time.monotonic()
    received_at = getattr(paho.Client(CallbackAPIVersion.VERSION2), "_last_bytes_received", -1)

    assert before <= received_at <= time.monotonic(), describe_paho_change("_last_bytes_received")


async def test_aiormq_channel_attributes_exist(rabbitmq):
    connection = await aiormq.connect(rabbitmq.url)
    try:
        channel = await connection.channel()
        missing_names = [name for name in AIORMQ_CHANNEL_ATTRIBUTES if name not in dir(channel)]
    finally:
        await connection.close()

    assert not missing_names, describe_aiormq_change(f"Channel attributes {missing_names}")


def test_aiormq_channel_frame_accepts_encoded_bytes():
    fields = getattr(getattr(aiormq.abc, "ChannelFrame", None), "__annotations__", {})

    assert list(fields)[:2] == ["payload", "should_close"], describe_aiormq_change("ChannelFrame")
