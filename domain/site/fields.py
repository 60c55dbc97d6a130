"""Field types of the site specification. Errors omit the input value, which may be a secret."""

import re
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field

from domain.factory_keys import is_factory_id
from domain.flows.spec import NotBlank, ShortName
from domain.metrics import METRICS
from domain.sensor_ids import MAX_SENSOR_ID_LENGTH, is_dev_eui, normalize_sensor_id

BROKER_SCHEMES = ("tcp", "mqtt", "ssl", "tls", "mqtts", "ws", "wss")
VARIABLE_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
"""A `${NAME}` reference to an environment variable."""

_MISTYPED_DEV_EUI = re.compile(
    r"(?:[0-9a-f][-: ]?){14,18}|(?=.{16}$)[0-9a-f]*[g-z][0-9a-f]*", re.IGNORECASE
)
_FILTER_LEVEL = re.compile(r"\+|[^+#]*")


def validate_broker_url(text: str) -> str:
    """Return `text` stripped. Raises `ValueError` unless it is an MQTT URL without credentials."""
    try:
        url = urlsplit(text := text.strip())
        is_valid = url.scheme in BROKER_SCHEMES and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or " " in text or not text.isprintable():
        raise ValueError(f"must be scheme://host:port, with one of {', '.join(BROKER_SCHEMES)}")
    if "@" in url.netloc:
        raise ValueError("must hold no credentials: they go in username and password")
    return text


def _validate_broker_url_template(text: str) -> str:
    return (
        text if VARIABLE_REFERENCE.search(text) and "@" not in text else validate_broker_url(text)
    )


def _validate_topic_filter(text: str) -> str:
    *levels, last_level = text.split("/")
    if not all(
        map(_FILTER_LEVEL.fullmatch, levels if last_level == "#" else [*levels, last_level])
    ):
        raise ValueError("+ and # must fill a whole level of a topic filter, and # must come last")
    if not text.isprintable():
        raise ValueError("must not contain control characters")
    return text


def parse_dev_eui(text: str) -> str:
    """Return the sensor id that a user typed as `text`: a normalized DevEUI, or a text id.

    Raises `ValueError` if `text` is neither, or is probably a mistyped DevEUI.
    """
    sensor_id = normalize_sensor_id(text)
    if sensor_id is None:
        raise ValueError(
            "must be a devEui of 16 hexadecimal digits, "
            f"or a name of 1 to {MAX_SENSOR_ID_LENGTH} printable characters"
        )
    if not is_dev_eui(sensor_id) and _MISTYPED_DEV_EUI.fullmatch(sensor_id):
        raise ValueError("must be a devEui of 16 hexadecimal digits")
    return sensor_id


def _normalize_metric_name(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not contain control characters")
    return text.lower() if text.lower() in METRICS else text


def _validate_factory_id(text: str) -> str:
    if not is_factory_id(text):
        raise ValueError("must be up to 64 letters, digits, '_', '.' or '-'")
    return text


def _normalize_timezone(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        for name in available_timezones():
            if name.lower() == text.strip().lower():
                return name
    raise ValueError("must be a time zone such as Asia/Seoul or UTC")


Id = Annotated[int, Field(ge=1, lt=2**63)]
Label = Annotated[str, Field(max_length=255), NotBlank]
BrokerUrl = Annotated[str, Field(max_length=1024), AfterValidator(_validate_broker_url_template)]
TopicFilter = Annotated[
    str, Field(max_length=1024), NotBlank, AfterValidator(_validate_topic_filter)
]
DevEui = Annotated[str, AfterValidator(parse_dev_eui)]
MetricName = Annotated[ShortName, AfterValidator(_normalize_metric_name)]
FactoryId = Annotated[str, AfterValidator(_validate_factory_id)]
Timezone = Annotated[str, Field(max_length=64), AfterValidator(_normalize_timezone)]
