"""Create the initial schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "alarms",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("cleared_at", sa.Double()),
        sa.Column("recorded_at", sa.Double(), nullable=False),
        sa.Column("room_id", sa.BigInteger()),
        sa.Column("dev_eui", sa.Text()),
        sa.Column("building_id", sa.BigInteger()),
        sa.Column("factory_id", sa.Text()),
        sa.Column("flow_key", sa.Text()),
        sa.Column("metric", sa.Text()),
        sa.Column("acknowledged_at", sa.Double()),
        sa.Column("acknowledged_by", sa.BigInteger()),
        sa.Column("trace", sa.JSON(), nullable=False),
        sa.Column("clear_trace", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_alarms"),
    )
    op.create_index("ix_alarms_cleared_at", "alarms", ["cleared_at"])
    op.create_index("ix_alarms_dev_eui_opened_at", "alarms", ["dev_eui", "opened_at"])
    op.create_index("ix_alarms_opened_at", "alarms", ["opened_at"])
    op.create_index("ix_alarms_recorded_at", "alarms", ["recorded_at"])
    op.create_index("ix_alarms_room_id_opened_at", "alarms", ["room_id", "opened_at"])
    op.create_table(
        "aliases",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_aliases"),
    )
    op.create_table(
        "brokers",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("building_id", sa.BigInteger(), nullable=False),
        sa.Column("server_name", sa.Text(), nullable=False),
        sa.Column("broker_url", sa.Text(), nullable=False),
        sa.Column("username", sa.Text()),
        sa.Column("password", sa.Text()),
        sa.Column("topic", sa.JSON(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_brokers"),
        sa.UniqueConstraint("building_id", name="uq_brokers_building_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "flows",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("is_template", sa.Boolean(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text()),
        sa.Column("is_active", sa.Boolean(), nullable=False),
        sa.Column("measurement_types", sa.JSON(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("graph", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_flows"),
        sa.UniqueConstraint("is_template", "key", name="uq_flows_is_template_key"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_flows_is_active_id_revision", "flows", ["is_active", "id", "revision"])
    op.create_table(
        "ranges",
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("min", sa.Double()),
        sa.Column("max", sa.Double()),
        sa.PrimaryKeyConstraint("metric", name="pk_ranges"),
    )
    op.create_table(
        "rooms",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("building_id", sa.BigInteger()),
        sa.Column("muted_until", sa.Double()),
        sa.PrimaryKeyConstraint("id", name="pk_rooms"),
    )
    op.create_table(
        "site",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("part_revisions", sa.JSON(), nullable=False),
        sa.Column("given_file_digest", sa.Text()),
        sa.Column("applied_file_digest", sa.Text()),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("factories", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_site"),
    )
    op.create_table(
        "flow_rooms",
        sa.Column("flow_id", sa.BigInteger(), nullable=False),
        sa.Column("room_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["flow_id"], ["flows.id"], name="fk_flow_rooms_flow_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["room_id"], ["rooms.id"], name="fk_flow_rooms_room_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("flow_id", "room_id", name="pk_flow_rooms"),
    )
    op.create_index("ix_flow_rooms_room_id", "flow_rooms", ["room_id"])
    op.create_table(
        "schedules",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("flow_id", sa.BigInteger(), nullable=False),
        sa.Column("day_of_week", sa.Text(), nullable=False),
        sa.Column("start_time", sa.Text(), nullable=False),
        sa.Column("end_time", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["flow_id"], ["flows.id"], name="fk_schedules_flow_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_schedules"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_schedules_flow_id", "schedules", ["flow_id"])
    op.create_table(
        "sensors",
        sa.Column("dev_eui", sa.Text(), nullable=False),
        sa.Column("room_id", sa.BigInteger()),
        sa.Column("ranges", sa.JSON(none_as_null=True)),
        sa.Column("interval_sec", sa.Double()),
        sa.Column("muted_until", sa.Double()),
        sa.Column("building_id", sa.BigInteger()),
        sa.Column("context_room_id", sa.BigInteger()),
        sa.Column("device_name", sa.Text()),
        sa.Column("location", sa.Text()),
        sa.Column("point", sa.Text()),
        sa.Column("metrics", sa.JSON(none_as_null=True)),
        sa.Column("registered_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["room_id"], ["rooms.id"], name="fk_sensors_room_id", ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("dev_eui", name="pk_sensors"),
    )
    op.create_index("ix_sensors_building_id", "sensors", ["building_id"])
    op.create_index("ix_sensors_context_room_id", "sensors", ["context_room_id"])
    op.create_index("ix_sensors_room_id", "sensors", ["room_id"])
    has_ranges = sa.text("ranges IS NOT NULL")
    op.create_index(
        "ix_sensors_with_ranges",
        "sensors",
        ["dev_eui"],
        sqlite_where=has_ranges,
        postgresql_where=has_ranges,
    )
    op.execute(
        "INSERT INTO site (id, revision, part_revisions, timezone, factories) "
        "VALUES (1, 0, '{}', 'UTC', '[]')"
    )
