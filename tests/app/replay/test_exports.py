"""CSV exports in the shapes of other programs."""

import pytest

ROOM_SENSOR = "0000000000000001"
SITE = {"aliases": {"sensor.desk": "temperature"}, "timezone": "Europe/Berlin"}
TIME = "2026-03-02T09:00:00Z"


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            f"Timestamp;Entity Name;temperature;soil_temperature\n{TIME};Lab 1;21.5;9\n",
            [("Lab 1", "temperature", 21.5)],
        ),
        (f"entity_id,key,ts,bool_v,long_v,dbl_v\nd1,door,{TIME},true,,\n", [("d1", "door", 1)]),
        (
            f"_time,_value,_field,_measurement,domain,entity_id\n{TIME},68,value,°F,sensor,desk\n",
            [("desk", "temperature", 20)],
        ),
        (
            f"entity_id,state,last_changed,unit_of_measurement\nsensor.desk,50,{TIME},°F\n"
            f"number.temperature,30,{TIME},°C\nsensor.cpu_temperature,60,{TIME},°C\n",
            [("sensor.desk", "temperature", 10)],
        ),
        (
            f"Time,co2 {{device: a}},co2 {{device: b}},cpu.temperature\n{TIME},500 ppm,600,70\n",
            [("a", "co2", 500), ("b", "co2", 600)],
        ),
        (
            f"time,topic,object_TempC_SHT,object_TempC_DS\n{TIME},v3/x/devices/d/up,4,9\n",
            [("d", "temperature", 4)],
        ),
        (
            f"Date,Temperature_Fahrenheit(°F),Pressure (kPa) 20481234\n{TIME},32,100\n",
            [(ROOM_SENSOR, "temperature", 0), (ROOM_SENSOR, "pressure", 1000)],
        ),
        (
            f"time;temp 1;temp 2;battery\n{TIME};4,5;20,5;3,6\n",
            [(ROOM_SENSOR, "battery_voltage", 3.6)],
        ),
    ],
)
def test_export_gives_readings(replay, table, expected):
    readings = replay(table, "--room", "1", site=SITE).filter_kind("reading")
    assert [(entry["dev_eui"], entry["metric"], entry["value"]) for entry in readings] == expected


@pytest.mark.parametrize("step", [1, -1], ids=["oldest_first", "newest_first"])
def test_row_order_resolves_the_repeated_hour_of_each_series(replay, step):
    rows = [
        f"2025-10-26 {clock},{sensor},{index}\n"
        for index, clock in enumerate(["01:15", "02:00", "02:45", "02:30", "03:15"])
        for sensor in "ab"
    ]
    lines = replay("time,sensor,temperature\n" + "".join(rows[::step]), "--room", "1", site=SITE)
    readings = lines.filter_kind("reading")
    assert [entry["value"] for entry in readings if entry["dev_eui"] == "b"] == [0, 1, 2, 3, 4]
