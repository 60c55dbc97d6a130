"""Tables of the control store. A schema change needs a revision in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    }
)

_Serial = BigInteger().with_variant(Integer, "sqlite")
_HAS_RANGES = text("ranges IS NOT NULL")

site = Table(
    "site",  # a single row, which write transactions lock
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("part_revisions", JSON, nullable=False),
    Column("given_file_digest", Text),
    Column("applied_file_digest", Text),
    Column("timezone", Text, nullable=False),
    Column("factories", JSON, nullable=False),
    Column("installation_id", Text),
    Column("confirmed_revision", BigInteger),
    Column("max_deleted_room_id", BigInteger),
    Column("predates_id", Boolean, nullable=False, server_default=false()),
    Column("adoption_requested", Boolean, nullable=False, server_default=false()),
)

sections = Table(
    "sections",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("entries", JSON, nullable=False),
)

given_file_entries = Table(
    "given_file_entries",  # the site file that a worker was last given
    metadata,
    Column("kind", Text, primary_key=True),
    Column("entries", JSON, nullable=False),
)

ranges = Table(
    "ranges",
    metadata,
    Column("metric", Text, primary_key=True),
    Column("min", Double),
    Column("max", Double),
)

aliases = Table(
    "aliases",
    metadata,
    Column("key", Text, primary_key=True),
    Column("metric", Text, nullable=False),
)

brokers = Table(
    "brokers",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("building_id", BigInteger, nullable=False, unique=True),
    Column("server_name", Text, nullable=False),
    Column("broker_url", Text, nullable=False),
    Column("username", Text),
    Column("password", Text),
    Column("topic", JSON, nullable=False),
    Column("enabled", Boolean, nullable=False),
    sqlite_autoincrement=True,
)

rooms = Table(
    "rooms",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text),
    Column("building_id", BigInteger),
    Column("muted_until", Double),
    Column("mute_includes_critical", Boolean),
    Column("tags", JSON(none_as_null=True)),
    Column("parameters", JSON(none_as_null=True)),
)

sensors = Table(
    "sensors",
    metadata,
    Column("dev_eui", Text, primary_key=True),
    # Set by users:
    Column("room_id", BigInteger, ForeignKey("rooms.id", ondelete="SET NULL"), index=True),
    Column("ranges", JSON(none_as_null=True)),
    Column("interval_sec", Double),
    Column("muted_until", Double),
    Column("name", Text),
    Column("tags", JSON(none_as_null=True)),
    Column("profile", Text),
    Column("reference", Text),
    Column("replaced_by", Text),
    # Set from uplinks:
    Column("building_id", BigInteger, index=True),
    Column("context_room_id", BigInteger, index=True),
    Column("device_name", Text),
    Column("location", Text),
    Column("point", Text),
    Column("metrics", JSON(none_as_null=True)),
    Column("registered_at", Double),
    Column("lost_frame_count", BigInteger),
    Column("unmapped_keys", JSON(none_as_null=True)),
    Index(
        "ix_sensors_with_ranges", "dev_eui", sqlite_where=_HAS_RANGES, postgresql_where=_HAS_RANGES
    ),
)

flows = Table(
    "flows",  # includes templates, which share the id sequence
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("is_template", Boolean, nullable=False),
    Column("key", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("description", Text),
    Column("is_active", Boolean, nullable=False),
    Column("room_tags", JSON(none_as_null=True)),
    Column("sensor_tags", JSON(none_as_null=True)),
    Column("parameters", JSON(none_as_null=True)),
    Column("measurement_types", JSON, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    # JSON as text, decoded per flow so that a corrupt graph does not fail the whole query.
    Column("graph", Text, nullable=False),
    UniqueConstraint("is_template", "key"),
    Index(None, "is_active", "id", "revision"),
    sqlite_autoincrement=True,
)

flow_rooms = Table(
    "flow_rooms",
    metadata,
    Column("flow_id", BigInteger, ForeignKey("flows.id", ondelete="CASCADE"), primary_key=True),
    Column(
        "room_id",
        BigInteger,
        ForeignKey("rooms.id", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
)

schedules = Table(
    "schedules",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column(
        "flow_id",
        BigInteger,
        ForeignKey("flows.id", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    Column("day_of_week", Text, nullable=False),
    Column("start_time", Text, nullable=False),
    Column("end_time", Text, nullable=False),
    sqlite_autoincrement=True,
)

alarms = Table(
    "alarms",
    metadata,
    Column("id", Text, primary_key=True),
    Column("type", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("opened_at", Double, nullable=False, index=True),
    Column("cleared_at", Double, index=True),
    Column("recorded_at", Double, nullable=False, index=True),
    Column("room_id", BigInteger),
    Column("dev_eui", Text),
    Column("building_id", BigInteger),
    Column("factory_id", Text),
    Column("flow_key", Text),
    Column("metric", Text),
    Column("acknowledged_at", Double),
    Column("acknowledged_by", BigInteger),
    Column("acknowledged_by_name", Text),
    Column("acknowledgement_note", Text),
    Column("last_acknowledgement", JSON(none_as_null=True)),
    Column("trace", JSON, nullable=False),
    Column("clear_trace", JSON, nullable=False),
    Column("severity", Text, nullable=False, server_default="warning"),
    Column("clear_reason", Text),
    Column("closed_by", BigInteger),
    Column("is_close_pending", Boolean, index=True),
    Index(None, "room_id", "opened_at"),
    Index(None, "dev_eui", "opened_at"),
)

accounts = Table(
    "accounts",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),  # NULL: removed; the row keeps the id and name for history
    Column("created_at", Double, nullable=False),
)

credentials = Table(
    "credentials",  # sessions, API tokens and the setup code
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("secret_hash", Text, nullable=False, unique=True),
    Column("account_id", BigInteger, ForeignKey("accounts.id")),
    Column("name", Text),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    sqlite_autoincrement=True,
)

audit_log = Table(
    "audit_log",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("user_id", BigInteger),
    Column("user_name", Text),
    Column("action", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("details", JSON(none_as_null=True)),
    Column("address", Text),
    sqlite_autoincrement=True,
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("alarm_id", Text, nullable=False, index=True),
    Column("at", Double, nullable=False, index=True),
    Column("receiver", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("error", Text),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("created_at", Double, nullable=False, index=True),
    Column("response", Text),  # NULL while the request is in progress
)
