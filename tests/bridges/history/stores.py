"""A fixture that runs a test on each history store, filled through that store's sink."""

import time
from contextlib import closing

import msgspec
import pytest

from app.history import open_history
from app.settings import AppSettings
from app.worker.sink_registry import build_history_sinks, build_sinks
from bridges.common.monitor import HealthMonitor
from domain.records.readings import DeviceMetadata, SensorReadings
from domain.site.snapshot import Site


class HistoryHarness:
    def __init__(self, **options):
        self.options = options
        self.settings = settings = AppSettings(_env_file=None, **options)
        self.history = open_history(settings)
        self.sink = (build_history_sinks(settings) or build_sinks(settings, Site, HealthMonitor()))[
            0
        ]

    async def write_uplinks(self, *uplinks):
        """Write `uplinks`, each a timestamp, a room id, a sensor id and the values by metric."""
        records = [
            SensorReadings(dev_eui, room_id, DeviceMetadata(), at, at, 1, 0, 0, values, {})
            for at, room_id, dev_eui, values in uplinks
        ]
        await self.sink.connect()
        try:
            assert not await self.sink.write(
                [self.sink.decode(msgspec.json.encode(record)) for record in records]
            )
        finally:
            await self.sink.close()

    def export_settings(self, monkeypatch):
        """Set the environment variables that make a command use this store."""
        monkeypatch.setenv("SITEWATCH_DATA", str(self.settings.data))
        for group in ("store", "influxdb"):
            for name, value in self.options.get(group, {}).items():
                if value:
                    monkeypatch.setenv(f"SITEWATCH_{group}_{name}".upper(), value)

    def run_maintenance(self, days_ahead=0):
        if self.history.source == "sql":
            self.sink.run_maintenance(time.time() + 7200 + days_ahead * 86_400, 60)


@pytest.fixture(
    params=[
        "sqlite",
        pytest.param("postgresql", marks=pytest.mark.server),
        pytest.param("influxdb", marks=pytest.mark.server),
    ]
)
def harness(request, tmp_path):
    options = {"data": tmp_path}
    if request.param == "postgresql":
        options["store"] = {"url": request.getfixturevalue("postgres").create_database()}
    elif request.param == "influxdb":
        server = request.getfixturevalue("influxdb")
        bucket = server.create_bucket()
        options["influxdb"] = {"url": server.url, "token": server.token, "bucket": bucket}
    history_harness = HistoryHarness(**options)
    with closing(history_harness.history):
        yield history_harness
