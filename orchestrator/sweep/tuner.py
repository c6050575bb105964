"""One Ray Tune experiment, whose Searcher hands out whatever job is next."""

import logging
import re
import sys
import time
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.logger import TBXLoggerCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from ray.util.metrics import Gauge

from orchestrator.cluster.resources import ResourceOptions
from orchestrator.sweep.slots import Share, Slots
from workers import probe
from workers.trainable import PROGRESS, RESULT, JobTrainable, Parcel
from workers.worker import Worker


class _Adapter:
    def __init__(self, slots: Slots) -> None:
        super().__init__()
        self.slots = slots

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles these to disk, and the slots reach report text and the store's URL.
        return {}


class _Suggestions(_Adapter, Searcher):
    """Tune keeps every trial's config to its end, so parcels are emptied once they are used."""

    def __init__(self, slots: Slots) -> None:
        super().__init__(slots)
        self._workspaces: dict[Share, Parcel] = {}
        self._assignments: dict[str, Parcel] = {}

    def suggest(self, trial_id: str) -> Any:
        for ended in self._workspaces.keys() - self.slots.shares:
            self._workspaces.pop(ended).empty()
        if (work := self.slots.assign(trial_id)) is None:
            return Searcher.FINISHED if self.slots.idle else None
        share, job = self.slots.out[trial_id]
        if share not in self._workspaces:
            self._workspaces[share] = Parcel(share.work.workspace)
        self._assignments[trial_id] = Parcel(work)
        return {
            **job.config,
            "sweep": share.sweep,
            "job": str(job),
            "name": f"{share.sweep}: {share.work.progress.label(job)}",
            "assignment": self._assignments[trial_id],
            "workspace": self._workspaces[share],
        }

    def on_trial_complete(self, trial_id: str, *_: Any, **__: Any) -> None:
        """Outcomes arrive through the callback, which is also told the error."""
        if parcel := self._assignments.pop(trial_id, None):
            parcel.empty()

    def save(self, checkpoint_path: str) -> None:
        """A new run starts from the store."""


class _Events(_Adapter, tune.Callback):
    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.slots.started(trial.trial_id)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        if PROGRESS in result:
            self.slots.advanced(trial.trial_id, result.pop(PROGRESS))
        if RESULT in result:
            self.slots.answered(trial.trial_id, result.pop(RESULT).pop())

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.slots.freed(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.slots.freed(trial.trial_id, _error_of(trial))

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        # A job's thread cannot be stopped, so its process is.
        if abandoned := self.slots.abandoned():
            for trial in trials:
                if trial.trial_id in abandoned and trial.temporary_state.ray_actor:
                    ray.kill(trial.temporary_state.ray_actor)


class _Gauges(_Adapter, tune.Callback):
    """Each sweep's progress as Ray metrics, for Prometheus."""

    def __init__(self, slots: Slots) -> None:
        super().__init__(slots)
        self._jobs = Gauge("drgctl_jobs", "This run's jobs", ("sweep", "kind", "state"))
        self._rate = Gauge(
            "drgctl_trials_per_minute", "Trials finished, over the whole run", ("sweep",)
        )
        self._due = 0.0

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + 0.5
        for share in self.slots.shares[:]:
            progress, tags = share.work.progress, {"sweep": share.sweep}
            for state, counts in progress.states().items():
                for kind in progress.total:
                    self._jobs.set(counts[kind], tags | {"kind": kind, "state": state})
            self._rate.set(60 * progress.done["decode"] / progress.elapsed, tags)


class _TensorBoard(TBXLoggerCallback):
    """Tune's own logger, writing to FOLDER/SWEEP/JOB in place of Tune's scratch folder."""

    def __init__(self, folder: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._folder = Path(folder).expanduser()

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def log_trial_start(self, trial: TuneTrial) -> None:
        # A sweep's name may be any text, such as "..".
        parts = (re.sub(r"^\.|[^\w.-]", "_", trial.config[key]) for key in ("sweep", "job"))
        self._trial_writer[trial] = self._summary_writer_cls(str(self._folder.joinpath(*parts)))
        self._trial_result[trial] = {}


class _Steering(FIFOScheduler):
    """Gives a freed actor the trial that was suggested for it, whose model it has loaded.

    Tune would give it the oldest waiting trial, and cancel the actor that was starting for that
    one. With short trials, no second actor would ever finish starting.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._suggested: TuneTrial | None = None

    def on_trial_add(self, tune_controller: Any, trial: TuneTrial) -> None:
        self._suggested = self._suggested or trial

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        trial, self._suggested = self._suggested, None
        return trial


class _Finish(_Adapter, tune.Stopper):
    """Spares the second that Tune sleeps before it believes a Searcher that has finished."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.slots.idle


def run_trials(slots: Slots, options: ResourceOptions) -> None:
    """Run every job that is for workers. Slots are given back while other drivers are awaited."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    while slots.wait_for_job():
        # Tune's loop gives up the interpreter many times a step, and must get it back promptly.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(0.0005)
        slots.has_workers = True
        try:
            _fit(slots, options)
        finally:
            slots.has_workers = False
            sys.setswitchinterval(interval)


def _fit(slots: Slots, options: ResourceOptions) -> None:
    each = slots.connection.allocation
    worker = Worker(each.gpus, options.address and probe.version())
    # After the events, which take all report text out of a result.
    loggers = [_TensorBoard(options.tensorboard)] if options.tensorboard else []
    trainable = tune.with_parameters(JobTrainable, worker=worker)
    trainable = tune.with_resources(trainable, {"cpu": each.cpus, "gpu": each.gpus})
    # The dashboard shows this name, in place of those of Tune's wrappers.
    trainable.__name__ = trainable.__qualname__ = "DrgTrial"
    tune.Tuner(
        trainable,
        tune_config=tune.TuneConfig(
            search_alg=_Suggestions(slots),
            scheduler=_Steering(),
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: trial.config["name"],
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(slots.connection.scratch),
            callbacks=[_Events(slots), _Gauges(slots), *loggers],
            stop=_Finish(slots),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()


def _error_of(trial: TuneTrial) -> str:
    """The last line of Ray's account. Workers let no text of their own errors into it."""
    account = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
    return account.strip().rpartition("\n")[2] or "no cause was given"
