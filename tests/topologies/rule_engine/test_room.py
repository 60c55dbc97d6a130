"""Room messages, room statuses and the limits on room state."""

from msgspec import json, to_builtins
from msgspec.structs import replace

from tests.domain.flows.build import (
    build_alert,
    build_average,
    build_duration,
    build_flow,
    build_threshold,
    build_true_flow,
)
from tests.topologies.rule_engine.harness import MONDAY, ROOM_ID, RuleEngineHarness

HIGH_CO2 = build_threshold("CO2", "GT", 1000)
DAY = 86_400


def test_room_message_contains_the_snapshot_and_the_readings():
    harness = RuleEngineHarness()
    harness.send_readings(0, "b", door=1)
    harness.send_readings(60, co2=812, battery=90)
    timestamp = MONDAY + 60
    assert to_builtins(harness.outputs.room_messages[-1]) == {
        "roomId": 12,
        "updatedAt": timestamp,
        "metrics": [
            {"metric": "door", "value": 1, "devEui": "b", "updatedAt": MONDAY},
            {"metric": "co2", "value": 812, "devEui": "a", "updatedAt": timestamp},
            {"metric": "battery", "value": 90, "devEui": "a", "updatedAt": timestamp},
        ],
        "device": {"devEui": "a", "roomId": 12, "deviceName": "air-1", "point": "window"},
        "sensorDataList": [
            {"category": "ENVIRONMENT", "measurement": "co2", "value": 812},
            {"category": "DEVICE_HEALTH", "measurement": "battery", "value": 90},
        ],
        "measuredAt": timestamp,
    }


def test_readings_without_room_or_values_are_ignored():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, room_id=None, co2=1200)
    harness.send_readings(1)
    assert (harness.outputs.room_messages, harness.outputs.traces, harness.state) == ([], [], {})


def test_late_readings_are_published_without_replacing_newer_values():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(600, co2=700)
    harness.send_readings(0, received_at=601, co2=1900)
    assert (harness.snapshot, harness.alert_times) == ({"co2": 700}, [])
    assert harness.outputs.room_messages[-1].sensor_data_list[0].value == 1900


def test_snapshot_omits_expired_readings():
    harness = RuleEngineHarness()
    harness.send_readings(0, "idle", co2=700, door=1)
    harness.send_readings(3901, humidity=40)
    assert harness.snapshot == {"door": 1, "humidity": 40}


def test_empty_snapshot_of_an_idle_room_is_published_once():
    harness = RuleEngineHarness()
    harness.send_readings(0, co2=700)
    harness.send_ticks(60, 3900)
    assert len(harness.outputs.room_messages) == 1
    harness.send_ticks(3960, 7200)
    assert [(message.metrics, message.device) for message in harness.outputs.room_messages[1:]] == [
        ([], None)
    ]


def test_threshold_checks_every_sensor_of_a_metric():
    harness = RuleEngineHarness(build_true_flow(build_threshold("BATTERY", "LT", 15)))
    harness.send_readings(0, "low", battery=9)
    harness.send_readings(1, "full", battery=99)
    assert (harness.get_trace_step().outcome, harness.get_trace_step().dev_eui) == ("TRUE", "low")
    assert [latest.value for latest in harness.get_status().readings] == [99, 9]


def test_sensor_removal_permanently_discards_its_readings():
    harness = RuleEngineHarness(build_true_flow(build_average("CO2", "GT", 5000, 3600)))
    harness.send_readings(0, "kept", co2=500)
    harness.send_series("co2", [2000] * 40, dev_eui="removed")
    removal = harness.send_sensor_removal(39 * 60, "removed")
    assert (harness.snapshot, harness.outputs.room_messages[-1].device) == ({"co2": 500}, None)
    assert harness.get_status().flows[0].trace.steps[1].value == 500
    harness.send_readings(2400, "removed", co2=700)
    harness.handle_record(removal)
    harness.restart_stage()
    harness.send_readings(2460, "kept", co2=600)
    assert harness.get_trace_step().value == 600


def test_offsets_of_a_recreated_topic_are_not_duplicates():
    harness = RuleEngineHarness()
    old_records = [harness.send_readings(timestamp, co2=500) for timestamp in range(3)]
    harness.restart_stage()
    harness.handle_record(old_records[1])
    harness.handle_record(replace(old_records[1], partition=1))
    for offset in (0, 1, 0, 1):
        harness.handle_record(replace(harness.build_readings(60, co2=600), offset=offset))
    assert [message.measured_at - MONDAY for message in harness.outputs.room_messages] == [
        0,
        1,
        2,
        1,
        60,
        60,
    ]


def test_ticks_do_not_expire_readings_of_an_old_backlog():
    harness = RuleEngineHarness(build_true_flow(build_duration("CO2", "GT", 1000, 600)))
    for minute in range(11):
        received_at = 20 * DAY + minute * 3600
        harness.send_tick(received_at)
        harness.send_readings(minute * 60, received_at=received_at, co2=1200)
    assert harness.alert_times == [600]


def test_status_reports_outcomes_cooldowns_and_alarms():
    harness = RuleEngineHarness(
        build_true_flow(HIGH_CO2),
        build_true_flow(HIGH_CO2, flow_id="night", schedules=["MONDAY 22:00 06:00"]),
    )
    harness.send_readings(0, co2=1200)
    assert harness.get_status().flows[0].trace.steps[2].outcome == "FIRED"
    harness.send_readings(60, co2=1300)
    day, night = harness.get_status().flows
    assert (day.last_alert_at, day.cooldown_until) == (MONDAY, MONDAY + 600)
    assert [alarm.id for alarm in day.alarms] == [harness.outputs.alarms[0].id]
    assert [step.outcome for step in day.trace.steps] == ["TRUE", "TRUE", "HELD"]
    assert (night.scheduled, night.trace.steps[2].outcome) == (False, "REACHED")
    harness.send_tick(120)
    harness.get_status()
    assert len(harness.outputs.room_statuses) == 2


def test_status_of_a_large_room_is_truncated():
    alert_nodes = {f"z{index}": build_alert(f"{index} " + "가" * 250) for index in range(198)}
    connections = "start>a " + " ".join(f"a>{key}" for key in alert_nodes)
    harness = RuleEngineHarness(
        *(
            build_flow(
                connections, flow_id=str(index), a=build_threshold("DOOR", "EQ", 1), **alert_nodes
            )
            for index in range(3)
        )
    )
    harness.outputs.traces = None
    for sensor in range(400):
        harness.send_readings(sensor, f"{sensor:016x}", co2=1, humidity=1, battery=1)
    harness.send_readings(400, door=1)
    status = harness.get_status()
    harness.write_checkpoint()
    assert status.truncated
    assert max(map(len, [json.encode(status), *harness.changelog.values()])) < 400_000


def test_one_day_window_is_stored_in_a_bounded_number_of_small_chunks():
    harness = RuleEngineHarness(build_true_flow(build_average("CO2", "GT", 5000, DAY)))
    harness.outputs.traces = None
    key_counts = []
    for timestamp in range(0, 3 * DAY // 2, 30):
        for sensor in "abcde":
            harness.send_readings(
                timestamp, sensor, co2=400 + timestamp % 700, humidity=40.5, temperature=21.3
            )
        assert harness.write_checkpoint() < 8000
        harness.outputs.room_messages.clear()
        key_counts.append(len(harness.changelog))
    assert max(map(len, harness.changelog.values())) < 4000
    assert key_counts[-1] <= key_counts[DAY // 30] + 1


def test_sensor_and_history_limits_are_enforced_and_counted():
    limits = {"max_room_uplinks": 320, "max_room_sensors": 2}
    harnesses = [
        RuleEngineHarness(
            build_true_flow(build_average("CO2", "GT", 5000, 3600)), flow_settings=limits
        )
        for _ in range(2)
    ]
    for index in range(1500):
        for harness in harnesses:
            harness.send_readings(index / 100, "abc"[index % 3], co2=index)
        if index % 100 == 0:
            harnesses[1].restart_stage()
    uninterrupted, restarted = harnesses
    assert len(uninterrupted.state) < 16
    assert uninterrupted.outputs.discard_counts["room_full"] == 500
    assert uninterrupted.outputs.discard_counts["history_dropped"] >= 1000 - 320 - 32
    assert uninterrupted.outputs.traces == restarted.outputs.traces


def test_cooldown_count_is_bounded():
    harness = RuleEngineHarness(flow_settings={"max_cooldowns": 2})
    for limit in range(5):
        harness.set_flows(build_true_flow(build_threshold("CO2", "GT", limit)))
        harness.send_readings(limit, co2=500)
    assert len(harness.state["room/12/flow/f"].cooldowns) == 2
    assert harness.outputs.discard_counts["cooldown_dropped"] == 3


def test_idle_sensors_and_empty_rooms_are_deleted():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_series("co2", [1200] + [600] * 99, dev_eui="idle")
    harness.send_readings(8 * DAY, "active", co2=600)
    harness.send_tick(8 * DAY)
    assert [latest.dev_eui for latest in harness.get_status().readings] == ["active"]
    harness.send_tick(16 * DAY)
    harness.write_checkpoint()
    assert sorted(harness.changelog) == ["ticks/0", "uplinks/0"]
    assert harness.outputs.removed_room_ids == [ROOM_ID]


def test_deleted_room_loses_its_keys_on_the_next_tick():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, co2=1200)
    harness.set_flows()
    harness.send_sensor_removal(30, "a")
    harness.send_tick(60)
    harness.write_checkpoint()
    assert [alarm.reason for alarm in harness.outputs.alarms] == [None, "removed"]
    assert sorted(harness.changelog) == ["ticks/0", "uplinks/0"]
    assert harness.outputs.removed_room_ids == [ROOM_ID]


def test_status_says_how_long_each_reading_is_current():
    harness = RuleEngineHarness()
    harness.send_readings(0, co2=500, door=0, interval_seconds=7200)
    assert [it.current_seconds for it in harness.get_status().readings] == [6 * 3600, 2 * DAY]
