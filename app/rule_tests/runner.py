"""Runs the tests of a test file through the replay engine."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path

from app.replay.engine import ReplayEngine
from app.replay.records import SensorSample
from app.rule_tests.comparison import Event, compare_events
from app.rule_tests.spec import RuleTestFileSpec, RuleTestSpec
from app.site_file import load_document, load_site_file
from domain.durations import parse_duration
from domain.errors import InputError
from domain.records.alarms import AlarmRecord
from domain.records.messages import FailureRecord
from domain.records.notifications import Notification
from domain.sensor_ids import normalize_sensor_id
from domain.settings.stages import StageSettings
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site
from domain.site.spec import compile_site


def run_test_file(path: Path, settings: StageSettings) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the differences of each test at `path`; none means that it passed.

    Raise `InputError` if the file or its site file is invalid.
    """
    file_spec = load_document(path, RuleTestFileSpec)
    site = compile_site(load_site_file(path.parent / file_spec.site, settings), settings, None)
    for test in file_spec.tests:
        start = test.start or file_spec.start
        start_time = start.replace(tzinfo=start.tzinfo or site.timezone).timestamp()
        try:
            if not 0 < start_time < 4e9:
                raise InputError("start must be between the years 1970 and 2096")
            differences = _run_test(test, site, start_time)
        except InputError as error:
            raise InputError(f"{path}: test {test.name!r}: {error}") from None
        yield test.name, differences


def _run_test(test: RuleTestSpec, site: Site, start_time: float) -> list[str]:
    samples = sorted(_build_samples(test, site, start_time), key=lambda it: it.measured_at)
    expected_types = {alarm.type for alarm in test.alarms}
    alarms: list[Event] = []
    notifications: list[Event] = []
    failures = []

    def is_compared(alarm: AlarmRecord) -> bool:
        """Synthetic series are often constant or short, which sensor health would report."""
        return alarm.flow_id is not None or alarm.type in expected_types

    for result in ReplayEngine(site).run(samples, start_time + parse_duration(test.until)):
        if isinstance(result, AlarmRecord) and is_compared(result):
            alarms.append(
                {
                    "at": result.at - start_time,
                    "state": result.state,
                    "rule": result.flow_id,
                    "type": result.type,
                    "room": result.room_id,
                    "sensor": result.dev_eui,
                    "severity": result.severity,
                }
            )
        elif isinstance(result, Notification) and any(is_compared(it.alarm) for it in result.items):
            notifications.append(
                {
                    "at": result.at - start_time,
                    "receiver": result.receiver,
                    "reason": result.reason,
                    "contains": result.text,
                }
            )
        elif isinstance(result, FailureRecord):
            failures.append(f"     {result.flow_id} failed: {result.message}")

    expected_alarms = [
        alarm.model_dump() | {"sensor": alarm.sensor and _find_sensor(site, alarm.sensor)}
        for alarm in test.alarms
    ]
    differences = failures + compare_events("alarms", expected_alarms, alarms)
    if test.notifications is not None:
        expected = [notification.model_dump() for notification in test.notifications]
        differences += compare_events("notifications", expected, notifications)
    return differences


def _build_samples(test: RuleTestSpec, site: Site, start_time: float) -> Iterator[SensorSample]:
    interval_seconds, known_metrics = parse_duration(test.interval), get_catalog(site).metrics
    for series in test.series:
        dev_eui = _find_sensor(site, series.sensor)
        for metric in series.values.keys() - known_metrics.keys():
            raise InputError(
                f"unknown metric {metric!r}{_format_hint(metric, list(known_metrics))}"
            )
        room_id = site.room_id_by_sensor.get(dev_eui)
        first_time = start_time + parse_duration(series.offset)
        for index, row in enumerate(zip_longest(*series.values.values())):
            pairs = zip(series.values, row, strict=True)
            if values := {metric: value for metric, value in pairs if value is not None}:
                yield SensorSample(
                    0, first_time + index * interval_seconds, dev_eui, room_id, values
                )


def _find_sensor(site: Site, text: str) -> str:
    """Return the sensor whose id or name is `text`. Raise `InputError` unless there is one."""
    dev_eui = normalize_sensor_id(text) or ""
    if dev_eui in site.room_id_by_sensor or dev_eui in site.sensors:
        return dev_eui
    matches = [dev_eui for dev_eui, sensor in site.sensors.items() if sensor.name == text]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} sensors are named {text!r}; use an id")
    if not matches:
        names = [sensor.name for sensor in site.sensors.values() if sensor.name]
        raise InputError(f"the site has no sensor {text!r}{_format_hint(text, names)}")
    return matches[0]


def _format_hint(text: str, candidates: list[str]) -> str:
    return "".join(f"; did you mean {it!r}?" for it in get_close_matches(text, candidates, n=1))
