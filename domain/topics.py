"""Kafka topic names and the partition function."""

import zlib
from enum import StrEnum


class Topic(StrEnum):
    """A topic name without the configured prefix and its dot."""

    UPLINKS = "uplinks"
    FACTORY = "factory"
    READINGS = "readings"
    ANOMALIES = "anomalies"
    ALERTS = "alerts"
    ALARMS = "alarms"
    OPEN_ALARMS = "open-alarms"
    ROOMS = "rooms"
    ROOM_STATUS = "room-status"
    FACTORY_STATES = "factory-states"
    NOTIFICATION_EVENTS = "notification-events"
    NOTIFICATIONS = "notifications"
    DEAD_LETTERS = "dead-letters"
    ERRORS = "errors"
    INSTALLATION = "installation"
    SENSORS_TABLE = "sensors-changelog"
    ROOMS_TABLE = "rooms-changelog"
    FACTORIES_TABLE = "factories-changelog"
    NOTIFICATIONS_TABLE = "notifications-changelog"

    @property
    def is_changelog(self) -> bool:
        return self.endswith("-changelog")

    @property
    def is_compacted(self) -> bool:
        return (
            self in (Topic.ROOM_STATUS, Topic.OPEN_ALARMS, Topic.INSTALLATION) or self.is_changelog
        )


def get_partition(key: int | str, partition_count: int) -> int:
    """Return the partition of `key`: a building or room id (int), or a factory id (str)."""
    return (key if isinstance(key, int) else zlib.crc32(key.encode())) % partition_count
