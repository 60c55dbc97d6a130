"""Short rules, and their expansion to flows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from domain.durations import Duration, parse_duration
from domain.flows.expressions import parse_expression
from domain.flows.fields import Identifier, OneOrMore, Parameters, Tags
from domain.flows.nodes import AlarmScope, AlertType, LowerCase, ValidationScope
from domain.flows.spec import FlowSpec, NotBlank, ScheduleSpec
from domain.flows.validation import FlowFault, validate_flow
from domain.severity import Severity
from domain.site.fields import Id, Label
from domain.site.model import SiteFileModel
from domain.site.room_flows import RoomSelector

_MAX_NAME_LENGTH = 50
"""The limit of a flow's name and of a node's name."""
_RULE_KEYS = {
    "durationSec": "for",
    "withinSec": "within",
    "clearThreshold": "clearAt",
    "dedupWindowSec": "cooldown",
    "expression": "when",
}
"""By the key of a node's config."""


def _validate_syntax(text: str) -> str:
    parse_expression(text)
    return text


class RuleSpec(SiteFileModel):
    """A chain of conditions that ends in one alert."""

    id: Annotated[str, Field(max_length=100)] = ""
    """The `flowId` of its alerts. If empty, it is derived from `title`."""
    title: Label | None = None
    """The title of its alerts; by default `id`."""
    description: Annotated[str, Field(max_length=255)] | None = None
    is_active: bool = True
    rooms: OneOrMore[Id] = Field(default_factory=list)
    room_tags: Tags = Field(default_factory=list)
    """The rule runs in `rooms` and in rooms with one of these tags; with neither, in every room."""
    sensor_tags: Tags = Field(default_factory=list)
    """If not empty, the rule reads only sensors with one of these tags."""
    when: OneOrMore[Annotated[str, NotBlank, AfterValidator(_validate_syntax)]] = Field(
        min_length=1, max_length=20
    )
    """Expressions that must all hold."""
    duration: Duration | None = Field(None, alias="for")
    """For how long the last expression must hold."""
    within: Duration | None = None
    """The window over which `for` counts in total."""
    clear_at: Annotated[float | Identifier | None, Field(union_mode="left_to_right")] = None
    """The limit of the last expression while an alarm is open."""
    parameters: Parameters = Field(default_factory=dict)
    """Defaults, which a room overrides."""
    severity: Annotated[Severity | None, LowerCase] = None
    scope: Annotated[AlarmScope | None, LowerCase] = None
    alert_type: AlertType = "COMFORT_LIMIT_EXCEEDED"
    cooldown: Duration = "1h"
    schedules: list[ScheduleSpec] = Field(default_factory=list, max_length=1_000)

    @model_validator(mode="after")
    def _validate_name(self) -> Self:
        if not self.id.strip() and not self.title:
            raise ValueError("a rule needs an id or a title")
        return self

    @property
    def flow_name(self) -> str:
        return self.title or self.id

    @property
    def selector(self) -> RoomSelector:
        matches_all = not self.rooms and not self.room_tags
        return RoomSelector(frozenset(self.rooms), frozenset(self.room_tags), matches_all)

    def build_flow(self) -> FlowSpec:
        """Return the equivalent flow: START, an EXPRESSION for each of `when`, and an ALERT."""
        conditions: list[dict[str, Any]] = [{"expression": text} for text in self.when]
        conditions[-1] |= {
            "durationSec": self.duration and parse_duration(self.duration),
            "withinSec": self.within and parse_duration(self.within),
            "clearThreshold": self.clear_at,
        }
        alert = {
            "alertTitle": self.flow_name,
            "alertType": self.alert_type,
            "dedupWindowSec": parse_duration(self.cooldown),
            "severity": self.severity,
            "scope": self.scope,
        }
        nodes = [
            ("START", "Start", {}),
            *(("EXPRESSION", config["expression"], config) for config in conditions),
            ("ALERT", self.flow_name, alert),
        ]
        return FlowSpec.model_validate(
            {
                "flowName": self.flow_name.strip()[:_MAX_NAME_LENGTH],
                "description": self.description,
                "isActive": self.is_active,
                "sensorTags": self.sensor_tags,
                "parameters": self.parameters,
                "schedules": self.schedules,
                "nodes": [
                    {
                        "nodeId": node_id,
                        "nodeName": name.strip()[:_MAX_NAME_LENGTH],
                        "nodeType": node_type,
                        "nodeConfig": config,
                    }
                    for node_id, (node_type, name, config) in enumerate(nodes, 1)
                ],
                "connections": [
                    {"sourceNodeId": source_id, "targetNodeId": target_id}
                    for source_id, target_id in pairwise(range(1, len(nodes) + 1))
                ],
            }
        )


def validate_rule(rule: RuleSpec, scope: ValidationScope) -> Iterator[FlowFault]:
    """Yield the errors of `rule` in `scope`, with the rule's keys in their paths and messages."""
    for field, message, path, _ in validate_flow(rule.build_flow(), scope):
        if path[0] == "nodes" and (key := _RULE_KEYS.get(str(path[-1]))):
            message = message.removeprefix(f"{path[-1]} ")
            for config_key in ("durationSec", "withinSec"):
                message = message.replace(config_key, f"'{_RULE_KEYS[config_key]}'")
            if key != "when" and key != "clearAt" and message[-1].isdigit():
                message += " seconds"
            is_listed = key == "when" and len(rule.when) > 1
            field, path = key, (key, int(path[1]) - 1) if is_listed else (key,)
        yield FlowFault(field, message, path)
