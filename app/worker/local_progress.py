"""The progress of an installation that is one process on an in-memory Kafka."""

import asyncio

from bridges.common.monitor import HealthMonitor
from bridges.kafka.progress import MAX_DELAY_SECONDS, POLL_SECONDS


async def report_local_progress(monitor: HealthMonitor) -> None:
    """Until cancelled, report progress while the agents are up and no component is stalled."""
    while True:
        agents = monitor.components.get("agents")
        if agents and agents.is_up and not monitor.get_stalled_components(MAX_DELAY_SECONDS):
            monitor.set_progress({})
        await asyncio.sleep(POLL_SECONDS)
