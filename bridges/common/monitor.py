"""Health of one process: Prometheus metrics and the up/down state of each component."""

import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

log = logging.getLogger(__name__)

_WARNING_INTERVAL_SECONDS = 60
_MAX_PROGRESS_AGE_SECONDS = 30
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def describe_error(error: BaseException | str) -> str:
    """Format `error` as one line of at most 300 characters, with URL credentials removed."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
    return " ".join(_URL_CREDENTIALS.sub("", text[:2000]).split()).removesuffix(":")[:300]


@dataclass(slots=True)
class ComponentHealth:
    """The state of a component. `since` is the epoch time at which `is_up` last changed."""

    is_up: bool
    since: float
    error: str | None = None


@dataclass(frozen=True, slots=True)
class GroupProgress:
    """The progress of a consumer group in all workers."""

    lag: int
    delay_seconds: float
    """How long the oldest unprocessed record has waited; for the bridge, a tick is overdue."""
    error: str | None
    """Set if the group makes no progress, or too little."""
    is_confirmed: bool
    """True if all partitions are assigned, and the backlog at this process's start is done."""


class HealthMonitor:
    """Collects metrics and component states. One instance per process is passed to all reporters.

    Components are named `kind` or `kind:id`: `store`, `broker:3`, `sink:influxdb`.
    """

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.records = Counter(
            "sitewatch_records",
            "Records that a component has finished with.",
            ["component"],
            registry=registry,
        )
        self.discards = Counter(
            "sitewatch_discards",
            "Messages, fields and records that were ignored, mended, refused or parked.",
            ["component", "reason"],
            registry=registry,
        )
        self.lost_frames = Counter(
            "sitewatch_lost_frames",
            "Uplinks missing from the frame counters of the sensors at a building's broker.",
            ["building"],
            registry=registry,
        )
        self.expired = Counter(
            "sitewatch_expired_records",
            "Records that Kafka deleted before a group had read them. Each one is lost.",
            ["group"],
            registry=registry,
        )
        self.lag = Gauge(
            "sitewatch_lag_records",
            "Records that a group has yet to handle, in the partitions of this process.",
            ["group"],
            registry=registry,
        )
        self._delay_gauge = Gauge(
            "sitewatch_progress_delay_seconds",
            "How long a group's oldest unprocessed record has waited, in any worker.",
            ["group"],
            registry=registry,
        )
        self.qos0_messages = Counter(
            "sitewatch_qos0_messages",
            "Messages delivered at QoS 0, which a broker may drop while no worker is connected.",
            ["broker"],
            registry=registry,
        )
        self.alerts = Counter("sitewatch_alerts", "Alerts raised.", ["type"], registry=registry)
        self.flow_failures = Counter(
            "sitewatch_flow_failures", "Failures reported by flows.", ["flow"], registry=registry
        )
        self._up_gauge = Gauge(
            "sitewatch_component_up",
            "1 while a broker, sink, stage or the store works, else 0.",
            ["component"],
            registry=registry,
        )
        self.components: dict[str, ComponentHealth] = {}
        self.progress: Mapping[str, GroupProgress] = {}
        self._progress_measured_at = float("-inf")
        self._logged_at: dict[str, float] = {}
        self._operation_started_at: dict[str, float] = {}

    def mark_up(self, component: str) -> None:
        """Mark `component` as up and log a recovery. Cheap enough to call after every success."""
        health = self.components.get(component)
        if health and health.is_up:
            return
        if health:
            log.warning("%s works again after %.0f s", component, time.time() - health.since)
        self._logged_at.pop(component, None)
        self.components[component] = ComponentHealth(True, time.time())
        self._up_gauge.labels(component).set(1)

    def mark_down(self, component: str, error: BaseException | str) -> None:
        """Mark `component` as down with `error`. Logged at once, then at most once a minute."""
        health = self.components.get(component)
        since = health.since if health and not health.is_up else time.time()
        self.components[component] = ComponentHealth(False, since, describe_error(error))
        self._up_gauge.labels(component).set(0)
        self.log_warning(component, "%s is down, retrying: %s", component, describe_error(error))

    def remove_component(self, component: str) -> None:
        """Stop reporting `component`, which was deleted or moved to another process."""
        if self.components.pop(component, None):
            self._up_gauge.remove(component)

    def set_progress(self, progress: Mapping[str, GroupProgress]) -> None:
        """Replace `progress`, and report each of its groups as the component `progress:GROUP`."""
        for group in self.progress.keys() - progress.keys():
            self.remove_component(f"progress:{group}")
            self._delay_gauge.remove(group)
        for group, group_progress in progress.items():
            self._delay_gauge.labels(group).set(group_progress.delay_seconds)
            if group_progress.error:
                self.mark_down(f"progress:{group}", group_progress.error)
            else:
                self.mark_up(f"progress:{group}")
        self.progress, self._progress_measured_at = progress, time.monotonic()

    def is_progressing(self) -> bool:
        """Return True if a recent measurement shows that every consumer group keeps up."""
        return time.monotonic() - self._progress_measured_at < _MAX_PROGRESS_AGE_SECONDS and all(
            group.is_confirmed and not group.error for group in self.progress.values()
        )

    def log_warning(self, throttle_key: str, message: str, *args: object) -> None:
        """Log `message % args` at most once a minute per `throttle_key`.

        Keys are retained, so they must come from a bounded set.
        """
        now = time.monotonic()
        if (
            now - self._logged_at.get(throttle_key, -_WARNING_INTERVAL_SECONDS)
            >= _WARNING_INTERVAL_SECONDS
        ):
            self._logged_at[throttle_key] = now
            log.warning(message, *args)

    @contextmanager
    def track_operation(self, component: str) -> Iterator[None]:
        """Track an operation of `component` for `get_stalled_components`.

        Use it for operations that have their own timeouts, where a long duration means a stall.
        """
        self._operation_started_at[component] = time.monotonic()
        try:
            yield
        finally:
            self._operation_started_at.pop(component, None)

    def get_stalled_components(self, timeout_seconds: float) -> list[str]:
        """Return the components whose tracked operation has exceeded `timeout_seconds`."""
        cutoff = time.monotonic() - timeout_seconds
        return [
            component
            for component, since in list(self._operation_started_at.items())
            if since < cutoff
        ]
