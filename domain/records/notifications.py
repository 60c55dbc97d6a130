"""The records of the `notification-events` and `notifications` topics. None contains a URL."""

from collections.abc import Sequence
from typing import Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from domain.records.alarms import AlarmRecord
from domain.records.messages import ClockTick
from domain.severity import Severity, get_highest_severity

NOTIFICATION_PARTITION = 0
"""The only partition in use, because a message groups the alarms of many rooms."""

Reason = Literal[
    "opened", "reminder", "escalation", "acknowledged", "cleared", "digest", "summary", "test"
]

MAX_LISTED_ALARMS = 10
_TITLE_PREFIXES: dict[Reason, str] = {
    "opened": "Alarm",
    "reminder": "Still open",
    "escalation": "Not acknowledged",
    "acknowledged": "Acknowledged",
    "cleared": "Cleared",
    "digest": "Digest",
    "summary": "Opened and cleared meanwhile",
    "test": "Test",
}


class Acknowledgement(Struct, frozen=True):
    """The latest acknowledgement of an open alarm."""

    at: float
    user: str
    note: str | None = None


class AlarmEvent(Struct, tag="alarm", tag_field="kind", omit_defaults=True):
    """A record of the `alarms` topic, forwarded at `at`."""

    at: float
    alarm: AlarmRecord
    partition: int = 0
    offset: int | None = None
    """The position in the `alarms` topic. None if the record does not come from there."""
    published_at: float = 0.0


class RecipientFilter(Struct, frozen=True):
    """An empty `rooms` or `types` matches every alarm."""

    rooms: tuple[int, ...] = ()
    types: tuple[str, ...] = ()


class RecipientRegistration(Struct):
    """A recipient from the environment variables of a worker with the `sinks` role."""

    name: str
    channel: Literal["webhook", "telegram", "rabbitmq"]
    filters: list[RecipientFilter]
    delivered_offsets: dict[int, int] = field(default_factory=dict)
    """By partition of `alarms`: the first offset that its own consumer group has not delivered."""


class RecipientAnnouncement(Struct, tag="recipients", tag_field="kind"):
    """Registers or renews `recipients`. A worker publishes it before it forwards any alarm."""

    at: float
    recipients: list[RecipientRegistration]
    end_offsets: dict[int, int] = {}
    """The current end offset of each partition of the `alarms` topic."""


class ReceiverStatus(Struct, tag="status", tag_field="kind"):
    """Delivery to `receiver` started to fail with `error`, or succeeded if `error` is None."""

    at: float
    receiver: str
    error: str | None = None


NotificationEvent = AlarmEvent | RecipientAnnouncement | ReceiverStatus | ClockTick
decode_notification_event = msgspec.json.Decoder(NotificationEvent).decode


class NotificationItem(Struct):
    """What a notification says about one alarm."""

    id: str
    """Derived from the receiver, the alarm and the occasion, so reprocessing gives the same id."""
    alarm: AlarmRecord
    text: str
    is_first: bool = False
    """The receiver has not been notified of this alarm before."""
    delivery_id: str = ""
    """The id of a webhook request or a RabbitMQ message."""


class Notification(Struct, tag="notification", tag_field="kind"):
    """A message to `receiver`. All texts are plain text; a channel escapes them."""

    receiver: str
    reason: Reason
    at: float
    items: Sequence[NotificationItem]
    console_url: str

    @property
    def alarm_ids(self) -> list[str]:
        return [item.alarm.id for item in self.items]

    @property
    def severity(self) -> Severity:
        return get_highest_severity(item.alarm.severity for item in self.items)

    @property
    def title(self) -> str:
        prefix, item_count = _TITLE_PREFIXES[self.reason], len(self.items)
        if self.reason in ("opened", "reminder", "escalation"):
            prefix += f" ({self.severity})"
        titles = {item.alarm.title for item in self.items}
        if len(titles) > 1:
            return f"{prefix}: {item_count} alarms"
        suffix = f" ({item_count} alarms)" if item_count > 1 else ""
        return f"{prefix}: {flatten_text(titles.pop())}{suffix}"

    @property
    def text(self) -> str:
        return f"{self.title}\n{self.format_body()}"

    def format_body(self, max_characters: int = 10_000) -> str:
        """Return the lines of the first alarms, within `max_characters`, and then a link."""
        lines = [item.text for item in self.items[:MAX_LISTED_ALARMS]]
        while len(lines) > 1 and sum(map(len, lines)) > max_characters:
            lines.pop()
        if unlisted_count := len(self.items) - len(lines):
            lines.append(f"and {unlisted_count} more")
        is_single = len(self.items) == 1 and self.reason != "test"
        query = f"?id={quote(self.items[0].alarm.id, safe='')}" if is_single else ""
        return "\n".join([*lines, f"{self.console_url}/#/alarms{query}"])


class DeliveryReceipt(Struct, tag="receipt", tag_field="kind", omit_defaults=True):
    """The outcome of an attempt to deliver items to `receiver`."""

    receiver: str
    reason: Reason
    at: float
    outcome: Literal["delivered", "rejected", "failed", "dropped"]
    """Only `failed` items are attempted again. `dropped`: the receiver does not take them."""
    alarm_ids: dict[str, str]
    """By item id."""
    error: str | None = None


OutboxRecord = Notification | DeliveryReceipt
decode_outbox_record = msgspec.json.Decoder(OutboxRecord).decode


def flatten_text(text: object, max_length: int = 200) -> str:
    """Return `text` as one line of at most `max_length` printable characters."""
    line = " ".join(str(text)[: 4 * max_length].split())[:max_length]
    return line if line.isprintable() else "".join(filter(str.isprintable, line))
