"""What a running sweep tells the store."""

import math
import threading
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from enum import Enum, auto
from typing import Any, Self

from sqlalchemy import Connection, delete, insert, select, union_all, update

from drg.data.samples import Sample
from drg.training.records import Progress, TrainingResult
from orchestrator.store import liveness, writing
from orchestrator.store.database import Store, StoreError, storable
from orchestrator.store.records import NewSweep, Settings, TrialResult
from orchestrator.store.schema import claims, curves, models, trials


class Claim(Enum):
    OURS = auto()
    DONE = auto()
    ELSEWHERE = auto()  # another live driver has it
    WAITING = auto()  # for another job of its own sweep


class SweepWriter:
    """A context in which this process counts as a live driver. Any thread may call it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._id = uuid.uuid4().hex
        self._progress: dict[str, Progress] = {}
        self._leaving = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)

    @property
    def id(self) -> str:
        return self._id

    def __enter__(self) -> Self:
        self.store.write(self._beat)
        self._heart.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._leaving.set()
        if not isinstance(error, StoreError):  # else the silence tells the same
            with suppress(StoreError):
                self.store.write(lambda db: liveness.leave(db, self._id))

    def plan(self, sweep: NewSweep) -> None:
        """Replace the sweep's list of trials, and queue whatever is new or had failed."""
        self.store.write(lambda db: writing.plan(db, sweep, self._id))

    def add_split(self, samples: Sequence[Sample], seen: Sequence[bool] | None = None) -> str:
        """Store evaluation samples, and return the id that results refer to them by."""
        return writing.add_split(self.store, samples, seen)

    def claim(self, job_id: str) -> Claim:
        """The claim holds until the job is finished, failed or released, or this driver ends."""

        def work(db: Connection) -> Claim:
            done = (select(t.c.id).filter_by(id=job_id, state="done") for t in (models, trials))
            if db.scalar(union_all(*done)):
                return Claim.DONE
            db.execute(delete(claims).where(claims.c.driver_id.not_in(liveness.live_drivers(db))))
            holder = db.scalar(select(claims.c.driver_id).filter_by(job_id=job_id))
            if holder is None:
                db.execute(insert(claims).values(job_id=job_id, driver_id=self._id))
            return Claim.OURS if holder in (None, self._id) else Claim.ELSEWHERE

        return self.store.write(work)

    def release(self, job_id: str, error: str | None = None) -> None:
        """Give up a job's claim. With an `error`, its model or trial is stored as failed."""

        def work(db: Connection) -> None:
            db.execute(delete(claims).filter_by(job_id=job_id, driver_id=self._id))
            for table in (models, trials) if error else ():
                unfinished = update(table).where(table.c.id == job_id, table.c.state != "done")
                db.execute(unfinished.values(state="failed", error=storable(error or "")))

        self.store.write(work)

    def report(self, model_id: str, progress: Progress) -> None:
        """Note a training's progress. It is stored with the next heartbeat."""
        self._progress[model_id] = progress

    def finish_model(
        self,
        model_id: str,
        *,
        checkpoint: str,
        weights: str,
        result: TrainingResult,
        environment: Settings,
    ) -> None:
        """`checkpoint` is an absolute path or a URI. Of two sweeps, the first is kept."""
        details = asdict(result)
        points = [
            {"model_id": model_id, "position": position, **point}
            for position, point in enumerate(details.pop("curve"))
        ]
        done = {
            "checkpoint": self.store.shorten(checkpoint),
            "weights": weights,
            "seconds": details.pop("seconds"),
            "details": details,
            "environment": dict(environment),
        }

        def work(db: Connection) -> None:
            if writing.finish(db, models, model_id, done) and points:
                db.execute(delete(curves).where(curves.c.model_id == model_id))
                db.execute(insert(curves), points)

        self.store.write(work)

    def finish_untrained(self, model_id: str) -> None:
        """For a model that is only a list of members."""
        self.store.write(lambda db: writing.finish(db, models, model_id, {}))

    def finish_trial(self, trial_id: str, result: TrialResult) -> None:
        writing.finish_trial(self.store, trial_id, result)

    def reopen_model(self, model_id: str, weights: str) -> None:
        """Queue a finished model again, unless its `weights` have been replaced already."""
        damaged = update(models).where(
            models.c.id == model_id, models.c.state == "done", models.c.weights == weights
        )
        self.store.write(lambda db: db.execute(damaged.values(state="queued")))

    def reopen_trials(self, trial_ids: Iterable[str]) -> None:
        """Queue finished trials again. Each keeps its outputs until new ones replace them."""
        stale = update(trials).where(trials.c.id.in_(list(trial_ids)), trials.c.state == "done")
        self.store.write(lambda db: db.execute(stale.values(state="queued")))

    def _keep_beating(self) -> None:
        while not self._leaving.wait(liveness.HEARTBEAT_SECONDS):
            with suppress(StoreError):  # the sweep's own next write reports it
                self.store.write(self._beat)

    def _beat(self, db: Connection) -> None:
        if self._leaving.is_set():
            return
        liveness.beat(db, self._id)
        while self._progress:
            model_id, point = self._progress.popitem()
            shown: dict[str, Any] = {"step": point.step, "steps": point.steps}
            shown["loss"] = point.loss if math.isfinite(point.loss) else None
            shown |= point.validation
            db.execute(update(models).where(models.c.id == model_id).values(progress=shown))
