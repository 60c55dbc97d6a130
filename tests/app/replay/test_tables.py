import math
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.replay.cells import MAX_TIMESTAMP, TimestampParser, parse_number_cell
from domain.times import parse_time
from tests.app.replay.support import (
    AIR_EUI,
    DOOR_EUI,
    START_TIME,
    build_door_flow,
    build_flow,
    build_site,
)

EQUIVALENT_TABLES = {
    "clean": "time,co2\n2026-03-16T09:00:10Z,812.5\n2026-03-16T09:10:10Z,1240\n",
    "newest first": "time,co2\n2026-03-16 09:10:10,1240\n2026-03-16 09:00:10,812.5",
    "Windows": "\ufeffTime,CO2\r\n2026-03-16 09:00:10,812.5\r\n,\r\n2026/3/16 9:10:10,1240\r\n",
    "title": "CO2, weekly\n\nTimestamp,CO₂ (ppm)\n1773651610,812.5\n1773652210000,1240\n",
    "German": "sep=;\nZeit;co2_ppm\n16.03.2026 09:00:10;812,5\n16.03.2026 09:10:10;1.240\n",
    "American": 'Date,Time,CO2\n3/16/26,9:00:10 AM,812.5\n3/16/26,9:10:10 AM,"1,240"\n',
    "Korean": "시간\tco2\n2026. 3. 16. 오전 9:00:10\t812.5\n2026. 3. 16 오전 9:10:10\t1240\n",
    "month names": 'date,co2\n16-Mar-2026 09:00:10,812.5\n"March 16, 2026 18:10:10 GMT+9",1240\n',
    "day numbers": "date,co2\n46097.3751157407,812.5\n46097.3820601852,1240\n",
    "zone in the header": "Time (UTC+9),co2\n2026-03-16 18:00:10,812.5\n2026-03-16 18:10:10,1240\n",
    "row names": '"date","CO2"\n"1","2026-03-16 09:00:10",812.5\n"2","2026-03-16 09:10:10",1240\n',
    "Grafana": '"Time","sensor_telemetry.co2"\n1773651610000,812.5 ppm\n1773652210000,1240 ppm\n',
    "InfluxDB 1": (
        "name,time,dev_eui,metric,room_id,value\n"
        f"sensor_telemetry,1773651610000000000,{AIR_EUI},co2,12,812.5\n"
        f"sensor_telemetry,1773652210000000000,{AIR_EUI},co2,12,1240\n"
    ),
    "InfluxDB 2": (
        "#group,false,false,true,false,false,true,true,true\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
        "#default,_result,,,,,,,\n"
        ",result,table,_start,_time,_value,_field,_measurement,metric\n"
        ",,0,2026-01-01T00:00:00Z,2026-03-16T09:10:10Z,1240,value,sensor_telemetry,co2\n"
        "\n#group,false,false,false,false,true,true\n"
        ",result,table,_time,_value,_field,_measurement\n"
        ",,1,2026-03-16T09:00:10Z,812.5,value,device_frmpayload_data_co2\n"
    ),
}


@pytest.mark.parametrize("table", EQUIVALENT_TABLES.values(), ids=EQUIVALENT_TABLES)
def test_equivalent_csv_formats_produce_same_readings(replay, table):
    lines = replay(table, site=build_site())
    assert lines.get_readings("value", "room_id") == [(812.5, 12), (1240, 12)]
    assert lines.get_readings("at") == [START_TIME, START_TIME + 600]
    assert (lines.get_alert_times(), lines.get_rejections()) == ([START_TIME + 600], [])


def test_non_utf8_file_requires_encoding_option(replay):
    table = EQUIVALENT_TABLES["clean"].encode("utf-16")
    assert "--encoding" in replay.run(table).stderr
    assert replay(table, "--encoding", "utf-16").get_readings("value") == [812.5, 1240]


def test_ambiguous_date_order_requires_option_or_unambiguous_row(replay):
    table = "time,co2\n01/02/2026 09:00,500\n"
    result = replay.run(table)
    assert result.exit_code == 1
    assert "line 2: '01/02/2026 09:00'" in result.stderr and "--dates" in result.stderr
    january, february = parse_time("2026-01-02T09:00Z"), parse_time("2026-02-01T09:00Z")
    assert replay(table, "--dates", "mdy").get_readings("at") == [january]
    assert replay(table + "13/02/2026 09:00,500\n").get_readings("at")[0] == february


def test_ambiguous_comma_requires_decimal_option(replay):
    table = "time;co2\n2026-03-16 09:00;1,240\n"
    assert "--decimal" in replay.run(table).stderr
    assert replay(table, "--decimal", "comma").get_readings("value") == [1.24]


def test_point_before_three_digits_is_ambiguous_only_with_semicolon_delimiter(replay):
    table = "time;co2\n2026-03-16 09:00;1.240\n"
    assert "--decimal" in replay.run(table).stderr
    assert replay(table + "2026-03-16 09:10;812.5\n").get_readings("value") == [1.24, 812.5]
    assert replay(table.replace(";", ",")).get_readings("value") == [1.24]


def test_naive_timestamps_use_site_timezone_across_dst_end(replay):
    local_times = ["01:40", "02:10", "02:40", "02:10", "02:40", "03:10"]
    table = "time,co2\n" + "".join(f"2026-10-25 {local_time},500\n" for local_time in local_times)
    start = parse_time("2026-10-24T23:40Z")
    times = replay(table, site={"timezone": "Europe/Berlin"}).get_readings("at")
    assert times == [start + 1800 * step for step in range(6)]


def test_invalid_cells_and_rows_are_rejected_individually(replay):
    lines = replay(
        "time,co2,humidity\n"
        "2026-03-16 09:00,#DIV/0!,40\n"
        "2026-03-16 09:01,n/a,41\n"
        "09:02,500,42\n"
        "2026-03-16 09:03,500,43,5\n"
        "2026-03-16 09:04 CST,500,44\n"
        "2026-03-16 09:05,500\n"
        '2026-03-16 09:06,"500,46\n'
    )
    assert lines.get_rejections() == [
        (2, "invalid_value"),
        (4, "invalid_time"),
        (5, "invalid_row"),
        (6, "invalid_time"),
        (8, "invalid_row"),
    ]
    assert lines.get_readings("value", metric="humidity") == [40, 41]
    assert lines.get_readings("line") == [7]


def test_unknown_unit_or_metric_column_is_reported_and_skipped_unless_aliased(replay):
    table = "time,co2,Temperature (%),Battery (mA),Noise\n2026-03-16 09:00,500,70,3.6,48\n"
    assert [entry["metric"] for entry in replay(table).filter_kind("reading")] == ["co2"]
    assert "Not read: Temperature (%), Battery (mA), Noise" in replay.run(table).stderr
    lines = replay(table, site={"aliases": {"Noise": "noise"}})
    assert lines.get_readings("value", metric="noise") == [48]


def test_duplicate_metric_columns_are_rejected(replay):
    result = replay.run("time,Temp (C),Temperature (C)\n2026-03-16 09:00,20,21\n")
    assert "'Temp (C)' and 'Temperature (C)' both hold temperature" in result.stderr


def test_simultaneous_readings_are_grouped_and_deduplicated(replay):
    rows = [("co2", 500), ("humidity", 40), ("co2", 500), ("wind", 3)]
    table = "time,metric,value\n" + "".join(
        f"2026-03-16 09:00,{metric},{value}\n" for metric, value in rows
    )
    lines = replay(table, "--explain", site=build_site())
    assert (len(lines.filter_kind("reading")), len(lines.filter_kind("trace"))) == (2, 1)
    ignored = sorted((entry["line"], entry["reason"]) for entry in lines.filter_kind("ignored"))
    assert ignored == [(4, "repeat"), (5, "unknown_metric")]


def test_door_state_words_and_long_gaps_are_accepted(replay):
    table = "time,door\n2026-03-16 09:00,Closed\n2026-09-16 09:00,OPEN\n2026-09-16 09:11,false\n"
    lines = replay(table, site=build_site(flows=[build_door_flow()]))
    assert lines.get_alert_times() == [parse_time("2026-09-16T09:10Z")]


def test_site_with_several_rooms_requires_room_or_sensor_option(replay):
    rooms = [{"id": 12, "sensors": [AIR_EUI]}, {"id": 13, "sensors": [DOOR_EUI]}]
    site, table = (
        build_site(rooms=rooms, flows=[build_flow(rooms=[12, 13])]),
        EQUIVALENT_TABLES["clean"],
    )
    assert "--room" in replay.run(table, site=site).stderr
    for option in (("--room", 13), ("--sensor", DOOR_EUI.upper())):
        assert set(replay(table, *option, site=site).get_readings("room_id", "dev_eui")) == {
            (13, DOOR_EUI)
        }


def test_room_is_resolved_by_id_name_or_sensor_and_filtered_by_option(replay):
    rows = [("x", "12"), ("y", "lab"), (AIR_EUI, ""), ("z", "13"), ("w", "")]
    table = "time,sensor,room,co2\n" + "".join(
        f"2026-03-16 09:00,{sensor},{room},500\n" for sensor, room in rows
    )
    assert replay(table, site=build_site()).get_readings("room_id") == [12, 12, 12, 13, None]
    assert replay(table, "--room", 13, site=build_site()).get_readings("dev_eui") == ["z"]


def test_flow_without_rooms_runs_on_csv_input(replay):
    lines = replay(EQUIVALENT_TABLES["clean"], site={"flows": [build_flow(rooms=[])]})
    assert lines.get_alert_times() == [START_TIME + 600]


def test_office_recording_is_read_without_rejections(replay, office_recording):
    lines = replay(None, source=office_recording, site=build_site())
    rows = [text.replace('"', "").split(",") for text in office_recording.read_text().splitlines()]
    for column, metric in enumerate(("temperature", "humidity", "illumination", "co2"), 2):
        assert lines.get_readings("value", metric=metric) == [
            float(row[column]) for row in rows[1:]
        ]
    expected = []
    for row in rows[1:]:
        timestamp = parse_time(row[1] + "Z")
        if float(row[5]) > 1000 and (not expected or timestamp - expected[-1] >= 3600):
            expected.append(timestamp)
    assert lines.get_alert_times() == expected
    assert lines.get_rejections() == []


_CELL_FRAGMENTS = [
    "2026-03-16",
    "16/3/26",
    "Mar",
    "2026",
    "09:00",
    "+9900",
    "Z",
    "KST",
    "PM",
    "오후",
    "1e999",
]
_CELL_FRAGMENTS += ["0001-01-01", "9" * 12, "nan", "inf", "h", "٣", *" -+.,:/T01"]


@settings(derandomize=True, deadline=None, max_examples=1500, database=None)
@given(st.lists(st.sampled_from(_CELL_FRAGMENTS), max_size=7).map("".join))
def test_any_cell_parses_to_finite_value_or_none(text):
    for timestamp in TimestampParser(ZoneInfo("Asia/Seoul")).parse_cell(text):
        assert timestamp is None or -86_400 < timestamp < MAX_TIMESTAMP + 86_400
    assert all(number is None or math.isfinite(number) for number in parse_number_cell(text))


def test_dev_eui_with_separators_resolves_to_its_room(replay):
    site = build_site(
        rooms=[{"id": 12, "sensors": [AIR_EUI]}, {"id": 13}], flows=[build_flow(rooms=[12, 13])]
    )
    separated_eui = "A1:B2:C3:D4:E5:F6:00:01"
    column_output = replay(f"time,device,co2\n2026-03-16 09:00,{separated_eui},500\n", site=site)
    option_output = replay("time,co2\n2026-03-16 09:00,500\n", "--sensor", separated_eui, site=site)
    for lines in (column_output, option_output):
        assert lines.get_readings("dev_eui", "room_id") == [(AIR_EUI, 12)]


def test_home_assistant_state_column_is_not_door_metric(replay):
    table = "entity_id,state,last_changed\n" + "".join(
        f"{entity},2026-03-16T09:00:00.000Z\n"
        for entity in ("sensor.lab_co2,812", "sensor.guests,1")
    )
    lines = replay(table, site={"aliases": {"sensor.lab_co2": "co2"}})
    assert [(entry["metric"], entry["value"]) for entry in lines.filter_kind("reading")] == [
        ("co2", 812)
    ]
