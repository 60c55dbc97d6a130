"""A worker that looks up rooms in the Sensor Context API."""

import asyncio
import json
import time

from aiohttp import web

from domain.times import format_time
from domain.topics import Topic
from tests.app.worker.sites import start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.bridges.core_service.api import make_dev_eui
from tests.servers import MosquittoServer
from tests.support.polling import wait_until

KNOWN_SENSOR, NEW_SENSOR = make_dev_eui(1), make_dev_eui(2)


async def test_last_known_room_is_used_during_api_outage(api, tmp_path, kafka, redis, start_server):
    broker = start_server(MosquittoServer())
    site = {"brokers": [{"buildingId": 1, "brokerUrl": broker.url}]}

    def send_uplink(stack, dev_eui, co2):
        """Return the room in which the reading was stored."""
        uplink = {"time": format_time(time.time(), "milliseconds"), "object": {"co2": co2}}
        uplink["deviceInfo"] = {"devEui": dev_eui}
        publish_messages(broker, [(f"application/1/device/{dev_eui}/event/up", json.dumps(uplink))])

        def read_stored_readings():
            records = [json.loads(record.value) for record in stack.read_records(Topic.READINGS)]
            return [record for record in records if record.get("values") == {"co2": co2}]

        return wait_until(read_stored_readings)[0]["room_id"]

    def run_scenario():
        short_durations = {
            f"context_{name}_seconds": 0.001 for name in ("found", "unknown", "rest")
        }
        with WorkerStack(tmp_path, site, kafka, redis=redis) as stack:
            start_subscribed_worker(
                stack.create_worker(
                    context_url=api.url, context_timeout_seconds=30, **short_durations
                )
            )
            api.rooms = {KNOWN_SENSOR: 12, NEW_SENSOR: 12}
            assert send_uplink(stack, KNOWN_SENSOR, 500) == 12

            api.response_override = lambda: web.Response(status=503)
            assert (send_uplink(stack, KNOWN_SENSOR, 510), send_uplink(stack, NEW_SENSOR, 520)) == (
                12,
                None,
            )
            assert api.requested_ids.count(KNOWN_SENSOR) == 2
            wait_until(lambda: stack.read_room_context(12).get("co2", {}).get("value") == 510)

            api.response_override, api.rooms[KNOWN_SENSOR] = None, 13
            assert send_uplink(stack, KNOWN_SENSOR, 530) == 13
            wait_until(lambda: stack.read_room_context(13) and not stack.read_room_context(12))

    await asyncio.to_thread(run_scenario)
