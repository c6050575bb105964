"""How far each sweep has got."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, select

from orchestrator.store.database import reads
from orchestrator.store.lineage import with_parts
from orchestrator.store.liveness import live_drivers
from orchestrator.store.schema import (
    LISTED,
    claims,
    evaluations,
    models,
    scores,
    sweep_trials,
    sweeps,
    trials,
)

STATES = ("queued", "running", "done", "failed")


@dataclass(frozen=True)
class Item:
    """A model or a trial. Work whose driver has died is queued again."""

    id: str
    state: str
    error: str | None
    progress: dict[str, Any] | None = None  # a training's step, steps and loss


@dataclass(frozen=True)
class SweepStatus:
    name: str
    metric: str
    started_at: datetime  # of its latest run
    live: bool
    models: list[Item]
    trials: list[Item]

    @property
    def state(self) -> str:
        left = {trial.state for trial in self.trials} - {"done"}
        if self.live:
            return "running"
        return "finished" if not left else "failed" if left == {"failed"} else "stopped"

    def summary(self) -> dict[str, Any]:
        """Its row in the list of sweeps."""
        return {
            "sweep": self.name,
            "started": self.started_at.isoformat(" ", "seconds"),
            "state": self.state,
            "models": len(self.models),
            "trials": len(self.trials),
            "metric": self.metric,
        }

    def counts(self) -> dict[str, Any]:
        """Its trials and models in each state, and their errors."""
        errors = [
            {f"{kind}_id": item.id, "error": item.error}
            for kind, items in (("model", self.models), ("trial", self.trials))
            for item in items
            if item.state == "failed"
        ]
        trained = {f"models_{state}": count for state, count in _tally(self.models).items()}
        row = {"sweep": self.name, "state": self.state, **_tally(self.trials)}
        return row | trained | {"errors": errors}


def _tally(items: Collection[Item]) -> dict[str, int]:
    counts = Counter(item.state for item in items)
    return {state: counts[state] for state in STATES}


@reads
def statuses(db: Connection) -> list[SweepStatus]:
    """The latest sweep comes first."""
    live = live_drivers(db)
    claimed = set(db.scalars(select(claims.c.job_id).where(claims.c.driver_id.in_(live))))

    def items(table: Table, ids: Any, *more: Any) -> list[Item]:
        query = select(*table.c["id", "state", "error"], *more)
        return [
            Item(key, "running" if key in claimed and state != "done" else state, *rest)
            for key, state, *rest in db.execute(query.where(table.c.id.in_(ids)).order_by("id"))
        ]

    # Outputs are stored before their scores, and a trial is not done without any.
    bare = select(evaluations.c.trial_id).outerjoin(scores).where(scores.c.id.is_(None))
    unscored = set(db.scalars(bare))
    found = []
    for sweep in db.execute(select(sweeps).order_by(-sweeps.c.turn)).all():
        listed = select(sweep_trials.c.trial_id).filter_by(sweep=sweep.name).where(LISTED)
        used = select(trials.c.model_id).where(trials.c.id.in_(listed))
        # SQLite's clock is in UTC, and does not say so.
        started = sweep.started_at.replace(tzinfo=sweep.started_at.tzinfo or UTC).astimezone()
        running = sweep.driver_id in live
        scoring = "running" if running else "queued"
        own = [
            replace(one, state=scoring) if one.state == "done" and one.id in unscored else one
            for one in items(trials, listed)
        ]
        trained = items(models, with_parts(used), models.c.progress)
        found.append(SweepStatus(sweep.name, sweep.metric, started, running, trained, own))
    return found
