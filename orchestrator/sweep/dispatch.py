"""Hands out jobs as they become ready, and deals with how each of them ends."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from contextvars import copy_context
from functools import partial
from typing import Self

from drg.training.records import Progress
from orchestrator.output import note
from orchestrator.store.sweep_writer import Claim
from orchestrator.sweep.job_store import Again, JobStore, TrainingStore
from orchestrator.sweep.progress import ProgressDisplay
from orchestrator.sweep.schedule import Schedule
from workers.failures import Failure
from workers.jobs.base import WORKERS, AnyJob, Context, Count, Memory, Workspace

# A lost worker may be bad luck, so its job runs again. An error would only repeat itself.
_ATTEMPTS = 3
_SECONDS_BETWEEN_CHECKS = 2.0


class Dispatcher:
    """While it is entered, threads run the driver's own pools. Ray's workers `take` the rest."""

    def __init__(
        self,
        jobs: Iterable[AnyJob],
        stores: Mapping[str, JobStore],
        workspace: Workspace,
        progress: ProgressDisplay,
        may_rebuild: bool,
    ) -> None:
        self.workspace = workspace
        self.progress = progress
        self.failed: set[str] = set()
        self.postponed = False  # whether some jobs wait for a checkpoint to be rebuilt
        self.error: BaseException | None = None  # which ends the sweep
        self._schedule = Schedule(jobs)
        self._stores = stores
        self._may_rebuild = may_rebuild
        self._changed = threading.Condition()
        self._taken: set[str] = set()
        self._elsewhere: deque[tuple[float, AnyJob]] = deque()  # being run by another sweep
        self._held: list[AnyJob] = []  # until another job of this sweep has had its turn
        self._losses: Counter[str] = Counter()
        self._told: set[str] = set()

    def __enter__(self) -> Self:
        for pool in self._schedule.open_in.keys() - {WORKERS}:
            run = partial(copy_context().run, self.serve, pool)
            threading.Thread(target=run, name=pool, daemon=True).start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            self.abort(error)

    def abort(self, error: BaseException) -> None:
        """Take no more jobs and save no more results. `wait` raises the error."""
        self.error = self.error or error

    def serve(self, pool: str) -> None:
        """Run a pool's jobs on this thread."""
        memory = Memory()
        try:
            while job := self.wait_for_job(pool):
                inputs = self.inputs(job)
                context = Context(self.workspace, partial(self.report, job), memory)
                self.progress.start(job)
                try:
                    result = job.run(context, inputs)
                except (Exception, SystemExit) as error:
                    result = Failure.of(error)
                if self.error is None:
                    self.finish(job, result)
        except BaseException as error:  # such as a store that takes no more rows
            self.abort(error)

    @property
    def has_ended(self) -> bool:
        return not self._schedule.open

    def has_open(self, pool: str) -> bool:
        return bool(self._schedule.open_in[pool]) and not self.error

    def count_ready(self, pool: str) -> int:
        with self._changed:
            return 0 if self.error else self._schedule.count_ready(pool)

    def expects_work(self, pool: str) -> bool:
        """False once the pool's jobs have all ended, or wait for other sweeps alone."""
        with self._changed:
            active = self._taken or any(map(self._schedule.peek, self._schedule.open_in))
            return self.has_open(pool) and bool(active)

    def wait_for_job(self, pool: str) -> AnyJob | None:
        """Claim a job, however long that takes. None when the pool has no more."""
        while self._schedule.open_in[pool]:
            if job := self.take(pool):
                return job
            with self._changed:
                if self._schedule.open_in[pool] and not self._schedule.peek(pool):
                    self._changed.wait(0.5)
        return None

    def wait(self, pool: str | None = None) -> None:
        """Return when every job has ended, or every job of a pool."""
        with self._changed:
            while (
                self._schedule.open_in[pool] if pool else self._schedule.open
            ) and not self.error:
                self._changed.wait(0.5)
        if self.error:
            raise self.error

    def take(
        self,
        pool: str,
        loaded: str | None = None,
        slots: int = 1,
        fits: Callable[[AnyJob], bool] = lambda _: True,
    ) -> AnyJob | None:
        """Claim the pool's best ready job, unless it does not fit yet."""
        while not self.error:
            with self._changed:
                while self._elsewhere and self._elsewhere[0][0] <= time.monotonic():
                    self._schedule.put_back(self._elsewhere.popleft()[1])
                self.progress.elsewhere = len(self._elsewhere)
                job = self._schedule.peek(pool, loaded, slots)
                if job is None or not fits(job):
                    return None
                self._schedule.take(job)
                self._taken.add(job.id)
            claim = self._stores[job.kind].claim(job)
            if claim is Claim.OURS:
                return job
            if claim is Claim.DONE:
                self._done(job)
                continue
            with self._changed:
                self._taken.remove(job.id)
                if claim is Claim.WAITING:
                    self._held.append(job)
                else:
                    self._elsewhere.append((time.monotonic() + _SECONDS_BETWEEN_CHECKS, job))
        raise self.error

    def inputs(self, job: AnyJob) -> object:
        return self._stores[job.kind].inputs(job)

    def report(self, job: AnyJob, progress: Progress | Count) -> None:
        self.progress.advance(job, progress)
        store = self._stores[job.kind]
        if isinstance(progress, Progress) and isinstance(store, TrainingStore):
            store.report(job, progress)

    def finish(self, job: AnyJob, result: object) -> None:
        end = result if isinstance(result, Failure) else self._stores[job.kind].save(job, result)
        if isinstance(end, Failure):
            self._fail(job, end)
        elif isinstance(end, Again):
            self._again(job, first=True)
        else:
            self._done(job)

    def lose(self, job: AnyJob, error: str) -> None:
        """The job's worker has died."""
        self._losses[job.id] += 1
        if self._losses[job.id] == _ATTEMPTS:
            problem = (
                f"its worker died {_ATTEMPTS} times, as when memory runs out; lower "
                f"train.batch_size or the model's size, or run fewer trials at once. Ray: {error}"
            )
            self._fail(job, Failure(problem))
            return
        note(f"Lost the worker of {self.progress.label(job)}; running it again.")
        self._again(job, first=False)

    def _end_turn(self, job: AnyJob) -> None:
        """Under the lock, whenever a job's turn ends."""
        self._taken.remove(job.id)
        while self._held:
            self._schedule.put_back(self._held.pop(), first=True)
        self._changed.notify_all()

    def _again(self, job: AnyJob, first: bool) -> None:
        self.progress.stop(job)
        with self._changed:
            self._end_turn(job)
            self._schedule.put_back(job, first=first)

    def _done(self, job: AnyJob) -> None:
        self.progress.finish(job)
        with self._changed:
            self._end_turn(job)
            self._schedule.finish(job)

    def _fail(self, job: AnyJob, failure: Failure) -> None:
        # Under the lock, so that the sweep cannot end before the store knows.
        with self._changed:
            self._end_turn(job)
            followers = self._schedule.fail(job)
            if failure.damaged and self._may_rebuild:
                self.postponed = True
                self.progress.stop(job)
                return
            # A plugin's traceback is shown once, however many jobs it fails.
            told = failure.message in self._told
            self._told.add(failure.message)
            shown = failure.message.partition("\n")[0] if told else failure.message
            note(f"Failed: {self.progress.label(job)}: {shown}")
            self.progress.fail(job, followers)
            self.failed.update(one.id for one in (job, *followers))
            self._stores[job.kind].fail(job, failure.message)
            for follower in followers:
                self._stores[follower.kind].fail(follower, f"it needs {job}, which failed")
