"""Reading sweeps, models, trials and their samples."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Select, Table, select

from drg.data.samples import Image, Sample
from drg.errors import InputError, suggest
from orchestrator.store import schema
from orchestrator.store.database import Store, reads
from orchestrator.store.records import Kind
from orchestrator.store.schema import curves, evaluations, models, sweep_trials, sweeps, trials


@dataclass(frozen=True)
class Sweep:
    name: str
    grid: str
    metric: str
    scoring: dict[str, Any]  # for `ScoreSettings.build`
    file: str | None = None  # the grid's, as `Store.relative` gives it
    data_id: str | None = None


@dataclass(frozen=True)
class Work:
    id: str
    state: str  # "queued", "done" or "failed"
    error: str | None
    settings: dict[str, Any]
    weights: str | None
    seconds: float | None
    details: dict[str, Any] | None
    environment: dict[str, str] | None


@dataclass(frozen=True)
class Model(Work):
    base_id: str | None
    checkpoint: str | None  # an absolute path or a URI


@dataclass(frozen=True)
class Trial(Work):
    kind: Kind
    model_id: str | None
    parent_id: str | None


@dataclass(frozen=True)
class Evaluation:
    id: int
    trial_id: str
    split: str
    split_id: str


@reads
def all_sweeps(db: Connection) -> list[Sweep]:
    """The latest comes first."""
    return [Sweep(*row) for row in db.execute(_select(Sweep, sweeps).order_by(-sweeps.c.turn))]


def find_sweep(store: Store, name: str | None = None) -> Sweep:
    """The sweep of this name, or else the latest."""
    found = {sweep.name: sweep for sweep in all_sweeps(store)}
    if not found:
        raise InputError(f"the store {store.name} has no sweeps yet; run `drgctl sweep`")
    if name is not None and name not in found:
        raise InputError(f"there is no sweep {name}; {suggest(name, found)}")
    return next(iter(found.values())) if name is None else found[name]


def all_models(store: Store) -> dict[str, Model]:
    stored = store.read(lambda db: [Model(*row) for row in db.execute(_select(Model, models))])
    return {
        m.id: replace(m, checkpoint=m.checkpoint and store.locate(m.checkpoint)) for m in stored
    }


@reads
def all_trials(db: Connection, sweep: str | None = None) -> dict[str, Trial]:
    """Every trial, or a sweep's in the order of its grid."""
    query = _select(Trial, trials)
    if sweep is not None:
        query = query.join(sweep_trials).filter_by(sweep=sweep).where(schema.LISTED)
        query = query.order_by(sweep_trials.c.position)
    return {row.id: Trial(*row) for row in db.execute(query)}


@reads
def trial_ids(db: Connection) -> list[str]:
    return list(db.scalars(select(trials.c.id)))


def finished_models(store: Store) -> dict[str, Model]:
    return {key: model for key, model in all_models(store).items() if model.state == "done"}


def finished_trials(store: Store) -> dict[str, Trial]:
    return {key: trial for key, trial in all_trials(store).items() if trial.state == "done"}


@reads
def find_trial(db: Connection, prefix: str) -> Trial:
    """The one trial whose id starts with `prefix`."""
    starts = trials.c.id.startswith(prefix.lower(), autoescape=True)
    rows = db.execute(_select(Trial, trials).where(starts).order_by(trials.c.id).limit(6)).all()
    if not rows:
        raise InputError(f"no trial's id starts with {prefix}; `drgctl leaderboard` lists them")
    if len(rows) > 1:
        some = ", ".join(row.id for row in rows[:5]) + (", ..." if len(rows) > 5 else "")
        raise InputError(f"several trials' ids start with {prefix} ({some}); give more of the id")
    return Trial(*rows[0])


@reads
def trial_sweeps(db: Connection, trial_id: str) -> list[Sweep]:
    """The sweeps that have run a trial, the latest first."""
    listing = _select(Sweep, sweeps).join(sweep_trials).filter_by(trial_id=trial_id)
    return [Sweep(*row) for row in db.execute(listing.order_by(-sweeps.c.turn))]


@reads
def loss_curve(db: Connection, model_id: str) -> list[dict[str, Any]]:
    """Points with a step, an epoch, a loss and the loss's parts."""
    points = select(*curves.c["step", "epoch", "loss", "parts"]).filter_by(model_id=model_id)
    return [dict(row) for row in db.execute(points.order_by(curves.c.position)).mappings()]


@reads
def trial_evaluations(db: Connection, trial_id: str) -> dict[str, Evaluation]:
    """By split. A trial that has never finished has none."""
    rows = db.execute(_select(Evaluation, evaluations).filter_by(trial_id=trial_id))
    return {row.split: Evaluation(*row) for row in rows}


@reads
def evaluated(db: Connection, split: str, split_id: str) -> set[str]:
    """The trials that have outputs for these samples, under this name."""
    return set(db.scalars(select(evaluations.c.trial_id).filter_by(split=split, split_id=split_id)))


def find_evaluation(store: Store, trial_id: str, split: str) -> Evaluation:
    found = trial_evaluations(store, trial_id)
    if split not in found:
        reason = (
            f"no {split} split; {suggest(split, found)}"
            if found
            else "not finished; see `drgctl status`"
        )
        raise InputError(f"trial {trial_id} has {reason}")
    return found[split]


@reads
def split_samples(db: Connection, split_id: str) -> list[Sample]:
    columns = schema.samples.c
    rows = select(*columns["sample_id", "source", "reference", "group_id", "images"])
    return [
        Sample(
            key,
            source,
            target,
            group,
            tuple(Image(Path(i["path"]), i["digest"]) for i in images or ()),
        )
        for key, source, target, group, images in db.execute(
            rows.filter_by(split_id=split_id).order_by(columns.position)
        )
    ]


@reads
def seen_flags(db: Connection, split_id: str) -> list[bool | None]:
    """Whether each sample's source is in the training split, where that is known."""
    rows = select(schema.samples.c.seen).filter_by(split_id=split_id)
    return list(db.scalars(rows.order_by(schema.samples.c.position)))


@reads
def stored_candidates(db: Connection, evaluation_id: int) -> list[list[str] | None]:
    rows = select(schema.outputs.c.candidates).filter_by(evaluation_id=evaluation_id)
    return list(db.scalars(rows.order_by(schema.outputs.c.position)))


@reads
def stored_outputs(db: Connection, evaluation_id: int) -> list[str]:
    rows = select(schema.outputs.c.hypothesis).filter_by(evaluation_id=evaluation_id)
    return list(db.scalars(rows.order_by(schema.outputs.c.position)))


def _select(record: type[Any], table: Table) -> Select[*tuple[Any, ...]]:
    """The columns that are a record's fields."""
    return select(*(table.c[field.name] for field in fields(record)))
