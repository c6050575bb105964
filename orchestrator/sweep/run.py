"""Running a grid: only what the store lacks, and no Ray at all unless a job needs a worker."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

from drg.registry import load_plugins
from orchestrator.cluster.connection import Workload, connect
from orchestrator.cluster.resources import ResourceOptions
from orchestrator.grid import load_grid
from orchestrator.output import note
from orchestrator.store import Store, files, open_store
from orchestrator.store.records import NewModel, NewSweep, NewTrial
from orchestrator.store.sweep_writer import SweepWriter
from orchestrator.sweep.dispatch import Dispatcher
from orchestrator.sweep.job_store import (
    BaselineStore,
    ClaimStore,
    DecodeStore,
    JobStore,
    ModelStore,
)
from orchestrator.sweep.missing import Missing, find_missing
from orchestrator.sweep.naming import check_names, grid_file
from orchestrator.sweep.plan import Plan, make_plan
from orchestrator.sweep.progress import ProgressDisplay
from orchestrator.sweep.scoring import ScoreStore, started
from orchestrator.sweep.slots import Share, Slots
from workers.jobs.base import WORKERS, Workspace
from workers.jobs.score import Score
from workers.storage import Location

# Runs all of a dispatcher's jobs for workers, and returns when they have ended.
RunJobs: TypeAlias = Callable[[Plan, Dispatcher], None]
Workers: TypeAlias = Callable[[Plan, Workspace], AbstractContextManager[RunJobs]]


@dataclass(frozen=True)
class Outcome:
    name: str  # the sweep's
    unfinished: int  # trials that lack their outputs or a score


def run_grid(
    grid: str | os.PathLike[str] | Mapping[str, Any],
    *,
    db: str | os.PathLike[str] | None = None,
    storage: str | os.PathLike[str] | None = None,
    plugins: Iterable[str | Path] = (),
    **resources: Any,
) -> Outcome:
    """`drgctl sweep` as a function. `resources` are the fields of `ResourceOptions`."""
    options = ResourceOptions(**resources)
    location = Location.parse(os.fspath(storage)) if storage else None
    load_plugins(plugins)
    plan = make_plan(load_grid(grid if isinstance(grid, Mapping) else Path(grid)))
    with open_store(os.fspath(db) if db else None, create=True) as store:
        check_names([plan], store)
        return run_sweep(plan, store, partial(ray_workers, options), location)


def run_sweep(
    plan: Plan,
    store: Store,
    workers: Workers,
    storage: Location | None = None,
    on_round: Callable[[Dispatcher], None] = lambda _: None,
) -> Outcome:
    """`on_round` is shown each round's dispatcher, by which another thread can stop the sweep."""
    files.copy_borrowed(store, plan.models, storage)
    scores = ScoreStore(store, plan.train_reports)
    missing = find_missing(plan, store, scores)
    note(missing.summary(plan))
    workspace = Workspace(plan.data, files.own_folder(store, storage))
    with SweepWriter(store) as writer, started(_scoring(missing)), ExitStack() as ray:
        run_workers = None
        if any(job.resources.pool == WORKERS for job in missing.jobs.values()):
            files.open_folder(store, storage)
            # A request that cannot be met is refused here, before the sweep's record changes.
            run_workers = ray.enter_context(workers(plan, workspace))
        split_ids = _record(plan, writer, scores)
        failed: set[str] = set()
        # A worker may find a checkpoint damaged. A second round then rebuilds it.
        for may_rebuild in (True, False):
            _reopen_damaged(missing, writer)
            jobs = [job for job in missing.jobs.values() if job.id not in failed]
            stores = _job_stores(writer, workspace, split_ids, scores)
            progress = ProgressDisplay(jobs, plan.label)
            work = Dispatcher(jobs, stores, workspace, progress, writer.report, may_rebuild)
            on_round(work)
            with progress, work:
                if run_workers:
                    run_workers(plan, work)
                if not work.postponed:
                    ray.close()  # the last scores hold no GPU
                work.wait()
            if jobs:
                note(progress.summary())
                missing, failed = find_missing(plan, store, scores), work.failed
            if not work.postponed:
                break
    # Whatever a trial lacks, it then lacks its scores too.
    return Outcome(plan.grid.name, len({job.trial_id for job in _scoring(missing)}))


@contextmanager
def ray_workers(options: ResourceOptions, plan: Plan, workspace: Workspace) -> Iterator[RunJobs]:
    """The workers of a sweep that has a Ray connection to itself."""
    workload = Workload(len(plan.models), len(plan.trials), workspace.storage, plan.worker_paths())
    with connect(options, workload) as connection:
        from orchestrator.sweep.tuner import run_trials  # Ray reads its settings as it is imported

        def run(plan: Plan, work: Dispatcher) -> None:
            slots = Slots(connection)
            with slots.serving(Share(plan, work, connection.allocation)):
                run_trials(slots, options)

        yield run


def _record(plan: Plan, writer: SweepWriter, scores: ScoreStore) -> dict[str, str]:
    """Store the plan and its evaluation samples. Returns each split's id."""
    grid, data = plan.grid, plan.data
    models = [
        NewModel(key, model.recipe.resolved(), model.base_id, model.member_ids)
        for key, model in plan.models.items()
    ]
    trials = [NewTrial(key, t.settings.resolved(), t.model.id) for key, t in plan.trials.items()]
    trials += [
        NewTrial(key, b.settings, None, "shuffled" if b.parent_id else "baseline", b.parent_id)
        for key, b in plan.baselines.items()
    ]
    origin = grid_file(plan, writer.store), plan.data_id
    writer.plan(NewSweep(grid.name, grid.document.text, grid.score, models, trials, *origin))
    ids = {name: writer.add_split(split, data.seen(split)) for name, split in data.splits.items()}
    for name, split_id in ids.items():
        for column, reason in scores.references(split_id, grid.score).undefined.items():
            note(f"The {name} split gets no {column} score: {reason}.")
    return ids


def _reopen_damaged(missing: Missing, writer: SweepWriter) -> None:
    for model_id, checkpoint in missing.damaged.items():
        note(f"The checkpoint {checkpoint.location} is missing or damaged; rebuilding it.")
        writer.reopen_model(model_id, checkpoint.weights)
        files.remove_checkpoints(writer.store, [checkpoint.location])


def _job_stores(
    writer: SweepWriter, workspace: Workspace, split_ids: Mapping[str, str], scores: ScoreStore
) -> dict[str, JobStore]:
    """By kind of job."""
    note_once = cache(note)
    models = ModelStore(writer, note_once, workspace.storage)
    return {
        "features": ClaimStore(writer),
        "train": models,
        "decode": DecodeStore(writer, note_once, split_ids, models),
        "baseline": BaselineStore(writer, note_once, split_ids),
        "score": scores,
    }


def _scoring(missing: Missing) -> list[Score]:
    return [job for job in missing.jobs.values() if isinstance(job, Score)]
