"""Scores on slices of a split."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_SLICES = """
    SELECT e.trial_id, e.split, NULLIF(s.signature, '') AS signature, l.name AS slice, l.level,
           l.n, m.name AS metric, m.value, m.low, m.high
    FROM slice_measures m
    JOIN slice_levels l ON l.id = m.level_id
    JOIN scores s ON s.id = m.score_id
    JOIN evaluations e ON e.id = s.evaluation_id
"""


def upgrade() -> None:
    op.add_column("splits", sa.Column("labeller", sa.Text))
    op.create_table(
        "slice_levels",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(n, sa.Text, nullable=False) for n in ("split_id", "name", "level")),
        sa.Column("n", sa.Integer, nullable=False),
        sa.Column("positions", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["split_id"], ["splits.id"], ondelete="CASCADE"),
        sa.UniqueConstraint("split_id", "name", "level"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "slice_measures",
        sa.Column("score_id", sa.Integer, primary_key=True),
        sa.Column("level_id", sa.Integer, primary_key=True, index=True),
        sa.Column("name", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Double) for name in ("value", "low", "high")),
        sa.Column("draws", sa.LargeBinary),
        sa.ForeignKeyConstraint(["score_id"], ["scores.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["level_id"], ["slice_levels.id"], ondelete="CASCADE"),
    )
    op.execute(f"CREATE VIEW slices AS {_SLICES}")
