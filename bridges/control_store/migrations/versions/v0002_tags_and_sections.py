"""Add names, tags and parameters, JSON sections, and the entries of the workers' site file."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table_name, column_names in {
        "rooms": ("tags", "parameters"),
        "sensors": ("tags",),
        "flows": ("room_tags", "sensor_tags", "parameters"),
    }.items():
        for column_name in column_names:
            op.add_column(table_name, sa.Column(column_name, sa.JSON(none_as_null=True)))
    for column_name in ("name", "profile", "reference", "replaced_by"):
        op.add_column("sensors", sa.Column(column_name, sa.Text()))
    for table_name in ("sections", "given_file_entries"):
        op.create_table(
            table_name,
            sa.Column("kind", sa.Text(), nullable=False),
            sa.Column("entries", sa.JSON(), nullable=False),
            sa.PrimaryKeyConstraint("kind", name=f"pk_{table_name}"),
        )
