import asyncio
import time

from domain.times import format_time
from tests.app.replay.support import AIR_EUI, build_site, build_uplink_line
from tests.bridges.history.stores import harness  # noqa: F401


def test_history_replay_produces_same_alerts_as_traffic_replay(harness, replay, monkeypatch):  # noqa: F811
    start = int(time.time()) - 5 * 3600
    series = [(start + 600 * step, 950.0 + 25 * (step % 5)) for step in range(24)]
    uplinks = [(at, 12, AIR_EUI, {"co2": co2, "humidity": 40.0}) for at, co2 in series]
    asyncio.run(harness.write_uplinks(*uplinks))
    harness.export_settings(monkeypatch)
    expected = replay(
        [build_uplink_line(measured_at, co2=co2) for measured_at, co2 in series], site=build_site()
    ).filter_kind("alert")
    assert len(expected) > 1
    for source in {"history", harness.history.source} - {"sql"}:
        for options in (["--room", 12, "--since", "1d"], ["--since", format_time(start)]):
            result = replay(None, *options, source=source, site=build_site())
            assert result.filter_kind("alert") == expected
