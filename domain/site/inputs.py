"""Inputs: the MQTT topics of devices that have no LoRaWAN envelope."""

import re
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from domain.site.fields import Id, Label
from domain.site.model import SiteFileModel
from domain.topic_filters import strip_shared_prefix

PresetName = Literal["zigbee2mqtt", "esphome", "tasmota"]
SENSOR_PLACEHOLDER, METRIC_PLACEHOLDER = "{sensor}", "{metric}"

_PRESET_TOPICS: Mapping[str, tuple[str, ...]] = {
    "zigbee2mqtt": ("zigbee2mqtt/{sensor}",),
    "esphome": ("{sensor}/sensor/{metric}/state", "{sensor}/binary_sensor/{metric}/state"),
    "tasmota": ("tele/{sensor}/SENSOR",),
}
_PLACEHOLDER = re.compile(r"\{(sensor|metric)\}")


def _validate_topic_pattern(text: str) -> str:
    if text.count(SENSOR_PLACEHOLDER) != 1 or text.count(METRIC_PLACEHOLDER) > 1:
        raise ValueError("must contain {sensor} once, and {metric} at most once")
    levels = text.removesuffix("/#").split("/")
    for level in levels:
        if len(_PLACEHOLDER.findall(level)) > 1:
            raise ValueError("{sensor} and {metric} must be in different topic levels")
        if level != "+" and re.search(r"[+#{}]", _PLACEHOLDER.sub("", level)):
            raise ValueError(
                f"has the invalid level {level!r}: the placeholders are {{sensor}} and {{metric}}, "
                "+ must fill a whole level, and # must come last"
            )
    if not text.isprintable():
        raise ValueError("must not contain control characters")
    return text


class TopicPattern(NamedTuple):
    """A topic with placeholders, as a subscription and as a regular expression."""

    topic_filter: str
    regex: re.Pattern[str]
    """Has the group `sensor`, and the group `metric` if the topic names one."""


class InputSpec(SiteFileModel):
    preset: Annotated[PresetName, BeforeValidator(lambda name: str(name).lower())] | None = None
    topic: Annotated[Label, AfterValidator(_validate_topic_pattern)] | None = None
    """A topic with `{sensor}` and optionally `{metric}`. It replaces the topics of the preset."""
    profile: Label | None = None
    """The profile of the sensors that have none of their own."""
    building_id: Id | None = None
    """The building whose broker carries the topic."""

    @model_validator(mode="after")
    def _require_topic(self) -> Self:
        if self.preset is None and self.topic is None:
            raise ValueError("needs a preset or a topic")
        return self

    def compile_patterns(self) -> list[TopicPattern]:
        topics = (self.topic,) if self.topic else _PRESET_TOPICS[self.preset or ""]
        return [_compile_pattern(topic, self.preset) for topic in topics]


def _compile_pattern(topic: str, preset: PresetName | None) -> TopicPattern:
    filter_levels = ["+" if _PLACEHOLDER.search(level) else level for level in topic.split("/")]
    sensor_regex = "[^/]+"
    # The name of a Zigbee2MQTT device may contain slashes.
    if preset == "zigbee2mqtt" and topic.endswith(SENSOR_PLACEHOLDER):
        filter_levels[-1], sensor_regex = "#", ".+"
    regex = (
        re.escape(topic)
        .replace(r"\+", "[^/]*")
        .replace(r"/\#", "(?:/.*)?")
        .replace(re.escape(SENSOR_PLACEHOLDER), f"(?P<sensor>{sensor_regex})")
        .replace(re.escape(METRIC_PLACEHOLDER), "(?P<metric>[^/]+)")
    )
    return TopicPattern("/".join(filter_levels), re.compile(regex, re.DOTALL))


def covers_filter(outer_filter: str, inner_filter: str) -> bool:
    """Return True if `outer_filter` matches every topic that `inner_filter` matches."""
    for outer, inner in zip_longest(
        strip_shared_prefix(outer_filter).split("/"), strip_shared_prefix(inner_filter).split("/")
    ):
        if outer == "#":
            return True
        if outer != inner and (outer != "+" or inner in (None, "#")):
            return False
    return True


def add_input_filters(
    filters_by_building: Mapping[int, Iterable[str]],
    default_filters: Iterable[str],
    inputs: Iterable[InputSpec],
) -> dict[int, tuple[str, ...]]:
    """Return each broker's filters from `filters_by_building`, with those that `inputs` need.

    An input is subscribed at the broker of its building, else at each broker that has the
    `default_filters`, else at every broker, unless one already has a filter for its topics.
    A filter that another one covers is omitted, because a broker may deliver once per filter.
    """
    filters = {building_id: [*own] for building_id, own in filters_by_building.items()}
    default_building_ids = [
        building_id for building_id, own in filters.items() if set(own) == set(default_filters)
    ]
    for input_spec in inputs:
        for topic_filter, _ in input_spec.compile_patterns():
            if input_spec.building_id is not None:
                building_ids = list(filters.keys() & {input_spec.building_id})
            elif default_building_ids or any(
                covers_filter(own, topic_filter) or covers_filter(topic_filter, own)
                for own_filters in filters_by_building.values()
                for own in own_filters
            ):
                building_ids = default_building_ids
            else:
                building_ids = list(filters)
            for building_id in building_ids:
                own_filters = filters[building_id]
                if not any(covers_filter(own, topic_filter) for own in own_filters):
                    own_filters[:] = [
                        own for own in own_filters if not covers_filter(topic_filter, own)
                    ]
                    own_filters.append(topic_filter)
    return {building_id: tuple(own) for building_id, own in filters.items()}
