"""Running a plan: only what the store lacks, and no Ray at all when it lacks no trial."""

from collections.abc import Callable

from orchestrator.cluster.connection import Connection, Needs, connect
from orchestrator.cluster.resources import Request
from orchestrator.output import note
from orchestrator.store import Store, files
from orchestrator.store.sweep_writer import SweepWriter
from orchestrator.sweep.dispatch import Dispatcher
from orchestrator.sweep.ledger import Ledger
from orchestrator.sweep.missing import Missing, find_missing
from orchestrator.sweep.naming import check_name
from orchestrator.sweep.plan import Plan
from orchestrator.sweep.progress import Tracker
from orchestrator.sweep.scorekeeper import Scorekeeper
from workers import probe
from workers.storage import Location
from workers.worker import Worker


def run_sweep(
    plan: Plan,
    store: Store,
    request: Request,
    storage: Location | None,
    make_worker: Callable[..., Worker] = Worker,
) -> int:
    """Returns the number of trials left unfinished, as the store tells it."""
    check_name(plan, store)
    files.copy_borrowed(store, plan.models, storage)
    data, missing = plan.data, find_missing(plan, store)
    note(missing.summary(plan))
    with SweepWriter(store) as writer, Scorekeeper(plan, writer) as scorekeeper:
        if missing.needs_workers:
            storage = files.open_folder(store, storage)
            unfinished = storage / "unfinished"
            # Java takes about as long to start as Ray and a worker do.
            scorekeeper.warm_up()
            needs = Needs(len(plan.models), len(plan.trials), storage, plan.worker_paths())
            # A request that cannot be met is refused here, before the sweep's record changes.
            with connect(request, needs) as connection:
                scorekeeper.begin(missing)
                gpus, version = connection.allocation.gpus, request.address and probe.version()
                worker = make_worker(
                    data.train, data.splits, storage, unfinished, gpus, version, data.unlabelled
                )
                ledger = Ledger(plan, writer, scorekeeper, unfinished)
                if _run(missing, ledger, worker, connection):
                    scorekeeper.flush()
                    _run(find_missing(plan, store), ledger, worker, connection)
        else:
            scorekeeper.begin(missing)
        scorekeeper.wait()
    left = find_missing(plan, store)
    return len(left.trials) + len(left.baselines)


def _run(missing: Missing, ledger: Ledger, worker: Worker, connection: Connection) -> bool:
    """True if some jobs were put off, because a checkpoint must be rebuilt first."""
    from orchestrator.sweep.tuner import run_trials

    jobs = ledger.open(missing)
    with Tracker(jobs) as tracker:
        dispatcher = Dispatcher(jobs, ledger, tracker, connection)
        # Waiting inside Tune would keep an idle actor, whose slot the other sweep may need.
        while dispatcher.wait_for_work():
            run_trials(ledger.sweep, dispatcher, worker, connection)
    note(tracker.summary())
    return bool(ledger.damaged)
