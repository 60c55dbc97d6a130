"""Comparison of expected events with actual ones, as a difference that a person can read."""

from typing import Any

from domain.durations import parse_duration

_MAX_PRINTED_EVENTS = 50

Event = dict[str, Any]
"""Fields as in a test file. `at` is in seconds if actual, and a duration's text if expected."""


def compare_events(subject: str, expected: list[Event], actual: list[Event]) -> list[str]:
    """Return no lines if `expected` and `actual` pair up one to one, or else their difference."""
    expected = [
        event | {"at": None if event["at"] is None else parse_duration(event["at"])}
        for event in expected
    ]
    unexpected, missing = list(actual), []
    # The most specific first, so that a general expectation does not take the event it needs.
    for pattern in sorted(expected, key=lambda event: list(event.values()).count(None)):
        if match := next((event for event in unexpected if _matches(event, pattern)), None):
            unexpected.remove(match)
        else:
            missing.append(pattern)
    if not missing and not unexpected:
        return []
    marked_events = [("-", event) for event in missing] + [("+", event) for event in unexpected]
    marked_events.sort(key=lambda entry: entry[1]["at"] or 0.0)
    lines = [f"     {mark} {_format_event(event)}" for mark, event in marked_events]
    if len(lines) > _MAX_PRINTED_EVENTS:
        lines[_MAX_PRINTED_EVENTS:] = [f"     and {len(lines) - _MAX_PRINTED_EVENTS} more"]
    return [f"     {subject} (- expected but missing, + unexpected):", *lines]


def _matches(event: Event, pattern: Event) -> bool:
    return all(
        value is None
        or (name == "contains" and value.casefold() in event[name].casefold())
        or (round(event[name]) == round(value) if name == "at" else event[name] == value)
        for name, value in pattern.items()
    )


def _format_event(event: Event) -> str:
    fields = {
        name: _format_offset(value) if name == "at" else " ".join(str(value).split())
        for name, value in event.items()
        if value is not None
    }
    return "{" + ", ".join(f"{name}: {text}" for name, text in fields.items()) + "}"


def _format_offset(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), whole_seconds), "hms", strict=True)
    return "".join(f"{size}{unit}" for size, unit in parts if size) or "0m"
