"""Deleting a sweep, with whatever only it has used."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, or_, select

from drg.errors import InputError
from orchestrator.store.database import writes
from orchestrator.store.lineage import with_parts
from orchestrator.store.liveness import live_drivers
from orchestrator.store.schema import (
    evaluations,
    models,
    search_points,
    splits,
    sweep_searches,
    sweep_trials,
    sweeps,
    trials,
)


@dataclass(frozen=True)
class Deleted:
    trials: int
    checkpoints: dict[str, str | None]  # by model, as stored; the caller removes them


@writes
def delete_sweep(db: Connection, name: str) -> Deleted:
    live = live_drivers(db)
    if db.scalar(select(sweeps.c.driver_id).filter_by(name=name)) in live:
        raise InputError(f"the sweep {name} is running; stop it first")
    db.execute(delete(sweeps).filter_by(name=name))
    # Sweeps remember every trial they have listed, so the unowned ones were this sweep's.
    unowned = delete(trials).where(trials.c.id.not_in(select(sweep_trials.c.trial_id)))
    count = db.execute(unowned).rowcount
    searched = select(sweep_searches.c.search_id)
    db.execute(delete(search_points).where(search_points.c.search_id.not_in(searched)))
    wanted = (models.c.id.in_(select(table.c.model_id)) for table in (trials, search_points))
    used = select(models.c.id).where(or_(*wanted)).correlate(None)
    unused = delete(models).where(models.c.id.not_in(with_parts(used)))
    freed = db.execute(unused.returning(models.c.id, models.c.checkpoint)).all()
    if not live:  # a running sweep stores its samples before any output refers to them
        db.execute(delete(splits).where(splits.c.id.not_in(select(evaluations.c.split_id))))
    return Deleted(count, {model.id: model.checkpoint for model in freed})
