"""Which files a store owns, which grid owns a sweep's name, and who is running a job."""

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
    op.add_column("sweeps", sa.Column("file", sa.Text))
    op.add_column("sweeps", sa.Column("data_id", sa.Text))
