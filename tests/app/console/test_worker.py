"""The console of a real worker with an API token, InfluxDB and an empty site."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from playwright.sync_api import expect

from tests.app.api.harness import build_flow_body
from tests.app.console.locators import (
    find_button,
    find_field,
    find_link,
    find_region,
    submit_dialog,
)
from tests.app.console.site import SiteClient
from tests.app.worker.stack import WorkerStack
from tests.servers import MosquittoServer
from tests.support.polling import wait_until

TOKEN = "open-sesame"
UPLOAD_BYTES = 2_000_000


@pytest.fixture(scope="module")
def worker(tmp_path_factory, kafka, influxdb):
    with WorkerStack(tmp_path_factory.mktemp("worker"), {}, kafka, influxdb) as stack:
        yield stack.create_worker(api_token=TOKEN, api_max_upload_bytes=UPLOAD_BYTES).start()


@pytest.fixture
def site(worker):
    site = SiteClient(f"http://127.0.0.1:{worker.port}", None, TOKEN)
    with site.http:
        yield site
        for broker in site.get_json("site/brokers"):
            site.send_json("DELETE", f"processing/mqtt/{broker['id']}")
        for room in site.get_json("site/rooms"):
            site.send_json("DELETE", f"site/rooms/{room['roomId']}")


def sign_in(page, token):
    find_field(page, "API token").fill(token)
    page.keyboard.press("Enter")


def test_console_prompts_for_token_and_shows_empty_state_hints(page):
    page.allow_failed_requests = True
    page.goto("/")
    sign_in(page, "guess")
    expect(page.get_by_role("dialog")).to_contain_text("That token was not accepted")
    sign_in(page, TOKEN)
    find_link(page, "Set up the site").wait_for()
    page.goto("/#/setup/brokers")
    page.reload()
    expect(find_region(page, "Brokers")).to_contain_text("Add the MQTT broker that")
    for name, expected_hint in {
        "Sensors": "Each appears here with its first uplink",
        "Rooms": "Add one, then assign sensors",
        "Alarms": "Rules, faulty sensors and factories raise them",
        "Dead letters": "check the topics of its broker",
    }.items():
        find_link(page, name).click()
        expect(page.get_by_role("main")).to_contain_text(expected_hint)
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]


def test_backtest_reports_empty_history_and_oversized_upload(page):
    page.allow_failed_requests = True
    page.goto("/#/setup/rooms")
    sign_in(page, TOKEN)
    find_button(page, "Add a room").click()
    find_field(page, "Name").fill("Bare")
    submit_dialog(page, "Save")
    find_link(page, "Bare").click()
    find_link(page, "New flow").click()
    backtest = find_region(page, "Backtest")
    find_button(page, "Run backtest").click()
    expect(backtest).to_contain_text("Lead from Start to a condition")
    find_button(page, "+ Threshold").click()
    find_field(page, "Threshold").fill("900")
    find_button(page, "+ Alert").click()
    find_field(page, "Alert title").fill("Air")
    find_button(page, "Run backtest").click()
    expect(backtest).to_contain_text("Choose a longer period, or upload a file")
    find_field(page, "Try the draft on").select_option("file")
    oversized_file = {"name": "x.csv", "mimeType": "text/csv", "buffer": b"x" * 4 * UPLOAD_BYTES}
    find_field(page, "CSV or JSON Lines").set_input_files(oversized_file)
    find_button(page, "Run backtest").click()
    expect(backtest).to_contain_text(f"over the limit of {UPLOAD_BYTES} bytes")


def test_pipeline_keeps_processing_during_backtest(site, worker, start_server):
    site.broker = start_server(MosquittoServer())
    broker = {"buildingId": 1, "serverName": "main", "brokerUrl": site.broker.url, "topic": "#"}
    site.send_json("POST", "processing/mqtt", broker)
    wait_until(lambda: "connected" in str(site.get_json("site/brokers")))
    site.send_json("PUT", "site/rooms/50", {"name": "So that the next id has no history"})
    room = site.add_room("Lab", co2=500)
    path = f"site/rooms/{room.id}/backtest"
    wait_until(
        lambda: site.send_json("POST", path, build_flow_body())["uplinks"]
    )  # read from InfluxDB

    def find_backtest_processes():
        children = psutil.Process(worker.pid).children()
        return [child for child in children if "app.replay.subprocess_runner" in child.cmdline()]

    table = "time,co2\n" + "".join(f"{1_790_000_000 + index},500\n" for index in range(20_000))
    form = {"data": {"flow": json.dumps(build_flow_body())}, "files": {"file": table.encode()}}
    with ThreadPoolExecutor() as executor:
        backtest = executor.submit(site.http.post, f"{path}/upload", **form)
        [backtest_process] = wait_until(find_backtest_processes)
        backtest_process.suspend()  # simulates a backtest of any length
        try:
            assert site.http.post(path, json=build_flow_body()).status_code == 429
            room.add_flow(build_flow_body())
            room.publish_until(lambda: room.get_state()["alarms"], co2=1234)
            assert not backtest.done()
        finally:
            backtest_process.resume()
    assert backtest.result().json()["uplinks"] == 20_000
    assert psutil.Process(worker.pid).children() == []
