"""The heartbeat, against an HTTP receiver on loopback."""

from bridges.common.monitor import HealthMonitor
from bridges.notifications.heartbeat import run_heartbeat
from domain.site.notifications import NotificationsSpec
from domain.site.snapshot import Site
from tests.support.polling import wait_until_async
from tests.support.receivers import HttpReceiver
from tests.topologies.runtime.support import run_in_background


async def test_heartbeat_is_sent_only_while_the_pipeline_progresses(monkeypatch):
    monkeypatch.setattr("bridges.notifications.heartbeat._RECHECK_SECONDS", 0.01)
    monitor, request_counts = HealthMonitor(), []
    with HttpReceiver() as http:

        def is_progressing():
            request_counts.append(len(http.requests))
            return len(request_counts) == 5

        monkeypatch.setattr(monitor, "is_progressing", is_progressing)
        site = Site(notifications=NotificationsSpec(heartbeat={"url": f"http://{http.address}/up"}))
        async with run_in_background(run_heartbeat(lambda: site, monitor)):
            await wait_until_async(lambda: http.requests)
    assert request_counts == [0] * 5
    assert [request.path for request in http.requests] == ["/up"]
