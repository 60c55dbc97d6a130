"""API and MQTT clients with which console tests set up and inspect a running worker."""

import itertools
import time

import httpx

from app.simulation.uplinks import build_uplink
from tests.app.api.harness import ADMIN_HEADERS
from tests.app.worker.stack import publish_messages
from tests.support.polling import wait_until

_sensor_numbers = itertools.count(1)


class SiteClient:
    def __init__(self, url, broker, token=None):
        self.url, self.broker = url, broker
        headers = ADMIN_HEADERS | ({"Authorization": f"Bearer {token}"} if token else {})
        self.http = httpx.Client(
            base_url=f"{url}/api", headers=headers, timeout=100, trust_env=False
        )

    def send_json(self, method, path, body=None):
        response = self.http.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get_json(self, path):
        return self.send_json("GET", path)

    def add_room(self, name, *, sensor_name=None, **values):
        """Return a new room whose one sensor has reported `values`."""
        room = RoomClient(
            self, self.send_json("POST", "site/rooms", {"name": name})["roomId"], sensor_name
        )
        self.send_json("PATCH", f"site/sensors/{room.dev_eui}", {"roomId": room.id})
        room.publish_until(lambda: room.get_state()["values"], **values)
        wait_until(lambda: self.get_json(f"site/sensors/{room.dev_eui}")["metrics"], 60)
        return room


class RoomClient:
    def __init__(self, site, room_id, sensor_name):
        self.site, self.id, self.sensor_name = site, room_id, sensor_name
        self.dev_eui = f"c0ffee{next(_sensor_numbers):010d}"

    def get_state(self):
        return self.site.get_json(f"site/rooms/{self.id}/state")

    def publish_uplink(self, **values):
        uplink = build_uplink(self.dev_eui, time.time(), values, name=self.sensor_name)
        publish_messages(self.site.broker, [uplink])

    def publish_until(self, condition, **values):
        """Publish `values` repeatedly until `condition` is true.

        A configuration change reaches the pipeline after a delay, and takes effect with the next
        uplink.
        """
        wait_until(
            lambda: self.publish_uplink(**values) or condition(), 60, describe=self.get_state
        )

    def add_flow(self, body):
        return self.site.send_json("POST", f"rule/rooms/{self.id}/flows", body)["flowId"]

    def get_flow(self):
        """Return the room's only flow, with its schedules."""
        [flow] = self.get_state()["flows"]
        path = f"rule/rooms/{self.id}/flows/{flow['flowId']}"
        return self.site.get_json(path) | self.site.get_json(f"{path}/schedules")
