"""The console's overview in headless Chromium, served by a real worker."""

import json
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import click
from playwright.sync_api import Browser

from app.simulation.building import SimulatedBuilding, SimulatedRoom
from domain.flows.templates import load_templates
from tests.app.console.browser import launch_chromium
from tests.app.worker.process import WorkerProcess
from tests.app.worker.sites import start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import InfluxDBServer, KafkaServer, MosquittoServer
from tests.support.polling import wait_until

_STEP_COUNT = 24
_STEP_MINUTES = 15

_PAINT_OBSERVER_SCRIPT = """
window.marks = {};
new MutationObserver(() => {
  for (const [name, selector] of [["rooms_ms", ".room"], ["charts_ms", ".room canvas"]]) {
    if (!(name in marks) && document.querySelector(selector)) {
      marks[name] = null;
      requestAnimationFrame(() => setTimeout(() => (marks[name] = performance.now())));
    }
  }
}).observe(document, { childList: true, subtree: true });
"""
_SEARCH_SCRIPT = """async (box) => {
  const began = performance.now();
  box.value = "room 7";
  box.dispatchEvent(new Event("input"));
  const isFiltered = () =>
    [...document.querySelectorAll(".room")].every((it) => it.ariaLabel.startsWith("Room 7"));
  while (!isFiltered()) {
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  }
  return performance.now() - began;
}"""


def _build_site(building: SimulatedBuilding, broker: MosquittoServer) -> dict[str, Any]:
    room_ids = [room.id for room in building.rooms]
    return {
        "brokers": [{"brokerUrl": broker.url}],
        "rooms": [
            {"id": room.id, "name": room.name, "sensors": room.sensors} for room in building.rooms
        ],
        "flows": [
            flow.model_dump(by_alias=True) | {"rooms": room_ids}
            for flow in load_templates().values()
        ],
    }


def _measure_page_load(browser: Browser, worker: WorkerProcess) -> dict[str, float]:
    """Return timings from the start of navigation to paint, with an empty browser cache."""
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        context.add_init_script(_PAINT_OBSERVER_SCRIPT)
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{worker.port}/")
        page.locator(".room canvas").first.wait_for()
        marks: dict[str, float] = wait_until(lambda: page.evaluate("marks.charts_ms && marks"))
        requests = {
            urlsplit(request["name"]).path: request
            for request in page.evaluate("performance.getEntriesByType('resource')")
            if "/api/" in request["name"]
        }
        overview_request = requests["/api/site/overview"]
        return marks | {
            "search_ms": page.get_by_label("Find a room").evaluate(_SEARCH_SCRIPT),
            "overview_call_ms": overview_request["duration"],
            "overview_kb": overview_request["encodedBodySize"] / 1000,
            # One response of every route that the page polls, charts and headers included.
            "refresh_kb": sum(request["transferSize"] for request in requests.values()) / 1000,
        }


def measure_console(
    room_count: int, visit_count: int, kafka: KafkaServer, influxdb: InfluxDBServer
) -> dict[str, float]:
    """Return median timings for `room_count` rooms, each with all templates and 6 h of readings."""
    building = SimulatedBuilding(
        rooms=[
            SimulatedRoom(room_id, f"Room {room_id}", room_id % 12, 70, 1.2, 170)
            for room_id in range(1, room_count + 1)
        ]
    )
    with (
        TemporaryDirectory() as directory,
        MosquittoServer() as broker,
        WorkerStack(Path(directory), _build_site(building, broker), kafka, influxdb) as stack,
    ):
        worker, now = start_subscribed_worker(stack.create_worker()), time.time()
        timestamps = [now - step * _STEP_MINUTES * 60 for step in reversed(range(_STEP_COUNT))]
        publish_messages(
            broker,
            (
                message
                for timestamp in timestamps
                for message in building.simulate_step(_STEP_MINUTES, timestamp)
            ),
        )
        wait_until(
            lambda: (
                worker.get_health()["records"].get("sink:influxdb", 0) >= room_count * _STEP_COUNT
            ),
            300,
        )
        wait_until(lambda: stack.is_drained(worker))
        with launch_chromium() as browser:
            first_visit, *later_visits = [
                _measure_page_load(browser, worker) for _ in range(visit_count + 1)
            ]
    medians = {
        name: round(statistics.median(visit[name] for visit in later_visits))
        for name in first_visit
    }
    return {"rooms": room_count, **medians, "first_visit_rooms_ms": round(first_visit["rooms_ms"])}


@click.command()
@click.option("--rooms", type=click.IntRange(1, 9999), multiple=True, default=(10, 1000))
@click.option("--visits", type=click.IntRange(1), default=5, help="Page loads per size.")
def command(rooms: tuple[int, ...], visits: int) -> None:
    """Time the console's overview. It needs `chromium` on PATH."""
    with KafkaServer() as kafka, InfluxDBServer() as influxdb:
        results = [measure_console(count, visits, kafka, influxdb) for count in rooms]
    for result in results:
        click.echo("  ".join(f"{name} {value:,}" for name, value in result.items()))
    click.echo(json.dumps({"results": results}))
