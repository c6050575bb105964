"""Reading stored scores."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from orchestrator.store import schema
from orchestrator.store.database import reads
from orchestrator.store.schema import IMPORTED, evaluations, scores


@dataclass(frozen=True)
class StoredScore:
    id: int
    signature: str
    scoring: dict[str, Any]  # for `ScoreSettings.build`
    metrics: frozenset[str]  # those that have statistics


@reads
def stored_scores(db: Connection, trial_id: str) -> dict[str, list[StoredScore]]:
    """By split, the scores under each signature."""
    rows = db.execute(
        select(evaluations.c.split, scores, schema.statistics.c.name)
        .select_from(evaluations.join(scores).join(schema.statistics))
        .where(evaluations.c.trial_id == trial_id, scores.c.signature != IMPORTED)
        .order_by(scores.c.id)
    ).all()
    found = defaultdict(list)
    for row in {row.id: row for row in rows}.values():
        names = frozenset(other.name for other in rows if other.id == row.id)
        found[row.split].append(StoredScore(row.id, row.signature, row.scoring, names))
    return found
