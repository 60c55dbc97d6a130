"""Reports, exports and charts through the API and the command, on every history store."""

import asyncio
import csv
import io
import json
import random
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from click.testing import CliRunner

from app.cli.main import main
from bridges.control_store.apply import apply_if_changed
from domain.site.spec import SiteSpec
from tests.app.api.harness import build_alarm, build_flow_body, run_api, run_fake_core

PATH = "/api/site/reports"
BERLIN = ZoneInfo("Europe/Berlin")
FREEZER, DOOR, SILENT = (f"a1b2c3d4e5f6000{number}" for number in (1, 2, 3))
FREEZER_NAME = "=<b>Freezer</b> 냉동고"
DAY = datetime(2026, 6, 1, tzinfo=BERLIN).timestamp()
ONE_DAY = {"since": "2026-06-01", "until": "2026-06-01"}
sqlite_only = pytest.mark.parametrize("harness", ["sqlite"], indirect=True)


@pytest.fixture
async def api(harness):
    limit = {"measurementType": "TEMPERATURE", "operator": "GT", "threshold": -15, "unit": "C"}
    site = {
        "timezone": "Europe/Berlin",
        "rooms": [
            {"id": 12, "name": "Pharmacy", "sensors": [FREEZER, DOOR]},
            {"id": 13, "name": "Store", "tags": ["cold"], "sensors": [SILENT]},
        ],
        "sensors": {FREEZER: {"name": FREEZER_NAME, "tags": ["freezer"]}},
        "flows": [build_flow_body(limit) | {"id": "warm", "rooms": [12]}],
    }
    async with run_api(**harness.options) as api:
        apply_if_changed(api.services.store, SiteSpec.model_validate(site), api.services.settings)
        await api.refresh_site()
        yield api


async def write_temperatures(harness, readings):
    await harness.write_uplinks(
        *((at, 12, FREEZER, {"temperature": value}) for at, value in readings)
    )


async def read_sections(api, **parameters):
    return (await api.get_json(f"{PATH}/report.json", **parameters))["sections"]


async def read_csv(api, name, **parameters):
    response = await api.get(f"{PATH}/{name}", params=parameters)
    assert response.status_code == 200, response.text
    assert response.content.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def classify_each_minute(readings, first_day, day_count):
    """Return the seconds within, outside and without data per local day, by brute force."""
    seconds = defaultdict(Counter)
    values = dict(readings)
    minute = first_day.astimezone(UTC)
    while (day := minute.astimezone(BERLIN).date()) < first_day.date() + timedelta(day_count):
        now = minute.timestamp()
        previous = next((now - age for age in range(0, 1860, 60) if now - age in values), None)
        following = next((now + age for age in range(60, 1860, 60) if now + age in values), None)
        if previous is None or following is None or following - previous > 1800:
            seconds[day]["gap"] += 60
        else:
            seconds[day]["outside" if values[previous] > -15 else "within"] += 60
        minute += timedelta(minutes=1)
    return seconds


@pytest.mark.parametrize(("first_day", "hours"), [("2026-03-27", 23), ("2026-10-23", 25)])
async def test_figures_equal_independent_calculation_across_daylight_saving(
    api, harness, first_day, hours
):
    start = datetime.fromisoformat(first_day).replace(tzinfo=BERLIN)
    generator = random.Random(hours)
    readings, at = [], start.timestamp() - 7020
    while at < start.timestamp() + 6 * 86_400:
        readings.append((at, generator.choice([-20.5, -19.0, -18.25, -15.0, -14.5, -9.0])))
        at += generator.choices([600, 1200, 1800, 1860, 14_400], [90, 4, 2, 2, 2])[0]
    await write_temperatures(harness, readings + readings[::7])

    last_day = str(start.date() + timedelta(4))
    [section] = await read_sections(api, tag="Freezer", since=first_day, until=last_day)

    expected_seconds = classify_each_minute(readings, start, 5)
    assert [counts.total() / 3600 for counts in expected_seconds.values()] == [
        24,
        24,
        hours,
        24,
        24,
    ]
    for figures, (day, seconds) in zip(section["days"], expected_seconds.items(), strict=True):
        values = [
            value for at, value in readings if datetime.fromtimestamp(at, BERLIN).date() == day
        ]
        assert figures == {
            "day": str(day),
            "readingCount": len(values),
            "minimum": min(values),
            "mean": pytest.approx(float(sum(map(Fraction, values)) / len(values))),
            "maximum": max(values),
            "gapSeconds": seconds["gap"],
            "outsideSeconds": seconds["outside"],
            "withinSeconds": seconds["within"],
        }
    total = sum(expected_seconds.values(), Counter())
    assert sum(end - start for start, end in section["gaps"]) == total["gap"] > 0
    assert (
        sum(item["end"] - item["start"] for item in section["excursions"]) == total["outside"] > 0
    )
    assert section["total"]["withinSeconds"] == total["within"]

    rows = await read_csv(api, "readings.csv", roomId=12, since=first_day, until=last_day)
    exported = [
        (
            datetime.fromisoformat(row["time"] + row["utc_offset"][3:]).timestamp(),
            float(row["value"]),
        )
        for row in rows
    ]
    end = (start + timedelta(5)).timestamp()
    assert exported == [reading for reading in readings if start.timestamp() <= reading[0] < end]
    assert {row["utc_offset"] for row in rows} == {"UTC+01:00", "UTC+02:00"}


@sqlite_only
async def test_excursion_shows_acknowledgement_and_users_text_stays_text(api, harness):
    await write_temperatures(
        harness, [(DAY + 600 * step, -9.0 if step in (6, 7, 60) else -20.0) for step in range(145)]
    )
    alarm = {"flow_id": "warm", "dev_eui": FREEZER, "trace": [{"metric": "temperature"}]}
    await api.store_alarms(
        build_alarm(at=DAY + 4200, **alarm),
        build_alarm(at=DAY + 5400, opened_at=DAY + 4200, **alarm),
    )
    note = "@SUM(1) <script>, moved\nthe stock"
    await api.send_json("POST", "/api/site/alarms/a/acknowledge", {"note": note})

    [section] = await read_sections(api, devEui=FREEZER, **ONE_DAY)
    assert [
        (item["start"] - DAY, item["end"] - DAY, item["alarmIds"]) for item in section["excursions"]
    ] == [
        (3600, 4800, ["a"]),
        (36_000, 36_600, []),
    ]
    page = (await api.get(f"{PATH}/report.html", params={"devEui": FREEZER, **ONE_DAY})).text
    assert "Acknowledged by user" in page
    assert page.count("@SUM(1) &lt;script&gt;") == 2
    assert "<script>" not in page and "<b>" not in page
    [row] = await read_csv(api, "alarms.csv", tag="freezer", **ONE_DAY)
    assert (row["opened"], row["sensor"], row["note"]) == (
        "2026-06-01 01:10:00",
        f"'{FREEZER_NAME}",
        f"'{note}",
    )
    assert await read_csv(api, "alarms.csv", roomId=13, **ONE_DAY) == []
    rows = await read_csv(api, "readings.csv", **ONE_DAY)
    assert (rows[0]["sensor"], rows[0]["value"]) == (f"'{FREEZER_NAME}", "-20.0")


async def test_sensors_without_readings_in_the_period_are_one_gap(api, harness):
    await write_temperatures(harness, [(DAY - 30 * 86_400, -20.0)])
    sections = await read_sections(api, **ONE_DAY)
    assert {(section["devEui"], section["metric"]) for section in sections} == {
        (FREEZER, "temperature"),
        (DOOR, None),
        (SILENT, None),
    }
    assert all(section["gaps"] == [[DAY, DAY + 86_400]] for section in sections)
    assert not any(section["total"]["withinSeconds"] for section in sections)
    page = (await api.get(f"{PATH}/report.html", params=ONE_DAY)).text
    assert page.count("Data incomplete") == 3 and "<td>Within limits" not in page


@sqlite_only
async def test_sparse_readings_do_not_define_their_own_interval(api, harness):
    await write_temperatures(harness, [(DAY + hour * 3600, -20.0) for hour in (0, 12, 24)])
    [section] = await read_sections(api, devEui=FREEZER, **ONE_DAY)
    assert (section["total"]["gapSeconds"], section["total"]["withinSeconds"]) == (86_400, 0)
    [section] = await read_sections(
        api, devEui=FREEZER, metric="temperature", min=-19, maxGap=720, **ONE_DAY
    )
    assert (section["gaps"], section["total"]["outsideSeconds"]) == ([], 86_400)


async def test_chart_shows_peak_gap_and_limit_per_sensor(api, harness):
    steps = [step for step in range(144) if not 36 <= step < 72]
    await write_temperatures(
        harness, [(DAY + 600 * step, 4.0 if step == 3 else -20.0) for step in steps]
    )
    await harness.write_uplinks((DAY + 60, 12, DOOR, {"temperature": 19.0}))
    harness.run_maintenance()
    charts = await api.get_json("/api/site/history", roomId=12, points=24, **ONE_DAY)
    freezer, other = charts["series"]
    assert freezer["points"][0] == [DAY, -20, -16, 4]
    assert freezer["gaps"] == [[DAY + 6 * 3600, DAY + 12 * 3600]]
    assert [(limit["operator"], limit["value"]) for limit in freezer["limits"]] == [(">", -15)]
    assert other["gaps"] == [[DAY + 3600, DAY + 86_400]]
    assert charts["rooms"]["12"]["temperature"][0] == [DAY, -11]


async def test_chart_shows_state_as_periods_from_before_its_start(api, harness):
    changes = [(-5000, 1.0), (7200, 0.0), (36_010, 1.0), (36_020, 0.0)]
    await harness.write_uplinks(*((DAY + at, 12, DOOR, {"door": value}) for at, value in changes))
    charts = await api.get_json("/api/site/history", devEui=DOOR, points=24, **ONE_DAY)
    [series] = charts["series"]
    periods = [
        ((start - DAY) / 3600, (end - DAY) / 3600, value) for start, end, value in series["periods"]
    ]
    assert (periods, series["gaps"]) == ([(0, 2, 1), (2, 10, 0), (10, 11, 1), (11, 24, 0)], [])


@sqlite_only
async def test_invalid_requests_name_their_cause(api):
    for parameters, expected_message in (
        ({"tag": "oven"}, "tag 'oven'"),
        ({"roomId": 99}, "no room 99"),
        ({"devEui": "f" * 16}, "no sensor"),
        ({"metric": "temprature"}, "no metric"),
        ({"since": "01/02/2026"}, "must be a date"),
        ({"since": "9999-12-31", "until": "9999-12-31"}, "must be a date"),
        ({"since": "2026-06-02", "until": "2026-06-01"}, "before until"),
        ({"since": "2000-01-01"}, "1100 days"),
        ({"max": 5}, "exactly one metric"),
        ({"max": "nan", "metric": "co2"}, "finite"),
        ({"min": 6, "max": 5, "metric": "co2"}, "must not be above"),
    ):
        response = await api.get(f"{PATH}/report.html", params=parameters)
        assert response.status_code == 400, parameters
        assert expected_message in response.json()["message"]


@sqlite_only
async def test_rooms_that_core_denies_are_not_reachable_by_sensor_or_tag(api, harness):
    await write_temperatures(harness, [(time.time() - 60, -20.0)])
    async with (
        run_fake_core() as core,
        run_api(core={"url": core.url}, **harness.options) as client,
    ):
        core.denied_room_ids.add(12)
        await client.refresh_site()
        for query in ("roomId=12", f"devEui={FREEZER}"):
            for path in (f"{PATH}/readings.csv", "/api/site/history"):
                assert (await client.get(f"{path}?{query}")).status_code == 403
        assert (await client.get(f"{PATH}/alarms.csv?tag=freezer")).status_code == 400
        assert [section["roomId"] for section in await read_sections(client)] == [13]


async def test_command_writes_the_document_that_the_api_returns(
    api, harness, monkeypatch, tmp_path
):
    await write_temperatures(harness, [(DAY + 600 * step, -16.0 + step % 3) for step in range(145)])
    harness.export_settings(monkeypatch)
    output_path = tmp_path / "report.JSON"

    def run_command(*options):
        arguments = ["report", "--since", "2026-06-01", "--until", "2026-06-01", "-o", output_path]
        return asyncio.to_thread(CliRunner().invoke, main, [*map(str, arguments), *options])

    assert (await run_command("--room", "12")).exit_code == 0
    assert "no room 99" in (await run_command("--room", "99")).output
    expected = await read_sections(api, roomId=12, **ONE_DAY)
    assert json.loads(output_path.read_bytes())["sections"] == expected
