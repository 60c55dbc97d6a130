"""Add the severity of alarms, why they cleared, and closing by hand."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column(
        "alarms", sa.Column("severity", sa.Text(), nullable=False, server_default="warning")
    )
    op.add_column("alarms", sa.Column("clear_reason", sa.Text()))
    op.add_column("alarms", sa.Column("closed_by", sa.BigInteger()))
    op.add_column("alarms", sa.Column("is_close_pending", sa.Boolean()))
    op.create_index("ix_alarms_is_close_pending", "alarms", ["is_close_pending"])
    op.execute("UPDATE alarms SET severity = 'info' WHERE type = 'VENTILATION_RECOMMEND'")
    op.execute(
        "UPDATE alarms SET severity = 'critical' "
        "WHERE type IN ('BUILDING_SILENT', 'BROKER_UNREACHABLE')"
    )
