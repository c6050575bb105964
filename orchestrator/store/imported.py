"""Storing the outputs of systems that were run elsewhere."""

from sqlalchemy import Connection, delete, select

from drg.errors import InputError
from orchestrator.store import writing
from orchestrator.store.database import Store, reads, storable, writes
from orchestrator.store.records import NewSweep, NewTrial, SplitResult
from orchestrator.store.schema import LISTED, evaluations, outputs, sweep_trials, sweeps, trials
from orchestrator.store.scores import ScoreRows, score_rows, write_scores
from orchestrator.store.slices import set_slices
from workers.ids import content_id


@reads
def sweep_split(db: Connection, sweep: str, split: str) -> str | None:
    """The id of the samples that a sweep is scored on."""
    found: str | None = db.scalar(
        select(evaluations.c.split_id)
        .select_from(evaluations.join(trials).join(sweep_trials))
        .where(sweep_trials.c.sweep == sweep, LISTED, evaluations.c.split == split)
        .order_by(trials.c.kind == "imported")  # which may be of an earlier grid's data
        .limit(1)
    )
    return found


def save_system(
    store: Store, sweep: str, name: str, split: str, result: SplitResult, replace: bool
) -> str:
    """Add one split of a named system to a sweep, which is created if need be."""
    assert result.scores, "an imported system is scored before it is stored"
    rows = score_rows(store, result.split_id, result.scores)
    trial_id = _save_system(store, sweep, name, split, result, rows, replace)
    set_slices(store, result.split_id)
    return trial_id


@writes
def _save_system(
    db: Connection,
    sweep: str,
    name: str,
    split: str,
    result: SplitResult,
    rows: ScoreRows,
    replace: bool,
) -> str:
    if not db.scalar(select(sweeps.c.name).filter_by(name=sweep)):
        writing.plan(db, NewSweep(sweep, "", rows.scores.settings))
    trial = NewTrial(content_id(sweep, name), {"decoder": name}, kind="imported")
    writing.add_trials(db, sweep, [trial])
    writing.finish(db, trials, trial.id, {})
    if old := db.execute(select(evaluations).filter_by(trial_id=trial.id, split=split)).first():
        texts = select(outputs.c.hypothesis).filter_by(evaluation_id=old.id)
        same = list(db.scalars(texts.order_by(outputs.c.position))) == [
            *map(storable, result.outputs)
        ]
        if same and old.split_id == result.split_id:
            write_scores(db, old.id, rows)
            return trial.id
        if not replace:
            raise InputError(
                f"the sweep {sweep} already has other {split} outputs named {name}; "
                "choose another --name, or add --replace"
            )
        db.execute(delete(evaluations).filter_by(id=old.id))
    write_scores(db, writing.add_evaluation(db, trial.id, split, result), rows)
    return trial.id
