"""The units in which sensors state the built-in metrics, and conversion to each metric's unit."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

_SIGNIFICANT_DECIMALS = 9
_UNIT_NOISE = re.compile(r"deg(?:rees?)?|[^a-z]")


class Conversion(NamedTuple):
    """A linear conversion: `(number + shift) * factor`."""

    factor: float = 1.0
    shift: float = 0.0

    def convert_number(self, number: float) -> float:
        """Return `number` in the metric's unit, without binary rounding noise."""
        if self == IDENTITY:
            return number
        return round((number + self.shift) * self.factor, _SIGNIFICANT_DECIMALS)


IDENTITY = Conversion()


def _define_unit(spellings: str, factor: float = 1.0, shift: float = 0.0) -> dict[str, Conversion]:
    return dict.fromkeys(spellings.split(), Conversion(factor, shift))


_PERCENT = _define_unit("percent percentage pct perc pc")
_MICROGRAMS = _define_unit("ugm ug ugperm microgramspercubicmeter")

UNITS: Mapping[str, Mapping[str, Conversion]] = {
    "temperature": _define_unit("c oc cel celsius celcius centigrade")
    | _define_unit("f of fahrenheit", 5 / 9, -32.0)
    | _define_unit("k kelvin", shift=-273.15),
    "humidity": _PERCENT | _define_unit("rh percentrh rhpercent percenth percentrf percenthr"),
    "co2": _define_unit("ppm ppmv partspermillion")
    | _define_unit("ppb", 1e-3)
    | _define_unit("percent", 1e4),
    # The unit of TVOC belongs to the device, so none is converted.
    "tvoc": _MICROGRAMS | _define_unit("ppb ppm mgm index level"),
    "illumination": _define_unit("lx lux")
    | _define_unit("klx klux", 1e3)
    | _define_unit("fc footcandles lumft", 10.763910417),
    "pressure": _define_unit("hpa hectopascal mbar mb millibar")
    | _define_unit("pa pascal", 0.01)
    | _define_unit("kpa", 10.0)
    | _define_unit("bar", 1e3)
    | _define_unit("atm", 1013.25)
    | _define_unit("psi", 68.947572932)
    | _define_unit("mmhg torr", 1.333223874)
    | _define_unit("inhg", 33.863886667),
    "pm25": _MICROGRAMS | _define_unit("mgm", 1e3),
    "pm10": _MICROGRAMS | _define_unit("mgm", 1e3),
    "battery": _PERCENT,
    "battery_voltage": _define_unit("v vdc volt volts")
    | _define_unit("mv millivolt millivolts", 1e-3),
}
"""By metric, the conversion from each unit, as `normalize_unit` spells it."""


@lru_cache(maxsize=256)
def normalize_unit(text: str) -> str:
    """Reduce the unit `text` to lowercase letters: `degF` gives `f`, `µg/m³` gives `ugm`."""
    text = unicodedata.normalize("NFKC", text).lower().replace("μ", "u").replace("%", "percent")
    return _UNIT_NOISE.sub("", text)


def find_conversion(metric: str, unit: str) -> Conversion | None:
    """Return the conversion from the normalized `unit`, or None if it is no unit of `metric`.

    A metric that is not in `UNITS` accepts any unit unchanged.
    """
    conversions = UNITS.get(metric)
    return conversions.get(unit) if unit and conversions else IDENTITY
