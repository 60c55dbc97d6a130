"""The data tables of classification: names, qualifiers, wrapper objects and state words.

Every word is compact: lowercase letters only, without separators.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple


class ValueFilter(Enum):
    """The values that a name accepts. A name with several meanings accepts only telling ones."""

    ANY = auto()
    IN_RANGE = auto()
    """Numbers within the metric's default range."""
    NO_STATUS_CODE = auto()
    """Anything but a small integer, which is a status code or a grade."""
    NO_NUMBER = auto()
    """Booleans and state words."""
    DOOR_WORD = auto()
    """The words of `DOOR_WORDS`: the polarity of other values depends on the device."""
    INVERTED = auto()
    """Any state, of which true means 0."""


class BuiltInName(NamedTuple):
    metric: str
    value_filter: ValueFilter = ValueFilter.ANY
    conflicts: re.Pattern[str] | None = None
    """The name means something else in a payload that has an unmapped key with this pattern."""
    unit: str = ""


def _define_names(
    metric: str,
    names: str,
    value_filter: ValueFilter = ValueFilter.ANY,
    conflicts: str | None = None,
) -> dict[str, BuiltInName]:
    pattern = re.compile(conflicts, re.IGNORECASE) if conflicts else None
    return dict.fromkeys(names.split(), BuiltInName(metric, value_filter, pattern))


_ACTUATOR_KEYS = (
    "power|volt|current|energy|watt|kwh|ampere|relay|socket|valve|flow|position|motor|actuator"
)
_TRACKER_KEYS = r"latitude|longitude|\blat\b|gps|gnss|accel|\bacc_?[xyz]|tilt|vibration"
_PM_TENTHS_KEY = "pm_?100"
"""Beside `pm100`, sizes are in tenths, so `pm10` is PM1.0."""

NUMBERED_TERMS: Mapping[str, str] = {
    r"pm\W?_?(?:2[._,p ]?5|025)(?!\d)": "pmfine",
    r"pm\W?_?10(?:[._,p]0)?(?!\d)": "pmcoarse",
    r"co[_ ]?2(?!\d)": "carbondioxide",
    r"g[\W_]*(?:per_?)?m\^?3": "gm",
    r"sht[234]\d(?!\d)": "sht",
}
"""Patterns of terms whose digits are no channel number, and the words that replace them."""

NAMES: Mapping[str, BuiltInName] = {
    **_define_names("temperature", "temperature temperatur temp tempcsht tempsht"),
    **_define_names("temperature", "tmp", ValueFilter.NO_STATUS_CODE),
    **_define_names("humidity", "humidity humid humi hum rh relhum relhumidity humsht hygrometry"),
    **_define_names("co2", "carbondioxide carbondioxideconcentration"),
    **_define_names("co2", "carbondioxidelevel", ValueFilter.NO_STATUS_CODE),
    **_define_names("tvoc", "tvoc voc totalvoc volatileorganiccompounds tvocconcentration"),
    **_define_names(
        "illumination", "illumination illuminance illum light lightintensity luminosity luminance"
    ),
    **dict.fromkeys(
        ("lux", "illlx", "illlux", "lightlevellux", "lightlevellx"),
        BuiltInName("illumination", unit="lx"),
    ),
    **_define_names("pressure", "pressure barometer baropressure atmpressure"),
    **_define_names("pressure", "press pres baro", ValueFilter.IN_RANGE),
    **_define_names("infrared", "infrared"),
    **_define_names("pm25", "pmfine pmfineconcentration pmfinemassconcentration"),
    **_define_names(
        "pm10", "pmcoarse pmcoarseconcentration pmcoarsemassconcentration", conflicts=_PM_TENTHS_KEY
    ),
    **_define_names("door", "door dooropen dooropened magnetstatus"),
    **_define_names(
        "door", "magnet contact doorcontact reed reedswitch hall", ValueFilter.DOOR_WORD
    ),
    **_define_names("door", "state", ValueFilter.DOOR_WORD, _ACTUATOR_KEYS),
    **_define_names("leak", "leak leakage waterleak waterleakage flood waterdetected"),
    **_define_names("occupancy", "occupancy occupied pir presence pirmotion"),
    **_define_names("occupancy", "motion", ValueFilter.NO_NUMBER, _TRACKER_KEYS),
    **_define_names(
        "battery", "battery batt bat batterylevel battlevel batlevel batteryremaining batterysoc"
    ),
    **_define_names(
        "battery_voltage", "batteryvoltage battvoltage batvoltage batteryvol vbat vbatt vdd"
    ),
}

PREFIX_QUALIFIERS = ("air", "ambient", "sensor", "relative", "barometric", "atmospheric", "status")
SUFFIX_QUALIFIERS = (*PREFIX_QUALIFIERS, "value")
STATE_SUFFIXES = ("state", "detected")
"""Further qualifiers that may follow the name of a state metric."""
SCALE_WORDS = ("index", "level")
"""Units of a value that, in a key, name a grade which the device derives from the metric."""
CHANNEL_WORDS = frozenset({"ch", "chn", "chan", "channel"})


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


WRAPPERS = _split_words(
    "decoded decodedpayload decodeddata payload data bytes object uplink body content parsed "
    "result results message messages report telemetry values fields metrics items entries "
    "measurement measurements measure measures reading readings observations samples "
    "sensors sensordata sensorvalues sensorreadings channels environment environmental"
)
"""Objects and lists that do not change the meaning of their content."""
HISTORY_LISTS = _split_words("history historydata historical historicaldata datalog")

VALUE_KEYS = _split_words("value values measurementvalue sensorvalue val v vb vs reading")
UNIT_KEYS = _split_words("unit units u uom measurementunit unitofmeasurement")
LABEL_KEYS = _split_words(
    "name n type kind label key variable quantity metric parameter property field displayname "
    "measurement measurementname measurementtype sensor sensorname sensortype location"
)
CHANNEL_KEYS = CHANNEL_WORDS | {"measurementchannel"}
TIME_KEYS = _split_words("timestamp time ts date datetime measuredat measuretime")
DATA_TYPE_LABELS = _split_words(
    "float double number numeric int integer uint bool boolean string analog digital gauge "
    "measurement reading value telemetry uploadtelemetry reporttelemetry"
)
"""Labels of an entry that do not say what it measures."""

FOREIGN_LABEL = re.compile(
    r"soil|cpu|outdoor|external|probe|target|setpoint|threshold|limit|config|setting|calibrat",
    re.IGNORECASE,
)
"""Matches a label, such as the `type` of an object, that makes its keys name something else."""

DOOR_WORDS: Mapping[str, float] = {"open": 1.0, "opened": 1.0, "close": 0.0, "closed": 0.0}
STATE_WORDS: Mapping[str, float] = {
    **DOOR_WORDS,
    **dict.fromkeys(
        _split_words(
            "on true yes leak leaked leaking leakage leakdetected waterleak wet flood flooded "
            "occupied present presence motion motiondetected trigger triggered detected alarm"
        ),
        1.0,
    ),
    **dict.fromkeys(
        _split_words(
            "off false no normal dry noleak noleakage vacant unoccupied notoccupied absent idle "
            "nomotion untriggered nottriggered notdetected undetected clear noalarm"
        ),
        0.0,
    ),
}


class Dialect(NamedTuple):
    """The conventions of one maker or schema, in addition to the built-in names."""

    names: Mapping[str, BuiltInName] = {}
    """By the compact form of a whole key."""
    channel_object: re.Pattern[str] | None = None
    """Matches the start of a key if it is an object that stands for one channel."""
    unit_keys: Mapping[str, str] = {}
    """By metric, the key whose value is the unit of all of the metric's values."""


NORMALIZED_DIALECT = "normalized_payload"
DIALECTS: Mapping[str | None, Dialect] = {
    None: Dialect(),
    "esphome": Dialect(),
    "zigbee2mqtt": Dialect(_define_names("door", "contact", ValueFilter.INVERTED)),
    # A chip's object has its part number as its name. ESP32 is the CPU.
    "tasmota": Dialect(
        channel_object=re.compile(r"(?!ESP)[A-Z]+\d[^.]*\.", re.IGNORECASE),
        unit_keys={"temperature": "TempUnit", "pressure": "PressureUnit"},
    ),
    NORMALIZED_DIALECT: Dialect(
        {
            "battery": BuiltInName("battery_voltage", unit="v"),
            "actionmotiondetected": BuiltInName("occupancy"),
            "actioncontactstate": BuiltInName("door"),
        }
    ),
}
