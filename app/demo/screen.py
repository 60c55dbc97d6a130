"""Terminal output of the demo, fed by sinks on the output topics."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from app.demo.site import DEFAULT_ROOM_ID
from app.terminal import escape_unprintable
from bridges.sinks.base import RejectedRecord
from domain.site.snapshot import Site
from domain.topics import Topic

_COLUMNS = {
    "co2": "CO2 ppm",
    "temperature": "°C",
    "humidity": "% RH",
    "illumination": "lx",
    "door": "Door",
    "battery": "Battery %",
}
_NON_TERMINAL_REFRESH_SECONDS = 10


class DisplaySink:
    """A sink that calls `on_record` with each decoded record of `topic`."""

    linger_seconds = 0.0

    def __init__(self, topic: Topic, on_record: Callable[[dict[str, Any]], None]) -> None:
        self.name = f"demo-{topic}"
        self.topic = topic
        self._on_record = on_record

    def decode(self, value: bytes) -> dict[str, Any]:
        return msgspec.json.decode(value, type=dict[str, Any])

    async def write(self, records: Sequence[dict[str, Any]]) -> Sequence[RejectedRecord]:
        for record in records:
            self._on_record(record)
        return ()

    async def connect(self) -> None:
        """Do nothing: this sink has no connection."""

    close = connect


class DemoDisplay:
    """Prints alerts and a table of room values. `site` returns the current site snapshot."""

    def __init__(self, site: Callable[[], Site]) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False)
        self.first_alert_printed = asyncio.Event()
        self._get_site = site
        self._room_messages: dict[int, dict[str, Any]] = {}
        self._alert_counts: defaultdict[int, int] = defaultdict(int)
        self._factory_risks: dict[str, dict[str, Any]] = {}
        self._announced_dev_euis: set[str] = set()

    def create_sinks(self) -> list[DisplaySink]:
        """Return the sinks that update this display."""
        return [
            DisplaySink(Topic.ROOMS, self._handle_room_message),
            DisplaySink(Topic.FACTORY_STATES, self._handle_factory_event),
            DisplaySink(Topic.ALERTS, self._print_alert),
        ]

    def print_line(self, text: str, style: str = "") -> None:
        """Print `text` in the Rich style `style`, without interpreting markup."""
        self.console.print(Text(text, style), soft_wrap=True)

    async def run_refresh_loop(self) -> None:
        """Redraw the overview until cancelled. Without a terminal, print it periodically."""
        if not self.console.is_terminal:
            while True:
                await asyncio.sleep(_NON_TERMINAL_REFRESH_SECONDS)
                if self._room_messages:
                    self.console.print(self._render_overview())
        with Live(console=self.console, auto_refresh=False) as live:
            while True:
                live.update(self._render_overview(), refresh=True)
                await asyncio.sleep(0.5)

    def _handle_room_message(self, message: dict[str, Any]) -> None:
        self._room_messages[message["roomId"]] = message
        dev_eui = message.get("device", {}).get("devEui")
        if (
            dev_eui
            and message["roomId"] == DEFAULT_ROOM_ID
            and dev_eui not in self._announced_dev_euis
        ):
            self._announced_dev_euis.add(dev_eui)
            values = (
                f"{entry['measurement']} {entry['value']:g}" for entry in message["sensorDataList"]
            )
            self.print_line(
                escape_unprintable(f"New sensor {dev_eui}: {', '.join(values)}"), "cyan"
            )

    def _handle_factory_event(self, event: dict[str, Any]) -> None:
        if risk := (event.get("latest") or {}).get("risk"):
            self._factory_risks[event["factory_id"]] = risk

    def _print_alert(self, alert: dict[str, Any]) -> None:
        if "factoryId" in alert:
            subject = f"{alert['factoryId']}: {alert['level']}, score {alert['score']:g}"
            causes = [cause["reason"] for cause in alert["topCauses"][:2]]
        else:
            self._alert_counts[alert["roomId"]] += 1
            subject = f"{self._get_room_name(alert['roomId'])}: {alert['alertTitle']}"
            causes = [
                f"{result['metricType']} {result['value']:.6g} {result.get('unit', '')}".strip()
                for result in alert["nodeResults"]
                if "value" in result
            ]
        causes = list(dict.fromkeys(causes))  # several nodes can read the same value
        line = f"{_format_local_time(alert['detectedAt'])} ALERT {alert['alertType']} {subject}"
        self.print_line(
            escape_unprintable(f"{line} ({', '.join(causes)})" if causes else line), "bold yellow"
        )
        self.first_alert_printed.set()

    def _get_room_name(self, room_id: int) -> str:
        room = self._get_site().rooms.get(room_id)
        return room.name if room else f"Room {room_id}"

    def _render_overview(self) -> Group:
        if not self._room_messages and not self._factory_risks:
            return Group(Text("Waiting for the first uplink...", "dim"))
        table = Table("Room", "At", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in (*_COLUMNS.values(), "Alerts"):
            table.add_column(heading, justify="right")
        for room_id, message in sorted(self._room_messages.items()):
            values = {entry["metric"]: f"{entry['value']:g}" for entry in message["metrics"]}
            if "door" in values:
                values["door"] = "closed" if values["door"] == "0" else "open"
            table.add_row(
                Text(escape_unprintable(self._get_room_name(room_id))),
                _format_local_time(message["updatedAt"]),
                *(values.get(metric, "") for metric in _COLUMNS),
                str(self._alert_counts[room_id] or ""),
            )
        factories = [
            Text(f" {factory_id}: Safety Score {risk['score']:g}, {risk['level']}")
            for factory_id, risk in self._factory_risks.items()
        ]
        return Group(table, *factories)


def _format_local_time(timestamp: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(timestamp))
