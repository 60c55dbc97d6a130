"""Sensors whose uplinks reach more than one source.

Each source feeds the partition of its building. A partition therefore has to tell the others
about a sensor that they may be waiting for, and to skip an uplink that another one processes.
"""

from collections import defaultdict

from domain.records.messages import MqttMessage, UplinkNotice
from domain.site.snapshot import Site
from domain.topic_filters import compile_filters
from domain.topics import get_partition
from tables.sensors import SensorState, SourceState
from tables.state import Shard
from topologies.ingest.routing import get_expected_source
from topologies.outputs import StageOutputs

_NOTICE_INTERVAL_SECONDS = 3600


class SourceCoordinator:
    """Coordinates the partition `shard` with the other partitions that have a broker in `site`."""

    def __init__(self, site: Site, shard: Shard) -> None:
        self._site = site
        self._shard = shard
        self.other_partitions = sorted(
            {get_partition(it, shard.partition_count) for it in site.brokers} - {shard.partition}
        )
        self._covering_sources: dict[int, tuple[int, ...]] = {}
        sources_by_login: defaultdict[object, tuple[int, ...]] = defaultdict(tuple)
        for source_id in sorted(site.brokers):
            broker = site.brokers[source_id]
            # A shared subscription does not get every message, so it covers no other.
            if broker and not any(
                topic.startswith(("$share/", "$queue/")) for topic in broker.topics
            ):
                login = (broker.url.rstrip("/").lower(), broker.username)
                self._covering_sources[source_id] = sources_by_login[login]
                sources_by_login[login] += (source_id,)
        self._filter_patterns = {
            source_id: compile_filters(site.brokers[source_id].topics)
            for source_ids in sources_by_login.values()
            for source_id in source_ids[:-1]
        }

    def update_covering_sources(self, source: SourceState) -> None:
        """Store in `source` the sources with a lower id that subscribe to the same broker.

        Call it only when `source` has no backlog, which a newly added source has not received.
        """
        source.covering_sources = self._covering_sources.get(source.id, ())

    def is_covered(self, source: SourceState, mqtt_message: MqttMessage) -> bool:
        """Return True if one of the covering sources of `source` also delivers `mqtt_message`."""
        return any(
            source_id in source.covering_sources
            and self._filter_patterns[source_id].fullmatch(mqtt_message.topic)
            for source_id in self._covering_sources.get(source.id, ())
        )

    def announce_uplink(
        self, sensor: SensorState, received_at: float, is_new: bool, outputs: StageOutputs
    ) -> None:
        """Tell the other partitions of an uplink of `sensor` if one may be waiting for it.

        Call it before `sensor` is updated. `is_new` is True for its first uplink in this partition.
        """
        overlap_seconds = _NOTICE_INTERVAL_SECONDS + 2 * sensor.reporting_interval.seconds
        if (
            is_new
            or not sensor.is_active
            # While two partitions receive a sensor, each notice keeps the other one sending.
            or sensor.heard_elsewhere_at > sensor.last_received_at - overlap_seconds
            or self._is_notice_due(sensor, received_at)
        ):
            notice = UplinkNotice(received_at, sensor.dev_eui)
            outputs.uplink_notices += [(partition, notice) for partition in self.other_partitions]

    def _is_notice_due(self, sensor: SensorState, received_at: float) -> bool:
        """Return True if another partition expects `sensor` and could time out without a notice."""
        return (
            (sensor.room_id is not None or self._site.expects_sensor(sensor.dev_eui))
            and (
                received_at // _NOTICE_INTERVAL_SECONDS
                != sensor.last_received_at // _NOTICE_INTERVAL_SECONDS
                or sensor.dev_eui in self._site.sensor_intervals
            )
            and not self._shard.owns_key(get_expected_source(self._site, sensor.room_id))
        )
