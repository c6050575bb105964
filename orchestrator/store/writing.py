"""The steps of the transactions that store plans, samples and outputs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, func, insert, select, update

from drg.data.samples import Sample
from drg.metrics import ScoreSettings, count_units
from orchestrator.store import schema
from orchestrator.store.database import Store, insert_many, storable
from orchestrator.store.records import NewModel, NewSweep, NewTrial, SplitResult, TrialResult
from orchestrator.store.schema import (
    evaluations,
    models,
    sweep_searches,
    sweep_trials,
    sweeps,
    trials,
)
from orchestrator.store.scores import score_rows, write_scores
from workers.ids import content_id


def plan(db: Connection, sweep: NewSweep, driver_id: str | None = None) -> None:
    """Create a sweep or replace its trials. Imported systems stay, since no grid lists them."""
    row = {
        "turn": (db.scalar(select(func.max(sweeps.c.turn))) or 0) + 1,
        "grid": sweep.grid,
        "metric": sweep.score.metric,
        "scoring": _score_section(sweep.score),
        "driver_id": driver_id,
        "started_at": func.now(),
        "file": sweep.file,
        "data_id": sweep.data_id,
    }
    if not db.execute(update(sweeps).where(sweeps.c.name == sweep.name).values(row)).rowcount:
        db.execute(insert(sweeps).values(name=sweep.name, **row))
    db.execute(update(sweep_searches).filter_by(sweep=sweep.name).values(trials=0))
    if search := sweep.search:
        db.execute(delete(sweep_searches).filter_by(sweep=sweep.name, search_id=search.id))
        insert_many(db, sweep_searches, [(sweep.name, search.id, search.trials)])
        for number, trial_id in search.finalists.items():
            point = update(schema.search_points).filter_by(search_id=search.id, number=number)
            db.execute(point.values(trial_id=trial_id))
    add_models(db, sweep.models)
    planned = select(trials.c.id).where(trials.c.kind != "imported")
    ours = (sweep_trials.c.sweep == sweep.name) & sweep_trials.c.trial_id.in_(planned)
    db.execute(update(sweep_trials).where(ours).values(position=None))
    add_trials(db, sweep.name, sweep.trials)


def add_models(db: Connection, added: Sequence[NewModel]) -> None:
    bases_first = sorted(added, key=lambda model: model.base_id is not None)
    _queue(db, models, [_model_row(model) for model in bases_first])
    links = {(model.id, member) for model in added for member in model.member_ids}
    insert_many(db, schema.members, links.difference(db.execute(select(schema.members)).all()))


def add_trials(db: Connection, sweep: str, added: Sequence[NewTrial]) -> None:
    _queue(db, trials, [_trial_row(trial) for trial in added])
    listed = select(sweep_trials.c.trial_id, sweep_trials.c.position).filter_by(sweep=sweep)
    places = dict(db.execute(listed).all())
    start = 1 + max(filter(None, places.values()), default=0)
    places |= {trial.id: position for position, trial in enumerate(added, start)}
    db.execute(delete(sweep_trials).filter_by(sweep=sweep))
    insert_many(db, sweep_trials, ((sweep, *place) for place in places.items()))


def split_id_of(samples: Sequence[Sample], seen: Sequence[bool] | None) -> str:
    digests = [[image.digest for image in sample.images] for sample in samples]
    return content_id(_sample_rows(samples, seen), digests)


def _sample_rows(samples: Sequence[Sample], seen: Sequence[bool] | None) -> list[tuple[Any, ...]]:
    flags = [None] * len(samples) if seen is None else [bool(flag) for flag in seen]
    return [
        (*map(storable, (s.id, s.source, s.target)), s.group and storable(s.group), flag)
        for s, flag in zip(samples, flags, strict=True)
    ]


def add_split(store: Store, samples: Sequence[Sample], seen: Sequence[bool] | None = None) -> str:
    """Store evaluation samples, unless they are there, and return their id."""
    rows, split_id = _sample_rows(samples, seen), split_id_of(samples, seen)
    groups = [sample.group for sample in samples]
    split = {"n": len(rows), "units": count_units(groups), "grouping_id": content_id(*groups)}
    images = [
        json.dumps([{"path": str(i.path), "digest": i.digest} for i in s.images])
        if s.images
        else None
        for s in samples
    ]

    def work(db: Connection) -> None:
        if not db.scalar(select(schema.splits.c.id).where(schema.splits.c.id == split_id)):
            db.execute(insert(schema.splits).values(id=split_id, **split))
        elif any(images):  # they may have moved
            db.execute(delete(schema.samples).where(schema.samples.c.split_id == split_id))
        else:
            return
        whole = ((split_id, i, *row, images[i]) for i, row in enumerate(rows))
        insert_many(db, schema.samples, whole)

    store.write(work)
    return split_id


def finish_trial(store: Store, trial_id: str, result: TrialResult) -> None:
    """Store all of a trial's rows. Of two sweeps that ran it, the first is kept."""
    done = {
        "weights": result.weights,
        "seconds": result.seconds,
        "details": dict(result.details),
        "environment": dict(result.environment),
    }
    rows = {
        split: score_rows(store, part.split_id, part.scores)
        for split, part in result.splits.items()
        if part.scores
    }

    def work(db: Connection) -> None:
        if not finish(db, trials, trial_id, done):
            return
        # A reopened trial kept its old outputs until now.
        derived = trials.c.parent_id == trial_id
        stale = select(trials.c.id).where((trials.c.id == trial_id) | derived)
        db.execute(delete(evaluations).where(evaluations.c.trial_id.in_(stale)))
        db.execute(update(trials).where(derived).values(state="queued"))
        for split, part in result.splits.items():
            key = add_evaluation(db, trial_id, split, part)
            if split in rows:
                write_scores(db, key, rows[split])

    store.write(work)


def finish_external(store: Store, job_id: str, trial_id: str, name: str, part: SplitResult) -> None:
    """Add an external set's outputs to a finished trial, in place of any for other samples."""

    def work(db: Connection) -> None:
        db.execute(delete(schema.claims).filter_by(job_id=job_id))
        own = {"trial_id": trial_id, "split": name}
        if db.scalar(select(evaluations.c.split_id).filter_by(**own)) != part.split_id:
            db.execute(delete(evaluations).filter_by(**own))
            add_evaluation(db, trial_id, name, part)

    store.write(work)


def finish(db: Connection, table: Table, key: str, values: Mapping[str, Any]) -> bool:
    """Mark a model or trial as done. False if it already was."""
    db.execute(delete(schema.claims).filter_by(job_id=key))
    unfinished = update(table).where(table.c.id == key, table.c.state != "done")
    done = unfinished.values(state="done", error=None, finished_at=func.now(), **values)
    return bool(db.execute(done).rowcount)


def add_evaluation(db: Connection, trial_id: str, split: str, part: SplitResult) -> int:
    n = db.scalar(select(schema.splits.c.n).where(schema.splits.c.id == part.split_id))
    if n != len(part.outputs):
        raise ValueError(f"{len(part.outputs)} outputs for a split of {n} samples")
    row = insert(evaluations).values(trial_id=trial_id, split=split, split_id=part.split_id)
    key = db.execute(row.returning(evaluations.c.id)).scalar_one()
    encode = json.JSONEncoder(ensure_ascii=False).encode
    candidates = [
        encode(list(map(storable, texts))) if texts else None
        for texts in part.candidates or [()] * n
    ]
    pairs = zip(part.outputs, candidates, strict=True)
    insert_many(db, schema.outputs, ((key, i, storable(t), c) for i, (t, c) in enumerate(pairs)))
    return int(key)


def _queue(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Add the work that is new, and give the failed another turn."""
    states = {row.id: row.state for row in db.execute(select(table.c.id, table.c.state))}
    if new := {row["id"]: row | {"state": "queued"} for row in rows if row["id"] not in states}:
        db.execute(insert(table), list(new.values()))
    if failed := [{"key": row["id"]} for row in rows if states.get(row["id"]) == "failed"]:
        again = update(table).where(table.c.id == bindparam("key"))
        db.execute(again.values(state="queued", error=None), failed)


def _score_section(score: ScoreSettings) -> dict[str, Any]:
    """As a grid would give it, so that `rescore` can add the same metrics to other outputs."""
    lists: dict[str, dict[Any, None]] = {}
    for metric in score.extra:
        for key, value in {"metrics": metric.name, **metric.in_effect()}.items():
            lists.setdefault(key, {})[value] = None
    return score.resolved() | {key: list(values) for key, values in lists.items()}


def _model_row(model: NewModel) -> dict[str, Any]:
    train = model.settings.get("train", {})
    return {
        "id": model.id,
        "base_id": model.base_id,
        "settings": {section: dict(values) for section, values in model.settings.items()},
        "beta": train.get("beta"),
        "seed": train.get("seed"),
    }


def _trial_row(trial: NewTrial) -> dict[str, Any]:
    return {
        "id": trial.id,
        "kind": trial.kind,
        "model_id": trial.model_id,
        "parent_id": trial.parent_id,
        "settings": dict(trial.settings),
        "decoder": trial.settings["decoder"],
        "rho": trial.settings.get("rho"),
    }
