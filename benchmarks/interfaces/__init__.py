"""The response time of commands, API routes and console pages, by the size of the site."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import click
import httpx
import psutil
from playwright.sync_api import Browser

from benchmarks.interfaces.cases import COMMANDS, PAGES, ROUTES
from benchmarks.interfaces.installation import run_installation
from tests.app.console.browser import launch_chromium
from tests.app.worker.process import ADMIN_HEADERS, WorkerProcess, build_environment

Timings = dict[str, float]

_PROBE_INTERVAL_SECONDS = 0.05
_PAGE_LOAD_SCRIPT = """async () => {
  const isLoaded = () => document.querySelector("h1") && !document.querySelector(".loading");
  for (let loadedFrameCount = 0; loadedFrameCount < 2; ) {
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    if (performance.now() > 60000) throw new Error("the page did not load within 60 s");
    loadedFrameCount = isLoaded() ? loadedFrameCount + 1 : 0;
  }
  return performance.now();
}"""


def _measure_command(worker: WorkerProcess, arguments: str) -> Timings:
    cpu_before, started_at = sum(os.times()[2:4]), time.monotonic()
    result = subprocess.run(
        [Path(sys.executable).with_name("sitewatch"), *arguments.split()],
        cwd=worker.directory,
        env=os.environ | build_environment(worker.settings),
        input="a password for the benchmark",
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        raise click.ClickException(f"`{arguments}` failed: {result.stderr or result.stdout}")
    return {
        "ms": (time.monotonic() - started_at) * 1000,
        "cpu_ms": (sum(os.times()[2:4]) - cpu_before) * 1000,
    }


def _measure_request(client: httpx.Client, method: str, path: str, body: object) -> float:
    response = client.request(method, path, json=body)
    if not response.is_success:
        raise click.ClickException(f"{method} {path} failed: {response.text}")
    return response.elapsed.total_seconds() * 1000


def _measure_route(worker: WorkerProcess, method: str, path: str, body: object) -> Timings:
    """Time one request. `stall_ms` is the slowest concurrent request for /health/live."""
    process, stall_ms = psutil.Process(worker.pid), 0.0
    cpu_before = sum(process.cpu_times()[:4])
    url = f"http://127.0.0.1:{worker.port}"
    with (
        httpx.Client(base_url=url, headers=ADMIN_HEADERS, timeout=120, trust_env=False) as client,
        ThreadPoolExecutor(1) as executor,
    ):
        request = executor.submit(_measure_request, client, method, f"/api/site/{path}", body)
        while wait([request], _PROBE_INTERVAL_SECONDS).not_done:
            stall_ms = max(stall_ms, _measure_request(client, "GET", "/health/live", None))
    cpu_ms = (sum(process.cpu_times()[:4]) - cpu_before) * 1000
    return {"ms": request.result(), "cpu_ms": cpu_ms, "stall_ms": stall_ms}


def _measure_page(worker: WorkerProcess, browser: Browser, path: str) -> Timings:
    """Time a page from navigation until it is painted with its data, with an empty cache."""
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{worker.port}/#/{path}", wait_until="commit")
        return {
            "ms": page.evaluate(_PAGE_LOAD_SCRIPT),
            "elements": page.evaluate("document.querySelectorAll('*').length"),
        }


def _generate_cases(
    worker: WorkerProcess, browser: Browser
) -> Iterator[tuple[str, Callable[[], Timings]]]:
    for method, path, body in ROUTES:
        yield f"{method} {path}", partial(_measure_route, worker, method, path, body)
    for path in PAGES:
        yield f"page #/{path}", partial(_measure_page, worker, browser, path)
    for arguments in COMMANDS:
        yield f"sitewatch {arguments}", partial(_measure_command, worker, arguments)


@click.command()
@click.option("--rooms", "room_counts", type=click.IntRange(10), multiple=True, default=(200, 2000))
@click.option("--days", "day_count", default=30, show_default=True, help="Days of hourly readings.")
@click.option("--only", "pattern", default="", help="A regular expression for the case names.")
def command(room_counts: tuple[int, ...], day_count: int, pattern: str) -> None:
    """Time each command, API route and console page once. It needs `chromium` on PATH."""
    results: dict[int, dict[str, Timings]] = {}
    for room_count in room_counts:
        results[room_count] = {}
        with run_installation(room_count, day_count) as worker, launch_chromium() as browser:
            for name, measure in _generate_cases(worker, browser):
                if re.search(pattern, name):
                    timings = {key: round(value) for key, value in measure().items()}
                    results[room_count][name] = timings
                    cells = "".join(f"{value:>8,} {key}" for key, value in timings.items())
                    click.echo(f"{room_count:>5} rooms  {name:<50.50}{cells}")
    click.echo(json.dumps(results))
