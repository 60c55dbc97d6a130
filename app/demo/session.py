"""Startup and shutdown of the demo's brokers, worker, simulated traffic and display."""

import asyncio
import shlex
import signal
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import aiomqtt
from pydantic import ValidationError

from app.api.settings import ApiSettings
from app.demo.brokers import run_embedded_kafka, run_embedded_mqtt
from app.demo.history import store_past_days
from app.demo.inbox import run_inbox
from app.demo.screen import DemoDisplay
from app.demo.site import DEFAULT_ROOM_ID, build_listening_site, build_simulated_site
from app.demo.traffic import simulate_building, simulate_factory, simulate_incidents
from app.logs import configure_logs
from app.settings import AppSettings
from app.simulation.building import SimulatedBuilding
from app.worker.faust_app import SitewatchApp
from bridges.common.polling import wait_until
from bridges.common.tasks import run_until_first_completes
from bridges.control_store.database import ControlStore, open_store
from bridges.control_store.rooms import read_rooms
from bridges.control_store.sensors import assign_sensors, get_sensors
from bridges.mqtt.probe import probe_broker
from bridges.mqtt.settings import MqttSettings
from domain.errors import InputError
from domain.site.spec import SiteSpec, compile_broker

_EXAMPLE_TOPIC = "application/1/device/a1b2c3d4e5f60001/event/up"
_EXAMPLE_UPLINK = '{"deviceInfo":{"devEui":"a1b2c3d4e5f60001"},"object":{"co2":1800}}'


async def run_demo(duration: float | None, port: int, mqtt_url: str | None) -> None:
    """Run the demo for `duration` seconds (None: no limit), or until SIGINT or SIGTERM.

    The API listens on `port`. With `mqtt_url`, subscribe to that broker instead of simulating
    traffic; raise `InputError` if it is invalid or unreachable. `SITEWATCH_*` settings are ignored.
    """
    configure_logs("text", "WARNING")
    stop_requested = asyncio.Event()
    loop = asyncio.get_running_loop()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_number, stop_requested.set)
    if duration is not None:
        loop.call_later(duration, stop_requested.set)

    async with AsyncExitStack() as stack:
        if mqtt_url:
            building, spec = None, await _build_external_broker_site(mqtt_url)
        else:
            mqtt_port = await stack.enter_async_context(run_embedded_mqtt())
            building = SimulatedBuilding()
            inbox_url = await stack.enter_async_context(run_inbox())
            spec = build_simulated_site(f"mqtt://127.0.0.1:{mqtt_port}", inbox_url, building)
        settings = AppSettings.model_construct(
            kafka=stack.enter_context(run_embedded_kafka()),
            data=Path(stack.enter_context(TemporaryDirectory(prefix="sitewatch-demo-"))),
            api=ApiSettings(port=port),
        )
        store = stack.enter_context(closing(open_store(settings.store, settings.data)))

        async def find_rooms(dev_euis: Collection[str]) -> Mapping[str, int | None]:
            assigned_rooms = app.roles.site().room_id_by_sensor
            if all(dev_eui in assigned_rooms for dev_eui in dev_euis):
                return assigned_rooms
            return await asyncio.to_thread(_assign_new_sensors, store, dev_euis)

        display = DemoDisplay(lambda: app.roles.site())
        app: SitewatchApp = SitewatchApp(
            settings,
            spec,
            find_rooms=find_rooms,
            ephemeral=True,
            extra_sinks=display.create_sinks(),
        )

        async def store_history(started_at: float) -> None:
            await display.first_alert_printed.wait()  # The replay would delay it.
            await store_past_days(settings, store, spec, started_at)

        _print_banner(display, port, spec.brokers[0].broker_url, mqtt_port if building else None)
        stack.push_async_callback(app.stop)
        await app.start()
        jobs = [stop_requested.wait(), display.run_refresh_loop()]
        if building:
            jobs.append(_run_simulation(app, building, mqtt_port, store_history))
        await run_until_first_completes(*jobs)
    app.raise_failure()


async def _build_external_broker_site(url: str) -> SiteSpec:
    try:
        spec = build_listening_site(url if "://" in url else f"mqtt://{url}")
    except ValidationError as error:
        raise InputError(f"--mqtt: {error.errors()[0]['msg']}") from None
    except ValueError as error:
        raise InputError(f"--mqtt: {error}") from None
    await probe_broker(compile_broker(spec.brokers[0], {}), MqttSettings())
    return spec


def _assign_new_sensors(store: ControlStore, dev_euis: Collection[str]) -> dict[str, int | None]:
    """Return the room of each of `dev_euis`, after assigning unknown ones to the default room."""
    with store.begin_write() as db:
        room_ids = {dev_eui: row.room_id for dev_eui, row in get_sensors(db, dev_euis).items()}
        default_room_id = DEFAULT_ROOM_ID if read_rooms(db, DEFAULT_ROOM_ID) else None
        new_assignments = dict.fromkeys(set(dev_euis) - room_ids.keys(), default_room_id)
        assign_sensors(db, new_assignments)
    return room_ids | new_assignments


async def _run_simulation(
    app: SitewatchApp,
    building: SimulatedBuilding,
    port: int,
    store_history: Callable[[float], Awaitable[None]],
) -> None:
    # The embedded broker drops messages that are published before the bridge subscribes.
    await wait_until(lambda: "broker:1" in app.kafka.monitor.components)
    with suppress(aiomqtt.MqttError):
        async with aiomqtt.Client("127.0.0.1", port) as client:
            publish = partial(client.publish, qos=1)
            started_at = round(time.time())
            await asyncio.gather(
                simulate_incidents(publish, started_at),
                simulate_building(building, publish),
                simulate_factory(publish),
                store_history(started_at),
            )
    await asyncio.Future()


def _print_banner(
    display: DemoDisplay, port: int, broker_url: str, embedded_port: int | None
) -> None:
    display.print_line(
        "sitewatch demo: the real worker on an in-memory Kafka. Nothing is kept.", "bold"
    )
    display.print_line(f"Console: http://127.0.0.1:{port}/    API: http://127.0.0.1:{port}/docs")
    if embedded_port:
        display.print_line(
            "A simulated building has three days of history, and catches up with the clock from "
            "six hours ago. Its receivers send nothing."
        )
        display.print_line(f"Publish your own messages to {broker_url}, for example:")
        publish_command = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(embedded_port)]
        display.print_line(
            f"  {shlex.join([*publish_command, '-t', _EXAMPLE_TOPIC, '-m', _EXAMPLE_UPLINK])}",
            "dim",
        )
    else:
        display.print_line(
            f"Listening to every topic of {broker_url}. Publish your own messages there."
        )
    display.print_line("Ctrl-C stops it.\n")
