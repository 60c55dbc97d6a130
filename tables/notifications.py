"""The values of the `notifications` table."""

from msgspec import Struct, field

from domain.records.alarms import AlarmRecord
from domain.records.notifications import RecipientRegistration
from domain.severity import Severity

PROGRESS_KEY = "progress"


class StageProgress(Struct, tag="progress", tag_field="kind"):
    """Which records of the `alarms` topic the stage has processed."""

    started_at: float
    """The earliest time of any event. Only records that were published earlier can be history."""
    watermarks: dict[int, tuple[int, float]] = field(default_factory=dict)
    """By partition: the last offset and the latest publication time."""
    history_ends_at: float = 0.0
    """Timers wait until this time, because the clearing of a historical alarm may follow."""
    history_end_offsets: dict[int, int] = field(default_factory=dict)
    """By partition: the end offset in the first announcement. No later record is history."""
    latest_event_at: float = 0.0


class ReceiverProgress(Struct, omit_defaults=True):
    """What one receiver has been told about one alarm."""

    severity: Severity
    notified_at: float
    """The time of its last opening, reminder, escalation or digest."""
    acknowledged_at: float = 0.0
    """The time of the last acknowledgement that it needs no notification of."""


class TrackedAlarm(Struct, tag="alarm", tag_field="kind", omit_defaults=True):
    """An alarm that is open, or whose clearing has yet to be notified."""

    alarm: AlarmRecord
    routed_at: float
    """When it opened, rose in severity or left its mute. Schedules and delays refer to this."""
    raised_at: float = 0.0
    """When its severity last rose, which cancels an earlier acknowledgement."""
    is_late: bool = False
    """It arrived in a backlog, so its clearing may follow at once."""
    is_suppressed: bool = False
    """It is history or opened in a mute: if it clears before it is sent, nobody is notified."""
    is_muted: bool = False
    is_deferred: bool = False
    """A mute has deferred its opening, which therefore does not wait for a group."""
    receivers: dict[str, ReceiverProgress] = field(default_factory=dict)
    escalations: list[tuple[float, str]] = field(default_factory=list)
    """The delay and the receiver of each escalation step that has been taken."""
    clearing: AlarmRecord | None = None
    cleared_at: float = 0.0
    """When `clearing` was received."""
    finished_receivers: list[str] = field(default_factory=list)
    """The receivers that have been notified of `clearing`."""

    @property
    def key(self) -> str:
        return f"alarm/{self.alarm.id}"

    def rewind_times(self, now: float) -> None:
        """Lower to `now` each later time from which a timer is measured."""
        self.routed_at, self.cleared_at = min(self.routed_at, now), min(self.cleared_at, now)
        for progress in self.receivers.values():
            progress.notified_at = min(progress.notified_at, now)


class FinishedAlarm(Struct, tag="finished", tag_field="kind", gc=False):
    """Replaces a `TrackedAlarm` for a day, so that its republished records are ignored."""

    at: float


class RegisteredRecipient(Struct, tag="recipient", tag_field="kind"):
    registration: RecipientRegistration
    announced_at: float


class ReceiverFailure(Struct, tag="failure", tag_field="kind"):
    """A receiver whose last delivery attempt failed."""

    receiver: str
    since: float
    error: str
    alarm: AlarmRecord | None = None


NotificationTableValue = (
    StageProgress | TrackedAlarm | FinishedAlarm | RegisteredRecipient | ReceiverFailure
)
