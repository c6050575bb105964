"""Running a grid: only what the store lacks, and no Ray at all unless a job needs a worker."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from drg.registry import load_plugins
from orchestrator.cluster.connection import Workload, connect
from orchestrator.cluster.resources import ResourceOptions
from orchestrator.grid import load_grid
from orchestrator.output import note
from orchestrator.search.stages import describe_search, next_stage
from orchestrator.search.turns import SearchStore
from orchestrator.store import Store, files, open_store
from orchestrator.store.records import NewSweep, NewTrial
from orchestrator.store.slices import set_slices
from orchestrator.store.sweep_writer import SweepWriter
from orchestrator.sweep.dispatch import Dispatcher
from orchestrator.sweep.job_store import (
    BaselineStore,
    ClaimStore,
    DecodeStore,
    ExternalStore,
    JobStore,
    ModelStore,
    VoteStore,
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
type RunJobs = Callable[[Plan, Dispatcher], None]
type Workers = Callable[[Plan, Workspace], AbstractContextManager[RunJobs]]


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
    whole: Plan,
    store: Store,
    workers: Workers,
    storage: Location | None = None,
    on_round: Callable[[Dispatcher], None] = lambda _: None,
) -> Outcome:
    """`on_round` is shown each round's dispatcher, by which another thread can stop the sweep."""
    scores = ScoreStore(store, whole.train_reports)
    workspace = Workspace(whole.data, files.own_folder(store, storage))

    @cache
    def start_workers() -> RunJobs:
        files.open_folder(store, storage)
        return ray.enter_context(workers(whole, workspace))

    def run_stage(plan: Plan) -> Missing:
        files.copy_borrowed(store, plan.models, storage)
        missing = find_missing(plan, store, scores)
        note(missing.summary(plan))
        with started(_scoring(missing)):
            # A request that cannot be met is refused here, before the sweep's record changes.
            needed = any(job.resources.pool == WORKERS for job in missing.jobs.values())
            run_workers = start_workers() if needed else None
            split_ids = _record(plan, writer, scores)
            failed: set[str] = set()
            # A worker may find a checkpoint damaged. A second round then rebuilds it.
            for may_rebuild in (True, False):
                jobs = [job for job in missing.jobs.values() if job.id not in failed]
                stores = _job_stores(plan, missing, writer, workspace, split_ids, scores)
                progress = ProgressDisplay(jobs, plan.label)
                work = Dispatcher(jobs, stores, workspace, progress, may_rebuild)
                on_round(work)
                with progress, work:
                    if run_workers:
                        run_workers(plan, work)
                    if not (work.postponed or plan.searching):
                        ray.close()  # the last scores hold no GPU
                    work.wait()
                if jobs:
                    note(progress.summary())
                    missing, failed = find_missing(plan, store, scores), work.failed
                if not work.postponed:
                    break
        return missing

    with SweepWriter(store) as writer, ExitStack() as ray:
        if (plan := next_stage(whole, store)).searching:
            run_stage(plan)
            plan = next_stage(whole, store, last=True)
        # Whatever a trial lacks, it then lacks its scores too.
        unfinished = len({job.trial_id for job in _scoring(run_stage(plan))})
    if plan.search:
        note(describe_search(store, plan))
        unfinished += len(plan.search.left) or not plan.trials
    return Outcome(plan.grid.name, unfinished)


@contextmanager
def ray_workers(options: ResourceOptions, plan: Plan, workspace: Workspace) -> Iterator[RunJobs]:
    """The workers of a sweep that has a Ray connection to itself."""
    workload = Workload(*plan.size, workspace.storage, plan.worker_paths())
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
    models = plan.new_models()
    trials = [
        NewTrial(key, t.settings.resolved(), t.model_id) for key, t in plan.all_trials.items()
    ]
    trials += [
        NewTrial(key, b.settings, None, "shuffled" if b.parent_id else "baseline", b.parent_id)
        for key, b in plan.baselines.items()
    ]
    origin = grid_file(plan, writer.store), plan.data_id, plan.search
    writer.plan(NewSweep(grid.name, grid.document.text, grid.score, models, trials, *origin))
    ids = {name: writer.add_split(split, data.seen(split)) for name, split in data.scored.items()}
    for name, split_id in ids.items():
        set_slices(writer.store, split_id, data.slices.get(name, {}))
        for column, reason in scores.references(split_id, grid.score).undefined.items():
            note(f"The {name} split gets no {column} score: {reason}.")
    return ids


def _job_stores(
    plan: Plan,
    missing: Missing,
    writer: SweepWriter,
    workspace: Workspace,
    split_ids: Mapping[str, str],
    scores: ScoreStore,
) -> dict[str, JobStore]:
    """By kind of job. Models with a damaged checkpoint are queued again."""
    note_once = cache(note)
    models = ModelStore(writer, note_once, workspace.storage)
    for model_id, checkpoint in missing.damaged.items():
        models.reopen(model_id, checkpoint)
    trials: dict[str, JobStore] = {
        "decode": DecodeStore(writer, note_once, split_ids, models),
        "consensus": VoteStore(writer, note_once, split_ids),
        "baseline": BaselineStore(writer, note_once, split_ids),
    }
    return {
        **({"search": SearchStore(plan, models)} if plan.search else {}),
        "features": ClaimStore(writer),
        "train": models,
        **trials,
        "external": ExternalStore(writer, note_once, split_ids, trials),
        "score": scores,
    }


def _scoring(missing: Missing) -> list[Score]:
    return [job for job in missing.jobs.values() if isinstance(job, Score)]
