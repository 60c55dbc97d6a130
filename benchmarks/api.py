"""The API and the control store as a site grows: calls, site files, and live changes."""

import asyncio
import gc
import json
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import click
from sqlalchemy import event

from app.site_file import load_site_file
from app.worker.interpreter import tune_interpreter
from bridges.control_store.apply import apply_site
from bridges.control_store.entries import export_site
from tests.app.api.harness import ApiClient, build_alarm, build_flow_body, build_readings, run_api
from tests.servers import PostgresServer
from topologies.outputs import StageOutputs
from topologies.pipeline import RULE_ENGINE

_BATCH_SIZE = 1000
_FLOWS_PATH = "/api/rule/rooms/1/flows"
_LIST_PATHS = (
    _FLOWS_PATH,
    "/api/rule/rooms/1/flow-templates",
    "/api/processing/sensors?roomId=1",
    "/api/processing/sensors/buildings/1",
    "/api/site/alarms",
    "/api/site/rooms",
    "/api/site/flows",
    "/api/site/overview",
)


def _format_dev_eui(room_id: int) -> str:
    return f"{room_id:016x}"


def _build_site(rooms: range) -> dict[str, Any]:
    """Each room has a sensor and a flow of its own."""
    return {
        "rooms": [
            {"id": room, "buildingId": 1, "sensors": [_format_dev_eui(room)]} for room in rooms
        ],
        "flows": [
            build_flow_body({"threshold": 1000 + room}, id=f"f{room}", rooms=[room])
            for room in rooms
        ],
    }


async def _send_request(api: ApiClient, method: str, path: str, body: Any) -> None:
    (await api.request(method, path, json=body)).raise_for_status()


async def _measure_operation(
    api: ApiClient, operation: Callable[[], Awaitable[Any]], repeats: int
) -> dict[str, float]:
    """Return the median duration, SQL statement count and longest event loop stall of `operation`.

    `operation` runs `repeats` times.
    """
    statement_count = 0

    def count_statement(*_: object) -> None:
        nonlocal statement_count
        statement_count += 1

    event.listen(engine := api.services.store.engine, "before_cursor_execute", count_statement)
    runs = []
    for _ in range(repeats):
        statement_count, stall_seconds = 0, 0.0
        started_at = resumed_at = time.perf_counter()
        task = asyncio.ensure_future(operation())
        while not task.done():
            await asyncio.wait([task], timeout=0.001)
            stall_seconds, resumed_at = (
                max(stall_seconds, time.perf_counter() - resumed_at),
                time.perf_counter(),
            )
        task.result()
        runs.append(((resumed_at - started_at) * 1000, statement_count, stall_seconds * 1000))
    event.remove(engine, "before_cursor_execute", count_statement)
    medians = (round(statistics.median(column), 1) for column in zip(*runs, strict=True))
    return dict(zip(("ms", "statements", "stall_ms"), medians, strict=True))


async def _measure_site_file(
    api: ApiClient, rooms: range, directory: Path
) -> dict[str, dict[str, float]]:
    store, settings, path = api.services.store, api.services.settings, directory / "site.json"
    path.write_text(json.dumps(_build_site(rooms)))

    async def apply_site_file() -> None:
        apply_site(store, load_site_file(path), settings)

    async def export_site_file() -> None:
        with store.begin_read() as db:
            json.dumps(export_site(db))

    costs = {}
    for name, operation in (
        ("apply", apply_site_file),
        ("apply again", apply_site_file),
        ("export", export_site_file),
    ):
        costs[name] = await _measure_operation(api, operation, 1)
        del costs[name]["stall_ms"]  # commands run in a process of their own
        gc.freeze()  # so their garbage is never collected
    return costs


async def _measure_live_changes(
    api: ApiClient, rooms: range, repeats: int
) -> dict[str, dict[str, float]]:
    """The rule engine runs on this event loop, as it does in a worker."""
    stage, clock = RULE_ENGINE.create_stage(), iter(range(1, 10**9))

    async def process_uplinks(room_ids: Iterable[int] = rooms) -> None:
        site, outputs = api.services.site(), StageOutputs()
        for count, room in enumerate(room_ids, 1):
            timestamp = next(clock)
            stage.process_record(
                build_readings(
                    _format_dev_eui(room), 0, timestamp / 1000, room, timestamp, co2=800.0
                ),
                site,
                outputs,
            )
            if count % _BATCH_SIZE == 0:
                await asyncio.sleep(0)
                site, outputs = api.services.site(), StageOutputs()

    async def update_flow() -> None:
        await api.send_json(
            "PUT", f"{_FLOWS_PATH}/{flow_id}", build_flow_body({"threshold": next(clock)})
        )
        await api.refresh_site()

    async def move_sensor() -> None:
        await api.send_json(
            "PATCH", f"/api/site/sensors/{_format_dev_eui(1)}", {"roomId": 10**6 + next(clock)}
        )
        await api.refresh_site()

    flow_id = await api.add_flow(1)
    costs = {"first snapshot": await _measure_operation(api, api.refresh_site, 1)}
    costs["save a flow and rebuild the snapshot"] = await _measure_operation(
        api, update_flow, repeats
    )
    await process_uplinks()
    costs["an uplink in each room"] = await _measure_operation(api, process_uplinks, 1)
    await update_flow()
    costs["an uplink in each room after a change"] = await _measure_operation(
        api, process_uplinks, 1
    )
    backlog_task = asyncio.create_task(process_uplinks(cycle(rooms)))
    costs["change a flow during a backlog"] = await _measure_operation(api, update_flow, 1)
    costs["move a sensor during a backlog"] = await _measure_operation(api, move_sensor, 1)
    backlog_task.cancel()
    return costs


async def measure_api(
    room_count: int, repeats: int, url: str | None = None
) -> dict[str, dict[str, float]]:
    rooms = range(1, room_count + 1)
    with tempfile.TemporaryDirectory() as directory:
        async with run_api(data=Path(directory), store={"url": url}) as api:
            costs = await _measure_site_file(api, rooms, Path(directory))
            await api.register_sensors(
                *(build_readings(_format_dev_eui(room), co2=800.0) for room in rooms)
            )
            await api.store_alarms(*(build_alarm(f"a{room}", room_id=room) for room in rooms[::10]))
            costs |= await _measure_live_changes(api, rooms, repeats)
            await api.add_sensor(1, _format_dev_eui(1))
            assignment = [{"devEui": _format_dev_eui(1), "buildingId": 1, "roomId": 1}]
            for method, path, body in (
                *(("GET", path, None) for path in _LIST_PATHS),
                ("POST", _FLOWS_PATH, build_flow_body()),
                ("PATCH", "/api/processing/sensors/rooms", assignment),
            ):
                operation = partial(_send_request, api, method, path, body)
                costs[f"{method} {path}"] = await _measure_operation(api, operation, repeats)
    return costs


@click.command()
@click.option("--rooms", type=click.IntRange(1, 20_000), multiple=True, default=(100, 10_000))
@click.option("--repeats", type=click.IntRange(1, 50), default=7, help="Runs of each call.")
@click.option("--postgres", is_flag=True, help="Start a PostgreSQL, in place of SQLite.")
def command(rooms: tuple[int, ...], repeats: int, postgres: bool) -> None:
    """Measure the API, with no network. `stall_ms` is the longest event loop stall."""
    tune_interpreter()
    results = {}
    with PostgresServer() if postgres else nullcontext() as server:
        for room_count in rooms:
            url = server.create_database() if server else None
            results[room_count] = costs = asyncio.run(measure_api(room_count, repeats, url))
            click.echo(f"{room_count:,} rooms")
            for name, cost in costs.items():
                columns = "".join(f"{value:>10,g} {unit}" for unit, value in cost.items())
                click.echo(f"  {name:<42}{columns}")
    click.echo(json.dumps({"store": "postgresql" if postgres else "sqlite", "rooms": results}))
