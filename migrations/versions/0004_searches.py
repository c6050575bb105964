"""The trials of searches, and views of them and of each epoch's validation."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_SEARCH_TRIALS = """
    SELECT s.sweep, p.number, p.state, p.epochs AS epochs_run, w.metric, p.score, p.model_id,
           t.trial_id, p.error AS reason, p.settings
    FROM sweep_searches s
    JOIN sweeps w ON w.name = s.sweep
    JOIN search_points p ON p.search_id = s.search_id AND p.number <= s.trials
    LEFT JOIN sweep_trials t
        ON t.sweep = s.sweep AND t.trial_id = p.trial_id AND t.position IS NOT NULL
"""
_VALIDATION = """
    SELECT model_id, epoch, SUBSTR(j.key, 5) AS metric, CAST(j.value AS DOUBLE PRECISION) AS value
    FROM curves CROSS JOIN {} j WHERE SUBSTR(j.key, 1, 4) = 'val_'
"""
_PARTS = {"sqlite": "json_each(parts)", "postgresql": "json_each_text(CAST(parts AS JSON))"}


def upgrade() -> None:
    op.create_table(
        "sweep_searches",
        sa.Column("sweep", sa.Text, primary_key=True),
        sa.ForeignKeyConstraint(["sweep"], ["sweeps.name"], ondelete="CASCADE"),
        sa.Column("search_id", sa.Text, primary_key=True),
        sa.Column("trials", sa.Integer, nullable=False),
    )
    op.create_table(
        "search_points",
        sa.Column("search_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("point", sa.Text, nullable=False),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("model_id", sa.Text, sa.ForeignKey("models.id")),
        sa.Column("epochs", sa.Integer, nullable=False),
        sa.Column("score", sa.Double),
        sa.Column("rungs", sa.Text, nullable=False),
        sa.Column("trial_id", sa.Text),
        sa.CheckConstraint("state IN ('queued', 'done', 'stopped', 'failed')"),
    )
    op.execute(f"CREATE VIEW search_trials AS {_SEARCH_TRIALS}")
    parts = _PARTS[op.get_bind().dialect.name]
    op.execute(f"CREATE VIEW validation AS {_VALIDATION.format(parts)}")
