"""The Ray Tune side of a worker. One actor serves job after job."""

import pickle
import threading
from queue import SimpleQueue
from typing import Any, Self

import ray
from ray import tune
from ray._raylet import setproctitle  # type: ignore[attr-defined]

from drg.errors import DrgError
from drg.training.records import Progress
from workers.failures import Failure
from workers.jobs.base import Count, Memory
from workers.worker import Assignment, Worker

# The keys of a step's messages. The driver takes them out before Tune can write them anywhere.
PROGRESS, RESULT = "progress", "result"


class Parcel:
    """A value that travels through Ray's object store, since Tune writes its configs to disk."""

    def __init__(self, value: object) -> None:
        # Pickled here, so that a plugin which fails to load fails in `open`, and not inside Ray.
        self.reference: Any = ray.put(pickle.dumps(value))

    def __deepcopy__(self, _: object) -> Self:
        return self

    def empty(self) -> None:
        """Let Ray free the value."""
        self.reference = None

    def open(self) -> Any:
        return pickle.loads(ray.get(self.reference))


class JobTrainable(tune.Trainable):
    """Runs a job in a thread, so that the work never waits for the driver to read its progress."""

    def setup(self, config: dict[str, Any], worker: Worker) -> None:  # type: ignore[override]
        self._worker = worker
        self._workspace = Memory()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._name = new_config["name"]
        self._messages: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._reported = self._broken = False
        self._numbers: dict[str, float] = {}
        # Taken out, since Tune sends the config back with every result.
        parcels = self.config.pop("assignment"), self.config.pop("workspace")
        threading.Thread(target=self._work, args=parcels, daemon=True).start()
        return True

    def step(self) -> dict[str, Any]:
        if self._reported and self._broken:
            raise RuntimeError("the job failed, so its process must be replaced")
        if self._reported:
            return {"done": True}
        # The dashboard, top and nvidia-smi all show it. Ray resets it after every call.
        setproctitle(f"ray::{self._name}")
        message = self._messages.get()
        while not self._messages.empty():
            message = self._messages.get()
        self._reported = RESULT in message
        return message | self._numbers

    def _report(self, progress: Progress | Count) -> None:
        self._numbers = {"timesteps_total": progress.step}
        if isinstance(progress, Progress):
            self._numbers |= {**progress.parts, "loss": progress.loss, "epoch": progress.epoch}
        self._messages.put({PROGRESS: progress})

    def _work(self, assignment: Parcel, shared: Parcel) -> None:
        try:
            work: Assignment = assignment.open()
            workspace = self._workspace.get(shared.reference.hex(), shared.open)
            result = self._worker.run(work, workspace, self._report)
            # Tune keeps just one idle actor. Ending a training a step later lets its decodes claim
            # the others first, which spares this one, with all its imports, from being thrown away.
            done = work.job.resources.keeps is not None
        except BaseException as error:
            # An error that we did not raise ourselves may have left CUDA unusable.
            self._broken = not isinstance(error, DrgError)
            result, done = Failure.of(error), not self._broken
        # In a list, because Tune would flatten a dict into its own records.
        self._messages.put({RESULT: [result], "done": done})
