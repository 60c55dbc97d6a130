"""The input records of the `uplinks` and `factory` topics, dead letters, and failure records."""

from msgspec import Struct

SITE_CLOCK = 0
"""The `source` of ticks that belong to no broker, and of all records in a replay."""

MAX_CLOCK_REGRESSION_SECONDS = 300.0
"""A tick that is further behind the newest time in a stage's state means that the host clock was
set back. Within this limit, a tick is merely late."""


class MqttMessage(Struct, gc=False):
    """An unparsed MQTT message."""

    topic: str
    payload: bytes
    received_at: float
    source: int = SITE_CLOCK
    """The building whose broker delivered it."""
    offset: int = 0
    """The position in the input: the Kafka offset, or the line number in a replay."""
    retained: bool = False
    redelivered: bool = False
    """The broker had sent it before (MQTT's DUP flag)."""
    backlog: bool = False
    """The broker queued it while no subscriber was connected; newer messages may follow at once."""


class ClockTick(Struct, tag="tick", tag_field="kind", gc=False):
    """Advances event time: every message that `source` delivered before `at` precedes this record.

    There is one per source and UTC minute. Minutes in which sitewatch did not run have none.
    """

    at: float
    source: int = SITE_CLOCK
    connected: bool = True
    """False while the source's broker cannot be reached."""
    offset: int = 0
    """Its position in the input of ingest. Tells a resent tick from a clock that was set back."""


class RefreshRequest(Struct, tag="refresh", tag_field="kind"):
    """A request to rescore `factories` immediately, or all factories if it is empty."""

    at: float
    factories: tuple[str, ...] = ()


class UplinkNotice(Struct, tag="notice", tag_field="kind", gc=False):
    """Tells a partition of `uplinks` that another one received an uplink of `dev_eui` at `at`."""

    at: float
    dev_eui: str


ControlRecord = ClockTick | RefreshRequest | UplinkNotice
"""Any record of a raw topic that is not a message."""


class DeadLetter(Struct):
    """A rejected message. Its payload is the Kafka record's value; the rest goes in headers."""

    message: MqttMessage
    reason: str
    """A stable code, such as `invalid_json`."""
    detail: str


class FailureRecord(Struct, rename="camel", omit_defaults=True):
    """An entry of the errors topic: a flow that raised, or a record that a sink rejected."""

    component: str
    failed_at: float
    exception_type: str
    message: str
    room_id: int | None = None
    flow_id: str | None = None
    flow_name: str | None = None
    payload_updated_at: float | None = None
    record: str | None = None
