"""The routes of history, backtests and the console's files."""

import json
import re
import socket
import time

import psutil
import pytest

from app.api.routes import backtest
from app.simulation.uplinks import build_uplink
from bridges.sinks.line_protocol import format_reading_lines
from domain.times import format_time
from tests.app.api.harness import (
    DEV_EUI,
    build_flow_body,
    build_readings,
    build_schedule_body,
    run_api,
)
from tests.app.worker.process import ROOT
from tests.servers import find_free_port

BACKTEST_PATH = "/api/site/rooms/12/backtest"
START_TIME = (time.time() - 5 * 3600) // 3600 * 3600
CO2_VALUES = [500, 1200, 1300, 600, 600, 600, 1400, 500]
"""One per ten minutes from `START_TIME`. The flow has threshold 1150 and a 25-minute cooldown."""
ALERT_TIMES = [START_TIME + 600, START_TIME + 3600]
SERIES = [(START_TIME + 600 * step, co2) for step, co2 in enumerate(CO2_VALUES)]
CSV_TABLE = "time,co2,colour\n" + "".join(
    f"{format_time(timestamp)},{co2},red\n" for timestamp, co2 in SERIES
)


@pytest.fixture
async def api(tmp_path):
    async with run_api(data=tmp_path, api={"max_upload_bytes": 20_000}) as api:
        yield api


@pytest.fixture
async def influxdb_api(tmp_path, influxdb):
    """An API whose InfluxDB contains `SERIES` for room 12 and a higher CO2 value for room 13."""
    bucket = influxdb.create_bucket()
    records = [
        build_readings(at=timestamp, room_id=12, co2=float(co2)) for timestamp, co2 in SERIES
    ]
    records.append(build_readings("a1b2c3d4e5f60002", at=START_TIME, room_id=13, co2=3000.0))
    influxdb.write(bucket, "\n".join(map(format_reading_lines, records)), "ms")
    settings = {"url": influxdb.url, "token": influxdb.token, "bucket": bucket}
    async with run_api(data=tmp_path, influxdb=settings) as api:
        yield api


def upload_file(api, content, flow=None, **options):
    form = {"flow": json.dumps(flow or build_flow_body()), **options}
    return api.post(f"{BACKTEST_PATH}/upload", data=form, files={"file": ("any", content)})


def get_alert_times(response):
    assert response.status_code == 200, response.text
    return [alert["at"] for alert in response.json()["alerts"]]


async def test_backtest_on_influxdb_returns_alerts_and_saves_nothing(influxdb_api):
    response = await influxdb_api.post(BACKTEST_PATH, json=build_flow_body(isActive=False))
    assert get_alert_times(response) == ALERT_TIMES
    result = response.json()
    assert result["uplinks"] == len(CO2_VALUES)
    assert result["series"] == [
        {"metric": "co2", "devEui": DEV_EUI, "points": [*map(list, SERIES)]}
    ]
    assert [step["outcome"] for step in result["alerts"][0]["steps"]] == ["TRUE", "TRUE", "FIRED"]
    assert result["alarms"][0]["openedAt"] == ALERT_TIMES[0]
    assert (
        get_alert_times(
            await influxdb_api.post(BACKTEST_PATH, params={"hours": 1}, json=build_flow_body())
        )
        == []
    )
    assert (await influxdb_api.get("/api/site/flows")).json() == []
    assert (await influxdb_api.get("/api/site/alarms")).json() == []


async def test_charts_contain_means_of_requested_rooms(influxdb_api):
    response = await influxdb_api.get("/api/site/history?roomId=12&roomId=14&hours=10&points=10")
    assert response.json()["source"] == "influxdb"
    [(room, metrics)] = response.json()["rooms"].items()
    assert (room, metrics["co2"]) == ("12", [[START_TIME, 800], [START_TIME + 3600, 950]])
    assert (await influxdb_api.get("/api/site/history?roomId=12&metric=door")).json()["rooms"] == {}


async def test_influxdb_outage_returns_503(tmp_path):
    influxdb = {"url": f"http://127.0.0.1:{find_free_port()}", "token": "hush"}
    async with run_api(data=tmp_path, influxdb=influxdb) as api:
        charts = await api.get("/api/site/history?roomId=12")
        for response in (charts, await api.post(BACKTEST_PATH, json=build_flow_body())):
            assert response.status_code == 503
            assert "cannot read from InfluxDB" in response.text
            assert "hush" not in response.text


async def test_backtest_of_file_works_after_history_backtest_failed(tmp_path):
    store_path = tmp_path / "history.db"
    store_path.mkdir()  # SQLite cannot open a directory.
    async with run_api(data=tmp_path) as api:
        response = await api.post(BACKTEST_PATH, json=build_flow_body())
        assert response.status_code == 503, response.text
        assert "history" in response.json()["message"]
        assert get_alert_times(await upload_file(api, CSV_TABLE)) == ALERT_TIMES
        store_path.rmdir()
        assert get_alert_times(await api.post(BACKTEST_PATH, json=build_flow_body())) == []


async def test_csv_and_jsonl_uploads_give_same_alerts(api):
    response = await upload_file(api, CSV_TABLE)
    assert get_alert_times(response) == ALERT_TIMES
    assert response.json()["unusedColumns"] == ["colour"]
    assert (
        get_alert_times(await upload_file(api, CSV_TABLE.encode("utf-16"), encoding="utf-16"))
        == ALERT_TIMES
    )

    records = [build_uplink(DEV_EUI, timestamp, {"co2": co2}) for timestamp, co2 in SERIES]
    lines = [json.dumps({"topic": topic, "payload": body.decode()}) for topic, body in records]
    response = await upload_file(api, "\n".join([*lines, "{broken"]))
    assert get_alert_times(response) == ALERT_TIMES
    assert [entry["line"] for entry in response.json()["rejected"]] == [len(CO2_VALUES) + 1]


async def test_backtest_applies_schedules_and_reports_missing_metrics(api):
    table = "time,co2\n2026-03-02 08:00,2000\n2026-03-02 10:00,2000\n"
    monday = {"dayOfWeek": "MONDAY", "startTime": "09:00", "endTime": "18:00"}
    [timestamp] = get_alert_times(
        await upload_file(api, table, build_flow_body(schedules=[monday]))
    )
    assert format_time(timestamp, "seconds") == "2026-03-02T10:00:00Z"
    response = await upload_file(api, table, build_flow_body({"measurementType": "HUMIDITY"}))
    assert get_alert_times(response) == []
    assert list(response.json()["noData"]) == ["-2"]


@pytest.mark.parametrize(
    ("date", "start_time", "end_time", "expected_times"),
    [
        ("2026-03-29", "01:00", "04:00", ["00:15", "00:45", "01:15", "01:45"]),
        ("2026-03-29", "02:00", "03:00", []),
        ("2026-10-25", "02:00", "03:00", ["00:15", "00:45", "01:15", "01:45"]),
        ("2026-10-25", "03:00", "04:00", ["02:15", "02:45"]),
    ],
)
async def test_schedule_follows_local_time_across_daylight_saving_change(
    api, date, start_time, end_time, expected_times
):
    """Berlin skips 02:00 to 03:00 in March and repeats it in October. Expected times are UTC."""
    await api.send_json("PATCH", "/api/site/settings", {"timezone": "Europe/Berlin"})
    await api.refresh_site()
    rows = (f"{date}T0{hour}:{minute}:00Z,2000\n" for hour in range(5) for minute in (15, 45))
    flow = build_flow_body(schedules=[build_schedule_body("SUNDAY", start_time, end_time)])
    alert_times = get_alert_times(await upload_file(api, "time,co2\n" + "".join(rows), flow))
    assert [format_time(timestamp)[11:16] for timestamp in alert_times] == expected_times


async def test_downsampled_series_keeps_its_peak(tmp_path):
    rows = (
        f"{format_time(START_TIME + index)},{2000 if index == 1234 else 500 + index % 7}\n"
        for index in range(5000)
    )
    async with run_api(data=tmp_path) as api:
        [series] = (await upload_file(api, "time,co2\n" + "".join(rows))).json()["series"]
    assert len(series["points"]) < 1010
    assert [START_TIME + 1234, 2000] in series["points"]


async def test_invalid_requests_are_rejected_with_their_cause(api):
    async def stream_endless_body():
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="x"\r\n\r\n'
        while True:
            yield b"x" * 1000

    multipart = {"Content-Type": "multipart/form-data; boundary=b"}
    normal_user_headers = {"X-User-Role": "NORMAL"}
    for request, expected_status, expected_message in (
        (upload_file(api, "x" * 20_000), 413, "limit of 20000 bytes"),
        (
            api.post(f"{BACKTEST_PATH}/upload", content=stream_endless_body(), headers=multipart),
            413,
            "limit",
        ),
        (upload_file(api, "no table"), 400, "A table needs a header"),
        (
            upload_file(api, CSV_TABLE, build_flow_body({"threshold": None})),
            400,
            "threshold is required",
        ),
        (upload_file(api, CSV_TABLE, {"nodes": []}), 400, "flowName"),
        (upload_file(api, CSV_TABLE, encoding="rot13"), 400, "encoding"),
        (api.post(BACKTEST_PATH, params={"hours": 10_000}, json=build_flow_body()), 400, "hours"),
        (
            api.post(BACKTEST_PATH, json=build_flow_body(), headers=normal_user_headers),
            403,
            "ADMIN",
        ),
        (api.get("/api/site/history"), 400, "roomId or devEui"),
        (api.get("/api/site/history", params={"roomId": [*range(1, 102)]}), 400, "roomId"),
    ):
        response = await request
        assert response.status_code == expected_status, response.text
        assert expected_message in response.json()["message"]


async def test_backtest_is_killed_on_timeout_and_releases_lock(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        influxdb = {"url": f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}", "token": "t"}
        async with run_api(data=tmp_path, influxdb=influxdb) as api:
            initial_children = set(psutil.Process().children())
            with monkeypatch.context() as patch:
                patch.setattr(backtest, "TIMEOUT_SECONDS", 0.5)
                response = await api.post(BACKTEST_PATH, json=build_flow_body())
            assert response.status_code == 413
            assert "try less data" in response.text
            assert set(psutil.Process().children()) <= initial_children
            assert get_alert_times(await upload_file(api, CSV_TABLE)) == ALERT_TIMES


async def test_content_security_policy_allows_only_own_files(api):
    policy = (await api.get("/")).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert not re.search(r"unsafe|\*|https?:|data:", policy)
    for path in ("/console/missing.js", "/console/%2e%2e/settings.py", "/console/vendor"):
        assert (await api.get(path)).status_code == 404


def test_vendored_libraries_include_licence():
    libraries = list((ROOT / "app" / "console" / "vendor").iterdir())
    assert libraries
    assert [entry.name for entry in libraries if not (entry / "LICENSE").is_file()] == []
