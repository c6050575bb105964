"""The trials of searches, which are scored on validation alone."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from orchestrator.store.database import reads, storable, writes
from orchestrator.store.records import NewModel
from orchestrator.store.schema import search_points, sweep_searches

STATES = ("queued", "running", "done", "stopped", "failed")
ENDED = ("done", "stopped")  # a failed trial is run again


@dataclass(frozen=True)
class Tried:
    search_id: str
    number: int
    point: Mapping[str, Any]  # empty if no settings were left for it
    settings: Mapping[str, Mapping[str, Any]]  # the searched ones that apply, by section
    state: str = "queued"
    error: str | None = None  # or why it was stopped, unless at a rung
    model_id: str | None = None
    epochs: int = 0  # that it has trained
    score: float | None = None  # at its last rung, until it is done
    rungs: Sequence[Sequence[float | None] | None] = ()  # each one's score and loss, unless skipped
    trial_id: str | None = None  # once it has been a finalist


def job_id(search_id: str, number: int) -> str:
    return f"{search_id}-{number}"


def read_tried(db: Connection, search_id: str, size: int) -> dict[int, Tried]:
    """By number, those of the first `size` trials that have been drawn."""
    query = select(search_points).filter_by(search_id=search_id).order_by("number")
    rows = db.execute(query.where(search_points.c.number <= size)).mappings()
    return {row["number"]: Tried(**row) for row in rows}


tried = reads(read_tried)


def read_search(db: Connection, sweep: str) -> tuple[str, int]:
    """The id and the size of a sweep's search. The size is 0 if it has none."""
    query = select(*sweep_searches.c["search_id", "trials"]).filter_by(sweep=sweep)
    found = db.execute(query.where(sweep_searches.c.trials > 0)).first()
    return (found.search_id, found.trials) if found else ("", 0)


@reads
def of_sweep(db: Connection, sweep: str) -> list[Tried]:
    return list(read_tried(db, *read_search(db, sweep)).values())


@writes
def save(db: Connection, trial: Tried, models: Sequence[NewModel] = ()) -> None:
    from orchestrator.store.writing import add_models  # which readers must not pay for

    add_models(db, models)
    row = asdict(trial) | {"error": trial.error and storable(trial.error)}
    db.execute(delete(search_points).filter_by(search_id=trial.search_id, number=trial.number))
    db.execute(insert(search_points).values(row))
