"""The fingerprint of a LoRaWAN uplink that has no deduplication id.

Fingerprints are stored in the `sensors` table, so the hash input is a stored format: the frame
counter, the raw frame, and the top-level numbers of the decoded payload, named by the tables of
this module. It is independent of `classification`, which may change between releases.
"""

from collections.abc import Mapping

from msgspec import msgpack
from xxhash import xxh3_64_digest

from domain.site.snapshot import Site
from topologies.ingest.parsing.decoding import parse_number

_MAX_KEY_LENGTH = 50
_UNHASHED_NAMES = ("rssi", "snr")
_NAMES = (
    *("temperature", "humidity", "co2", "tvoc", "illumination", "pressure", "infrared", "door"),
    *("battery", *_UNHASHED_NAMES),
)
_RENAMED_KEYS = {
    "TempC_SHT": "temperature",
    "Hum_SHT": "humidity",
    "air_pressure": "pressure",
    **dict.fromkeys(("light", "ILL_lx", "illuminance"), "illumination"),
    **dict.fromkeys(("magnet_status", "state", "DOOR_OPEN_STATUS", "door_open_status"), "door"),
}
_DOOR_NUMBERS = {"open": 1.0, "close": 0.0, "closed": 0.0}

_encode_msgpack = msgpack.Encoder().encode


def hash_content(*parts: object) -> bytes:
    """Return an 8-byte fingerprint of `parts`."""
    return xxh3_64_digest(_encode_msgpack(parts))


class FrameHasher:
    """Computes fingerprints with the aliases and custom metrics of `site`."""

    def __init__(self, site: Site) -> None:
        names = {*_NAMES, *site.ranges, *site.aliases.values()}.union(*site.sensor_ranges.values())
        self._names_by_key = {**_RENAMED_KEYS, **{name: name for name in names}, **site.aliases}
        self._own_keys = {key for key, name in self._names_by_key.items() if key == name}
        """The keys under which any float is hashed unchanged."""
        self._own_keys -= {"door", *_UNHASHED_NAMES}
        self._max_other_count = site.settings.uplinks.max_other_metrics

    def hash_frame(
        self, frame_counter: float | None, frame: str | None, payload: Mapping[str, object]
    ) -> bytes:
        """Return the fingerprint of the raw `frame` and its decoded `payload`."""
        named_numbers: dict[str, float] = {}
        other_numbers: dict[str, float] = {}
        for key, raw_value in payload.items():
            if type(raw_value) is float and key in self._own_keys:
                named_numbers[key] = raw_value
                continue
            name = self._names_by_key.get(key)
            number = raw_value if type(raw_value) is float else _parse_value(name, raw_value)
            if number is None or name in _UNHASHED_NAMES:
                continue
            if name is None:
                if 0 < len(key) <= _MAX_KEY_LENGTH and len(other_numbers) < self._max_other_count:
                    other_numbers[key] = number
            elif (key == name or name not in named_numbers) and (
                name != "door" or number in (0, 1)
            ):
                named_numbers[name] = number
        return xxh3_64_digest(_encode_msgpack((frame_counter, frame, named_numbers, other_numbers)))


def _parse_value(name: str | None, raw_value: object) -> float | None:
    if type(raw_value) is bool:
        return float(raw_value) if name in (None, "door") else None
    if (
        name == "door"
        and isinstance(raw_value, str)
        and (word := raw_value.lower()) in _DOOR_NUMBERS
    ):
        return _DOOR_NUMBERS[word]
    return parse_number(raw_value)
