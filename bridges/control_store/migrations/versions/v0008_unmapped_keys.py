"""Add the keys of each sensor's payloads that gave no metric."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("sensors", sa.Column("unmapped_keys", sa.JSON(none_as_null=True)))
