"""Give the store the id of its installation."""

import secrets

import sqlalchemy as sa
from alembic import context, op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("site", sa.Column("installation_id", sa.Text()))
    op.add_column("site", sa.Column("confirmed_revision", sa.BigInteger()))
    for name in ("predates_id", "adoption_requested"):
        op.add_column(
            "site", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.execute(
        sa.text("UPDATE site SET installation_id = :id, predates_id = :predates_id").bindparams(
            id=secrets.token_hex(8), predates_id=not context.config.attributes["is_new_store"]
        )
    )
