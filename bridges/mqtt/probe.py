"""Check a broker configuration on a separate connection, without affecting its subscriber."""

import asyncio
import secrets

from bridges.common.monitor import describe_error
from bridges.mqtt.connection import BrokerError, MqttConnection
from bridges.mqtt.filters import select_required_filters
from bridges.mqtt.settings import MqttSettings
from domain.errors import InputError
from domain.site.snapshot import BrokerConfig
from domain.topic_filters import strip_shared_prefix

_VERSION_PROBE_TIMEOUT_SECONDS = 2


def generate_client_id() -> str:
    """Return a random client id of 23 alphanumerics, which every broker must accept."""
    return f"sitewatch{secrets.token_hex(7)}"


def _generate_probe_id(settings: MqttSettings) -> str:
    # An access policy may allow only the ids that begin with the prefix, as the subscribers' do.
    return f"{settings.client_prefix or 'sitewatch'}-probe-{secrets.token_hex(3)}"


async def supports_mqtt5_sessions(broker: BrokerConfig, settings: MqttSettings) -> bool:
    """Return True if `broker` accepts an MQTT 5 connection and supports QoS 2; False on any error.

    A connection to AWS IoT Core with another MQTT version loses the stored session. The absence of
    QoS 2 identifies such a service, whatever its host name.
    """
    client_id = _generate_probe_id(settings)
    try:
        async with (
            asyncio.timeout(min(settings.timeout_seconds, _VERSION_PROBE_TIMEOUT_SECONDS)),
            MqttConnection(
                broker, settings, client_id, clean_session=True, receive_maximum=1
            ) as connection,
        ):
            return connection.supports_qos2
    except (BrokerError, OSError, ValueError):
        return False


async def probe_broker(broker: BrokerConfig, settings: MqttSettings) -> None:
    """Connect to `broker`, authenticate and subscribe to its topic filters.

    Raise `InputError`, without credentials in its message, if a step fails or
    `settings.timeout_seconds` elapses.
    """
    client_id = _generate_probe_id(settings)
    try:
        async with (
            asyncio.timeout(settings.timeout_seconds),
            MqttConnection(broker, settings, client_id, clean_session=True) as connection,
        ):
            # Joining a shared subscription would take messages from its other members.
            rejected_filters = await connection.add_filters(
                [strip_shared_prefix(topic_filter) for topic_filter in broker.topics]
            )
    except TimeoutError:
        raise InputError(f"the broker gave no answer in {settings.timeout_seconds:g} s") from None
    except BrokerError as error:
        raise InputError(describe_error(str(error))) from None
    except (OSError, ValueError) as error:
        raise InputError(describe_error(error)) from None
    if rejected_filters := select_required_filters(broker.topics, rejected_filters):
        raise InputError(f"the broker refused the subscription to {', '.join(rejected_filters)}")
