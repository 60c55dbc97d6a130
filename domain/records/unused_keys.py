"""The keys of an uplink that gave no metric."""

from collections.abc import Mapping

from domain.metrics import METRICS
from domain.records.readings import UnmappedKey, UnmappedReason


def list_unused_keys(
    unmapped: Mapping[str, UnmappedKey], extras: Mapping[str, float]
) -> dict[str, tuple[UnmappedReason, str]]:
    """Return the reason and raw value of each key in `unmapped`, and of the numbers in `extras`."""
    keys: dict[str, tuple[UnmappedReason, str]] = {
        key: ("unknown", repr(number).removesuffix(".0"))
        for key, number in extras.items()
        if key not in METRICS
    }
    return keys | {key: (entry.reason, entry.raw_value) for key, entry in unmapped.items()}
