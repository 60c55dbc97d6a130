import json
import subprocess
import uuid
from pathlib import Path

import pytest

from app.replay.traffic import MAX_LINE_CHARS
from app.simulation.factory import build_factory_state, build_infra_state
from app.simulation.uplinks import build_uplink
from domain.metrics import METRICS
from domain.times import format_time, parse_time
from tests.app.replay.support import (
    AIR_EUI,
    DAY_SECONDS,
    DOOR_EUI,
    START_TIME,
    build_door_flow,
    build_site,
    build_traffic_line,
    build_uplink_line,
)

CASE_METRICS = METRICS.keys() - {"pm25", "pm10", "leak", "occupancy", "battery_voltage"}
CASES_DIRECTORY = Path(__file__).parents[2] / "cases"


def load_cases(name):
    return [json.loads(text) for text in (CASES_DIRECTORY / name).read_text().splitlines()]


def test_reading_has_line_number_room_timestamp_and_status(replay):
    lines = replay(
        ["\n", build_uplink_line(START_TIME, co2=70_000, infrared=3, battery=90, humidity=40)],
        site=build_site(),
    )
    assert {entry["metric"]: entry["status"] for entry in lines.filter_kind("reading")} == {
        "co2": "OUT_OF_RANGE",
        "infrared": "NO_RULE_DEFINED",
        "humidity": "VALID",
        "battery": None,
        "rssi": None,
        "snr": None,
    }
    assert lines.get_readings("line", "dev_eui", "room_id", "value") == [(2, AIR_EUI, 12, 70_000.0)]
    assert lines.get_readings("at") == [START_TIME]
    assert lines.get_alert_times() == []


def test_uplink_cases_produce_expected_outcomes(replay):
    cases = load_cases("uplinks.jsonl")
    lines = replay([json.dumps(case) + "\n" for case in cases])
    for line_number, case in enumerate(cases, 1):
        actual, expected = (
            [entry for entry in lines if entry.get("line") == line_number],
            case["expect"],
        )
        if "readings" not in expected:
            assert [entry["kind"] for entry in actual] == list(expected), case["name"]
            continue
        # History samples have earlier times than the uplink itself.
        uplink_time = parse_time(expected["time"] or actual[0]["measured_at"])
        values = {
            entry["metric"]: entry["value"]
            for entry in actual
            if entry["metric"] in CASE_METRICS and parse_time(entry["measured_at"]) == uplink_time
        }
        assert values == expected["readings"], case["name"]


def test_safety_score_cases_produce_expected_scores(replay):
    for case in load_cases("safety_score.jsonl"):
        bodies = [case[kind] for kind in ("infra_state", "factory_state") if case[kind]]
        lines = replay(
            [
                json.dumps({"topic": topic, "payload": body, "tst": case["now"]}) + "\n"
                for body in bodies
                for topic in [f"aegis/{body['factory_id']}/{body['source_type']}"]
            ]
        )
        risk = lines.filter_kind("factory")[-1]["latest"]["risk"]
        expected = case["expected"]
        assert (risk["score"], risk["level"]) == (expected["score"], expected["level"]), case[
            "name"
        ]


@pytest.mark.parametrize(
    ("invalid_line", "reason"),
    [
        ("not json", "invalid_line"),
        ("{", "invalid_line"),
        ("[1]", "invalid_line"),
        ('{"topic": 5, "payload": {}}', "invalid_line"),
        ('{"topic": "a"}', "invalid_line"),
        ('{"topic": "a", "payload": {}, "tst": "noon"}', "invalid_time"),
        ('{"topic": "a", "payload": {}, "tst": "9999-01-01T00:00:00Z"}', "invalid_time"),
        ('{"topic": "a", "payload": {}, "tst": "\\ud800"}', "invalid_time"),
        ('{"topic": "a", "payload": {}, "tst": [1]}', "invalid_time"),
        pytest.param('{"payload": ' + "[" * 100_000, "invalid_line", id="deep"),
        pytest.param('{"' + "x" * 2 * MAX_LINE_CHARS, "line_too_long", id="long"),
        ('{"topic": "application/1/device/2/event/up", "payload": "{"}', "invalid_json"),
        ('{"topic": "application/1/device/2/event/up", "payload": "\\ud800"}', "invalid_json"),
    ],
)
def test_invalid_line_is_rejected_and_replay_continues(replay, invalid_line, reason):
    lines = replay(
        [
            invalid_line + "\n",
            build_uplink_line(START_TIME, co2=500),
            invalid_line + "\n",
            build_uplink_line(START_TIME + 60, co2=600),
        ]
    )
    assert lines.get_rejections() == [(1, reason), (3, reason)]
    assert lines.get_readings("line", "value") == [(2, 500), (4, 600)]


def test_nan_field_does_not_affect_other_fields(replay):
    lines = replay(build_uplink_line(START_TIME, co2=500, humidity=41).replace("41", "NaN"))
    assert lines.get_readings("value") == [500]
    assert lines.get_readings("value", metric="humidity") == []


def test_duplicates_other_topics_and_retained_uplinks_without_time_are_ignored(replay):
    binary = b'{"topic": "eu868/gateway/01/event/up", "payload": "\xff\x00\x01"}\n'
    retained = build_traffic_line(build_uplink(DOOR_EUI, None, {"door": 1}), START_TIME, retain=1)
    lines = replay((build_uplink_line(START_TIME, co2=500) * 2 + retained).encode() + binary)
    assert [entry["line"] for entry in lines.filter_kind("ignored")] == [2, 3, 4]
    assert lines.get_readings("line") == [1]


@pytest.mark.parametrize(
    "tst", ["2026-03-16T18:00:10.000000+0900", "2026-03-16T18:00:10.000000Z+0900", int(START_TIME)]
)
def test_tst_formats_of_mosquitto_releases_are_parsed(replay, tst):
    topic, payload = build_uplink(AIR_EUI, None, {"co2": 500})
    text = json.dumps({"tst": tst, "topic": topic, "payload": payload.decode()})
    assert replay(text).get_readings("at") == [START_TIME]


@pytest.mark.parametrize("output_format", ["%j", "%J"])
def test_mosquitto_sub_output_is_replayed(replay, mosquitto, output_format):
    topic, payload = build_uplink(uuid.uuid4().hex[:16], START_TIME, {"co2": 812}, name='본관 "A"')
    common_arguments = ["-h", mosquitto.host, "-p", str(mosquitto.port), "-t", topic]
    publish_command = [mosquitto.mosquitto_pub, *common_arguments, "-r", "-q", "1"]
    subprocess.run([*publish_command, "-s"], input=payload, check=True)
    subscribe_command = [
        mosquitto.mosquitto_sub,
        *common_arguments,
        "-C",
        "1",
        "-W",
        "30",
        "-F",
        output_format,
    ]
    recording = subprocess.run(subscribe_command, capture_output=True, check=True).stdout
    subprocess.run([*publish_command, "-n"], check=True)
    unretained_recording = recording.replace(b'"retain":1', b'"retain":0').replace(
        b'"retain":true', b'"retain":0'
    )
    assert replay(unretained_recording).get_readings("value") == [812]


def test_far_future_reported_time_does_not_advance_clock(replay):
    lines = replay(
        [
            build_uplink_line(START_TIME, co2=1),
            build_uplink_line(START_TIME + 31 * DAY_SECONDS, co2=2),
            build_uplink_line(START_TIME + 60, co2=3),
        ]
    )
    assert lines.get_readings("at") == pytest.approx(
        [START_TIME, START_TIME + 0.001, START_TIME + 60], rel=0, abs=1e-6
    )


def test_far_past_reported_time_is_kept_only_without_tst(replay):
    old_timestamp = START_TIME - 40 * DAY_SECONDS
    lines = replay(
        [
            build_uplink_line(START_TIME, co2=1),
            build_uplink_line(old_timestamp, co2=2),
            build_uplink_line(old_timestamp, START_TIME + 5, co2=3),
        ]
    )
    assert lines.get_readings("at") == [START_TIME, old_timestamp, START_TIME + 5]


def test_first_line_without_timestamp_uses_next_timestamp(replay):
    lines = replay(
        [
            build_uplink_line(None, co2=1),
            build_uplink_line(START_TIME, co2=2),
            build_uplink_line(START_TIME + 60, co2=3),
        ]
    )
    assert lines.get_readings("at") == [START_TIME, START_TIME, START_TIME + 60]


def test_late_line_is_evaluated_by_rule_engine(replay):
    lines = replay(
        [
            build_uplink_line(START_TIME + 60, dev_eui=DOOR_EUI, door=0),
            build_uplink_line(START_TIME, co2=1500),
        ],
        site=build_site(),
    )
    assert lines.get_alert_times() == [START_TIME + 60]


def test_timers_fire_on_each_minute_up_to_and_including_until(replay):
    door_open_line, site = (
        build_uplink_line(START_TIME, dev_eui=DOOR_EUI, door=1),
        build_site(flows=[build_door_flow()]),
    )
    expected_alert_at = START_TIME + 650
    assert (
        replay(
            door_open_line, "--until", format_time(expected_alert_at - 1), site=site
        ).get_alert_times()
        == []
    )
    assert replay(
        door_open_line, "--until", format_time(expected_alert_at), site=site
    ).get_alert_times() == [expected_alert_at]


def test_silence_alarm_opens_and_clears_across_multi_year_gap(replay):
    times = [START_TIME + 600 * step for step in range(6)] + [START_TIME + 3000 * DAY_SECONDS]
    alarms = replay(
        [build_uplink_line(timestamp, timestamp, co2=500) for timestamp in times], site=build_site()
    ).filter_kind("alarm")
    alarms = [alarm for alarm in alarms if alarm["dev_eui"] == AIR_EUI]
    assert [
        (alarm["type"], alarm["state"], alarm["room_id"], alarm["dev_eui"]) for alarm in alarms
    ] == [
        ("SENSOR_SILENT", "open", 12, AIR_EUI),
        ("SENSOR_SILENT", "cleared", 12, AIR_EUI),
    ]
    assert 1800 <= parse_time(alarms[0]["at"]) - times[-2] <= 1920
    assert parse_time(alarms[1]["at"]) == times[-1]


def test_weekly_sensor_opens_silence_alarm_in_long_gap(replay):
    site = build_site(sensors={AIR_EUI: {"intervalSec": 7 * DAY_SECONDS}})
    lines = replay(build_uplink_line(START_TIME, co2=500), "--until", "2030-01-01", site=site)
    assert [
        round((parse_time(alarm["at"]) - START_TIME) / DAY_SECONDS)
        for alarm in lines.filter_kind("alarm")
        if alarm["dev_eui"] == AIR_EUI
    ] == [21]


def test_factory_is_output_per_message_and_tick_and_score_drops_to_zero(replay):
    recording = [
        build_traffic_line(build_infra_state("a", START_TIME)),
        build_traffic_line(build_factory_state("a", START_TIME + 1)),
    ]
    lines = replay(recording, "--until", format_time(START_TIME + 590))
    scores = [entry["latest"]["risk"]["score"] for entry in lines.filter_kind("factory")]
    assert (len(scores), scores[1], scores[-1]) == (12, 100, 0)
    assert lines.filter_kind("alert")[-1]["event"]["alertType"] == "FACTORY_RISK"


def test_configured_factory_without_messages_is_scored(replay):
    lines = replay(
        build_uplink_line(START_TIME, co2=1),
        "--until",
        format_time(START_TIME + 600),
        site={"factories": ["b"]},
    )
    assert lines.filter_kind("factory")[-1]["latest"]["risk"]["score"] == 0


def test_long_gap_skips_ticks(replay):
    lines = replay(
        build_traffic_line(build_infra_state("a", START_TIME)), "--until", "2126-03-16T09:00:00Z"
    )
    factory = lines.filter_kind("factory")
    assert len(factory) < 5 * 1440
    assert factory[-1]["latest"]["updated_at"].startswith("2126-03-16T08:59")


def test_late_line_without_tst_opens_no_silence_alarm(replay):
    minutes = [*range(30), 0.5, *range(30, 40)]
    recording = [build_uplink_line(START_TIME + 60 * minute, co2=500) for minute in minutes]
    assert replay(recording, site=build_site()).filter_kind("alarm") == []


def test_truncated_line_error_reports_last_column(replay):
    assert "column 14" in replay('{"topic": "a"\n').filter_kind("rejected")[0]["detail"]


def test_silent_configured_sensor_is_reported_for_traffic_only(replay):
    site, until = (
        build_site(sensors={DOOR_EUI: {"intervalSec": 60}}),
        format_time(START_TIME + 600),
    )
    output = replay.run(build_uplink_line(START_TIME, co2=500), "--until", until, site=site).stdout
    assert f"1 listed sensor not heard: {DOOR_EUI}" in output and "has never been heard" in output
    table = f"time,co2\n{format_time(START_TIME)},500\n"
    assert DOOR_EUI not in replay.run(table, "--until", until, site=site).stdout


def test_very_late_line_without_tst_preserves_cooldown(replay):
    site = build_site()
    site["flows"][0]["nodes"][2]["nodeConfig"]["dedupWindowSec"] = DAY_SECONDS
    times = [START_TIME + 60 * minute for minute in range(70)]
    times.insert(61, START_TIME - 20 * DAY_SECONDS)  # just before the room's hourly state expiry
    assert replay(
        [build_uplink_line(timestamp, co2=1500) for timestamp in times], site=site
    ).get_alert_times() == [START_TIME]
