"""Add the notification timeline, details of acknowledgements, and critical room mutes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("rooms", sa.Column("mute_includes_critical", sa.Boolean()))
    op.add_column("alarms", sa.Column("acknowledged_by_name", sa.Text()))
    op.add_column("alarms", sa.Column("acknowledgement_note", sa.Text()))
    op.add_column("alarms", sa.Column("last_acknowledgement", sa.JSON(none_as_null=True)))
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("alarm_id", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("receiver", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
    )
    op.create_index("ix_deliveries_alarm_id", "deliveries", ["alarm_id"])
    op.create_index("ix_deliveries_at", "deliveries", ["at"])
