"""The result of classifying one payload."""

from collections.abc import Mapping

from msgspec import Struct, json

from domain.records.readings import UnmappedKey, UnmappedReason
from domain.structs import use_direct_assignment
from topologies.ingest.classification.values import Quantity, Reading

MAX_UNMAPPED_KEYS = 64
_MAX_KEY_LENGTH = 100
_MAX_RAW_VALUE_LENGTH = 100


class Origin(Struct, gc=False):
    """Explains where the value of a metric came from."""

    key: str
    raw_value: object
    source: str
    """`profile`, `alias`, `normalized_payload` or `built_in`."""
    unit: str = ""


@use_direct_assignment
class Classification(Struct, gc=False):
    values: dict[str, float]
    """By metric."""
    extras: dict[str, float]
    """The numbers of keys that gave no metric."""
    unmapped: dict[str, UnmappedKey]
    """The keys that gave no metric, except unknown keys whose number is in `extras`."""
    has_battery_unit: bool = False
    """True if the payload or the profile states that the `battery` value is a percentage."""
    samples: "Mapping[float, Classification] | None" = None
    """Earlier measurements, by their time."""
    origins: dict[str, Origin] | None = None
    """By metric. Collected only for a preview."""

    def add_reading(self, reading: Reading, key: str, raw_value: object, source: str) -> None:
        metric, value, unit = reading
        self.values[metric] = value
        if metric == "battery" and (unit or source == "profile"):
            self.has_battery_unit = True
        if self.origins is not None:
            self.origins[metric] = Origin(key, raw_value, source, unit)

    def add_unmapped_key(self, key: str, raw_value: object, reason: UnmappedReason) -> None:
        if len(self.unmapped) < MAX_UNMAPPED_KEYS or self.origins is not None:
            self.unmapped[key[:_MAX_KEY_LENGTH]] = UnmappedKey(reason, format_raw_value(raw_value))


def format_raw_value(raw_value: object) -> str:
    """Return `raw_value` as JSON text of bounded length, followed by its unit if it has one."""
    if isinstance(raw_value, Quantity):
        return f"{format_raw_value(raw_value.value)} {raw_value.unit}"[:_MAX_RAW_VALUE_LENGTH]
    text = json.encode(raw_value).decode()
    return (text.removesuffix(".0") if type(raw_value) is float else text)[:_MAX_RAW_VALUE_LENGTH]
