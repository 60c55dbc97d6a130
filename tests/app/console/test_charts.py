"""Charts, reports and exports of readings in InfluxDB."""

import re
import time

import pytest
from playwright.sync_api import expect

from bridges.sinks.line_protocol import format_reading_lines
from tests.app.api.harness import DEV_EUI, build_alarm, build_readings
from tests.app.console.api_server import run_api_server
from tests.app.console.locators import find_button, find_field, find_link, find_region

OTHER_DEV_EUI = "a1b2c3d4e5f60002"
MINUTE = 60
HOUR = 3600


def build_day_of_readings(now):
    """Return 25 h of CO2 with a one-minute peak and a 4 h gap, and a door that opens once."""
    minutes = [minute for minute in range(1500) if not 600 <= minute < 840]
    records = [
        build_readings(at=now - minute * MINUTE, room_id=12, co2=2400.0 if minute == 90 else 450.0)
        for minute in minutes
    ]
    records += [
        build_readings(OTHER_DEV_EUI, at=now - hours * HOUR, room_id=12, door=door)
        for hours, door in [(25, 0.0), (5, 1.0), (3, 0.0)]
    ]
    return records


@pytest.fixture(scope="module")
def site(tmp_path_factory, influxdb):
    now, bucket = round(time.time()), influxdb.create_bucket()
    influxdb.write(bucket, "\n".join(map(format_reading_lines, build_day_of_readings(now))), "ms")
    settings = {"url": influxdb.url, "token": influxdb.token, "bucket": bucket}
    with run_api_server(tmp_path_factory.mktemp("data"), influxdb=settings) as site:
        site.send_json("PUT", "site/rooms/12", {"name": "Lab"})
        site.send_json("PATCH", f"site/sensors/{DEV_EUI}", {"roomId": 12, "name": "Window side"})
        site.send_json("POST", "site/rules", {"title": "Stale air", "when": "co2 > 1000"})
        site.refresh_site()
        opened_at, subject = now - 90 * MINUTE, {"dev_eui": DEV_EUI, "metric": "co2"}
        site.store_alarms(
            build_alarm("peak", opened_at, **subject),
            build_alarm("peak", opened_at + 6 * MINUTE, opened_at, **subject),
        )
        yield site


def download_text(page):
    with page.expect_download() as download:
        find_button(page, "Download").press("Enter")
    return download.value.path().read_text("utf-8-sig")


def test_charts_show_peak_limit_alarm_gap_and_door_periods(page):
    page.goto("/#/rooms/12")
    readings = find_region(page, "Readings")
    co2_chart = readings.get_by_role("article", name="CO₂ Window side")
    expect(co2_chart.get_by_role("listitem")).to_have_text(
        [
            "Lowest 450, highest 2400 ppm",
            "Limit: above 1000 ppm",
            "1 alarm",
            re.compile(r"No data for (3\.9|4) h"),
        ]
    )
    expect(co2_chart.locator("canvas")).to_be_visible()
    expect(readings.get_by_role("article", name="Door").get_by_role("listitem")).to_have_text(
        [re.compile(r"Open: 1 time, about 2(\.1)? h in all")]
    )
    find_field(page, "Period").select_option("6 hours")
    expect(co2_chart.get_by_role("listitem")).to_have_count(3)


def test_room_report_and_exports_are_downloaded(page):
    page.goto("/#/rooms/12")
    find_link(page, "Report or export").click()
    expect(find_field(page, "Lab")).to_be_checked()
    find_field(page, "Upper limit (optional)").fill("1234,5")
    find_button(page, "Download").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the metric")
    find_field(page, "Metric (optional)").fill("co2")
    report = download_text(page)
    assert "Window side" in report and re.search(r"1,?234\.5", report)

    find_field(page, "Document").select_option("readings.csv")
    assert len(download_text(page).splitlines()) == 1 + 1500 - 240
    find_field(page, "Document").select_option("alarms.csv")
    assert "Open a window" in download_text(page)
