"""Add each sensor's count of lost frames."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("sensors", sa.Column("lost_frame_count", sa.BigInteger()))
