"""Who owns files, sweep names and running jobs, and which code gave each score."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    identity = op.create_table("identity", sa.Column("token", sa.Text, primary_key=True))
    op.bulk_insert(identity, [{"token": uuid.uuid4().hex}])
    op.create_table("storages", sa.Column("location", sa.Text, primary_key=True))
    op.create_table(
        "claims",
        sa.Column("job_id", sa.Text, primary_key=True),
        sa.Column("driver_id", sa.Text, nullable=False),
    )
    op.create_table(
        "metric_versions",
        sa.Column("score_id", sa.Integer, primary_key=True),
        sa.ForeignKeyConstraint(["score_id"], ["scores.id"], ondelete="CASCADE"),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("headings", sa.Text, nullable=False),
        sa.Column("lower_is_better", sa.Boolean, nullable=False),
    )
    for table in ("models", "trials"):
        op.execute(f"UPDATE {table} SET state = 'queued' WHERE state = 'running'")
        op.drop_column(table, "driver_id")
    op.add_column("sweeps", sa.Column("file", sa.Text))
    op.add_column("sweeps", sa.Column("data_id", sa.Text))
