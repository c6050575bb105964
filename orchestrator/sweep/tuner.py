"""One Ray Tune experiment, whose Searcher hands out whatever job is next."""

import logging
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from ray.util.metrics import Gauge

from orchestrator.sweep.slots import Slots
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
    def __init__(self, slots: Slots, workspace: Parcel) -> None:
        super().__init__(slots)
        self._workspace = workspace

    def suggest(self, trial_id: str) -> Any:
        if work := self.slots.assign(trial_id):
            name = self.slots.dispatcher.progress.label(work.job)
            return {"name": name, "assignment": Parcel(work), "workspace": self._workspace}
        return Searcher.FINISHED if self.slots.idle else None

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        """Outcomes arrive through the callback, which is also told the error."""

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


class _Gauges(_Adapter, tune.Callback):
    """The sweep's progress as Ray metrics, for Prometheus."""

    def __init__(self, slots: Slots, sweep: str) -> None:
        super().__init__(slots)
        self._jobs = Gauge(
            "drgctl_jobs", "This run's jobs", ("sweep", "kind", "state")
        ).set_default_tags({"sweep": sweep})
        self._rate = Gauge(
            "drgctl_trials_per_minute", "Trials finished, over the whole run", ("sweep",)
        ).set_default_tags({"sweep": sweep})
        self._due = 0.0

    def on_step_end(self, *_: Any, **__: Any) -> None:
        progress = self.slots.dispatcher.progress
        if progress.elapsed < self._due:
            return
        self._due = progress.elapsed + 0.5
        for state, counts in progress.states().items():
            for kind in progress.total:
                self._jobs.set(counts[kind], {"kind": kind, "state": state})
        self._rate.set(60 * progress.done["decode"] / progress.elapsed)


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


def run_trials(sweep: str, slots: Slots, worker: Worker) -> None:
    """Run every job that is for workers. Slots are given back while other sweeps are awaited."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    workspace = Parcel(slots.dispatcher.workspace)
    while slots.wait_for_job():
        _fit(sweep, slots, worker, workspace)


def _fit(sweep: str, slots: Slots, worker: Worker, workspace: Parcel) -> None:
    each = slots.connection.allocation
    trainable = tune.with_parameters(JobTrainable, worker=worker)
    trainable = tune.with_resources(trainable, {"cpu": each.cpus, "gpu": each.gpus})
    # The dashboard shows this name, in place of those of Tune's wrappers.
    trainable.__name__ = trainable.__qualname__ = "DrgTrial"
    tune.Tuner(
        trainable,
        tune_config=tune.TuneConfig(
            search_alg=_Suggestions(slots, workspace),
            scheduler=_Steering(),
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: trial.config["name"],
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(slots.connection.scratch),
            callbacks=[_Events(slots), _Gauges(slots, sweep)],
            stop=_Finish(slots),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()


def _error_of(trial: TuneTrial) -> str:
    """The last line of Ray's account. Workers let no text of their own errors into it."""
    account = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
    return account.strip().rpartition("\n")[2] or "no cause was given"
