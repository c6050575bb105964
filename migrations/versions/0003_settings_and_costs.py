"""Views of settings and costs, and per-sample scores that can be read without their plugin."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# The JSON objects that hold a trial's settings.
_SECTIONS = """
    SELECT t.id AS trial_id, s.key AS section, CAST(s.value AS TEXT) AS content
    FROM trials t JOIN models m ON m.id = t.model_id CROSS JOIN json_each({model}) s
    UNION ALL SELECT id, 'decode', settings FROM trials
"""
_SETTINGS = {
    "sqlite": f"""
        SELECT trial_id, section, j.key AS setting,
               CASE WHEN j.type IN ('true', 'false') THEN j.type
                    ELSE CAST(j.value AS TEXT) END AS value,
               CASE WHEN j.type IN ('integer', 'real') THEN CAST(j.value AS REAL) END AS number
        FROM ({_SECTIONS.format(model="m.settings")}) sections CROSS JOIN json_each(content) j
    """,
    "postgresql": f"""
        SELECT trial_id, section, j.key AS setting, j.value #>> '{{}}' AS value,
               CASE WHEN json_typeof(j.value) = 'number'
                    THEN CAST(j.value #>> '{{}}' AS DOUBLE PRECISION) END AS number
        FROM ({_SECTIONS.format(model="CAST(m.settings AS JSON)")}) sections
        CROSS JOIN json_each(CAST(content AS JSON)) j
    """,
}
_DETAIL = {
    "sqlite": "json_extract({}.details, '$.{}')",
    "postgresql": "CAST({}.details AS JSON) ->> '{}'",
}
# An ensemble costs what its members do, and a later stage includes the one that it starts from.
_COSTS = """
    SELECT t.id AS trial_id, CAST(MAX({parameters}) AS BIGINT) AS parameters,
           SUM(s.seconds + COALESCE(b.seconds, 0)) AS train_seconds, MAX({device}) AS device,
           t.seconds AS decode_seconds
    FROM trials t
    LEFT JOIN models m ON m.id = t.model_id
    LEFT JOIN members e ON e.ensemble_id = m.id
    LEFT JOIN models s ON s.id = COALESCE(e.model_id, m.id)
    LEFT JOIN models b ON b.id = s.base_id
    WHERE t.state = 'done'
    GROUP BY t.id, t.seconds
"""


def upgrade() -> None:
    op.add_column("metric_versions", sa.Column("by_sample", sa.LargeBinary))
    dialect = op.get_bind().dialect.name
    detail = _DETAIL[dialect].format
    costs = _COSTS.format(parameters=detail("m", "parameters"), device=detail("s", "device"))
    op.execute(f"CREATE VIEW settings AS {_SETTINGS[dialect]}")
    op.execute(f"CREATE VIEW costs AS {costs}")
