"""Sensor ids: a DevEUI, or the text that names a device of an input."""

import re

MAX_SENSOR_ID_LENGTH = 64

_is_normalized_dev_eui = re.compile("[0-9a-f]{16}").fullmatch
_is_dev_eui_spelling = re.compile("[0-9a-fA-F]{2}(?:[-: ]?[0-9a-fA-F]{2}){7}").fullmatch


def is_dev_eui(sensor_id: str) -> bool:
    """Return True if the normalized `sensor_id` is a DevEUI, and False if it is a text id."""
    return _is_normalized_dev_eui(sensor_id) is not None


def normalize_sensor_id(text: str) -> str | None:
    """Return `text` as a sensor id, or None if it is blank, too long or not printable.

    A DevEUI becomes 16 lowercase hexadecimal digits. A text id keeps its letter case.
    """
    text = text.strip()
    if _is_dev_eui_spelling(text):
        return "".join(filter(str.isalnum, text)).lower()
    return text if 0 < len(text) <= MAX_SENSOR_ID_LENGTH and text.isprintable() else None
