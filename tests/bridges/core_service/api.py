"""A fake Sensor Context API."""

import asyncio
import re

from aiohttp import web

_ROUTE = re.compile(r"/api/core/internal/sensors/([^/]+)/telemetry-context")


def make_dev_eui(number):
    return f"{number:016x}"


class FakeContextApi:
    def __init__(self):
        self.rooms, self.requested_ids = {}, []
        self.response_override = None
        """If set, a callable that builds the response to every request."""
        self.response_allowed = asyncio.Event()
        self.response_allowed.set()

    async def handle(self, request):
        self.requested_ids.append(dev_eui := _ROUTE.fullmatch(request.raw_path)[1])
        await self.response_allowed.wait()
        if self.response_override:
            return self.response_override()
        if not re.fullmatch("[0-9a-f]{16}", dev_eui):
            return web.Response(status=400)
        if dev_eui not in self.rooms:
            return web.Response(status=404)
        return web.json_response({"devEui": dev_eui, "roomId": self.rooms[dev_eui], "teamId": 3})
