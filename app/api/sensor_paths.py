"""Routing of sensor ids that contain a slash."""

import re
from urllib.parse import unquote

from starlette.types import ASGIApp, Receive, Scope, Send

_SENSOR_PATH = re.compile(r"(/api/site/(?:mutes/)?sensors/)([^/]*%[^/]*)(.*)", re.DOTALL)


class SensorPathMiddleware:
    """Keeps the sensor id in a path percent-encoded, so that `%2F` does not split it.

    The parameter type `SensorPath` decodes it.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raw_path = (scope.get("raw_path") or b"").decode("latin-1")
        if match := _SENSOR_PATH.fullmatch(raw_path):
            scope["path"] = match[1] + match[2] + unquote(match[3])
        await self._app(scope, receive, send)
