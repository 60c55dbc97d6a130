"""The flow definition, in the API's JSON format.

These models validate only types and lengths. `node_config` stays a plain mapping, so that
`domain.flows.validation` can report config errors together with graph errors.
"""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
)
from pydantic.alias_generators import to_camel

from domain.flows.fields import Parameters, Tags

DAY_SECONDS = 86_400
_TIME_PATTERN = re.compile(r"(\d{1,2}):([0-5]\d)(?::([0-5]\d))?", re.ASCII)


def _normalize_case(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


def _check_not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _parse_branch(value: object) -> object:
    # YAML reads an unquoted TRUE as a boolean.
    return "TRUE" if value is None else _normalize_case(str(value))


def _parse_node_id(value: object) -> int | str:
    if type(value) is not bool and isinstance(value, int) and abs(value) <= 2**63:
        return int(value)
    if isinstance(value, str) and value.strip() and len(value) <= 50:
        return str(value)
    raise ValueError("must be an integer or a word of at most 50 characters")


def _parse_time_of_day(text: object) -> str:
    if isinstance(text, str) and (match := _TIME_PATTERN.fullmatch(text.strip())):
        time_of_day = f"{match[1]:0>2}:{match[2]}:{match[3] or '00'}"
        if time_of_day <= "24:00:00":
            return time_of_day
    raise ValueError('must be a time from "00:00:00" to "24:00:00"')


def _convert_to_seconds(time_of_day: str) -> int:
    return int(time_of_day[:2]) * 3600 + int(time_of_day[3:5]) * 60 + int(time_of_day[6:])


CaseInsensitive = BeforeValidator(_normalize_case)
NotBlank = AfterValidator(_check_not_blank)
ShortName = Annotated[str, Field(max_length=50), NotBlank]
NodeId = Annotated[int | str, PlainValidator(_parse_node_id, json_schema_input_type=int | str)]
TimeOfDay = Annotated[str, BeforeValidator(_parse_time_of_day)]
SingleDay = Literal["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
DayOfWeek = Literal[SingleDay, "WEEKDAYS", "WEEKEND", "HOLIDAY"]

WEEKDAY_INDEXES: dict[str, tuple[int, ...]] = {
    **{day: (index,) for index, day in enumerate(get_args(SingleDay))},
    "WEEKDAYS": (0, 1, 2, 3, 4),
    "WEEKEND": (5, 6),
}
"""The values of `date.weekday()` for each `DayOfWeek` other than HOLIDAY."""


class FlowBaseModel(BaseModel):
    """Base model that ignores unknown keys, unless validated with `extra="forbid"`."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


class NodeSpec(FlowBaseModel):
    node_id: NodeId
    node_name: ShortName
    node_type: Annotated[ShortName, CaseInsensitive]
    node_config: dict[str, Any]


class ConnectionSpec(FlowBaseModel):
    source_node_id: NodeId
    target_node_id: NodeId
    branch_type: Annotated[Literal["TRUE", "FALSE"], BeforeValidator(_parse_branch)] = "TRUE"


class ScheduleSpec(FlowBaseModel):
    """A weekly range in the site's time zone. An end before the start lies on the next day."""

    day_of_week: Annotated[DayOfWeek, CaseInsensitive]
    start_time: TimeOfDay
    end_time: TimeOfDay

    def get_day_interval(self) -> tuple[int, int]:
        """Return `(start, end)` in seconds since 00:00 of the range's first day."""
        start, end = _convert_to_seconds(self.start_time), _convert_to_seconds(self.end_time)
        return start, end + DAY_SECONDS if end < start else end

    def overlaps(self, other: "ScheduleSpec") -> bool:
        """Return True if this range and `other` share a time.

        WEEKDAYS, WEEKEND and HOLIDAY are compared only with themselves: a night on WEEKDAYS must
        be allowed to end within a WEEKEND.
        """
        (start, end), (other_start, other_end) = self.get_day_interval(), other.get_day_interval()
        days = get_args(SingleDay)
        if self.day_of_week == other.day_of_week:
            offset = 0
        elif self.day_of_week in days and other.day_of_week in days:
            day_count = days.index(other.day_of_week) - days.index(self.day_of_week)
            offset = ((day_count + 3) % 7 - 3) * DAY_SECONDS
        else:
            return False
        return other_start + offset < end and start < other_end + offset


class FlowSpec(FlowBaseModel):
    flow_name: ShortName
    description: Annotated[str, Field(max_length=255)] | None = None
    is_active: bool = True
    nodes: Annotated[list[NodeSpec], Field(min_length=1, max_length=5_000)]
    connections: Annotated[list[ConnectionSpec], Field(min_length=1, max_length=5_000)]
    schedules: Annotated[list[ScheduleSpec], Field(max_length=1_000)] = []
    sensor_tags: Tags = []
    """If not empty, the flow reads only the sensors that have one of these tags."""
    parameters: Parameters = {}
    """Defaults, which a room overrides. An expression or a limit refers to one by its name."""
