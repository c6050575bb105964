"""Ray's workers as slots for the jobs of several sweeps: which are free, and who gets the next."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any

from orchestrator.cluster.connection import Connection
from orchestrator.cluster.resources import Allocation
from orchestrator.sweep.dispatch import Dispatcher
from orchestrator.sweep.plan import Plan
from workers.jobs.base import WORKERS, AnyJob
from workers.worker import Assignment

_SECONDS_BETWEEN_COUNTS = 2.0


class Share:
    """One sweep's use of the slots. `allocation` is what it would get if it ran alone."""

    def __init__(self, plan: Plan, work: Dispatcher, allocation: Allocation) -> None:
        self.sweep = plan.grid.name
        self.work = work
        self._allocation = allocation
        self._peers = Counter(job.kind for job in plan.jobs)  # whatever is left to run
        self._context = copy_context()  # which knows where this sweep's notes go

    def threads(self, job: AnyJob) -> int:
        each = self._allocation
        return each.threads * (each.width(self._peers[job.kind]) if job.resources.wide else 1)

    def call[T](self, method: Callable[..., T], *arguments: Any) -> T | None:
        """From Tune's thread, where one sweep's error must not end the others."""
        try:
            return None if self.work.error else self._context.run(method, *arguments)
        except Exception as error:
            self.work.abort(error)
            return None


class Slots:
    """A slot goes to the first sweep, by `rank`, that has a job ready."""

    def __init__(
        self,
        connection: Connection,
        rank: Callable[[Share], Any] = lambda _: 0,
        expects_more: Callable[[], bool] = lambda: False,
    ) -> None:
        self.connection = connection
        self.shares: list[Share] = []
        self.count = connection.count_slots()
        self.out: dict[str, tuple[Share, AnyJob]] = {}  # by Tune's id
        self.has_workers = False  # Tune ends them whenever it runs out of jobs
        self._rank = rank
        self._expects_more = expects_more  # so that workers stay for a sweep that is on its way
        self._counted = time.monotonic()
        self._first: tuple[Share, AnyJob] | None = None
        self._answered: set[str] = set()  # those out that have sent their result
        self._loaded: str | None = None  # by the worker that was freed last

    @contextmanager
    def serving(self, share: Share) -> Iterator[None]:
        """Any thread may enter it. All else is for Tune's."""
        self.shares.append(share)
        try:
            yield
        finally:
            self.shares.remove(share)

    @property
    def idle(self) -> bool:
        expected = any(share.work.expects_work(WORKERS) for share in self.shares[:])
        return not (self.out or self._first or expected or self._expects_more())

    def wait_for_job(self) -> bool:
        """Waiting inside Tune would keep an idle actor, whose slot another driver may need."""
        while any(share.work.has_open(WORKERS) for share in self.shares[:]):
            if first := self._take():
                self._first = first
                return True
            time.sleep(0.1)
        return False

    def assign(self, tune_id: str) -> Assignment | None:
        """The work for a new Tune trial, if a slot is free and a job is ready."""
        while taken := self._first or self._take():
            (share, job), self._first, self._loaded = taken, None, None
            inputs = share.call(share.work.inputs, job)
            if not share.work.error:
                self.out[tune_id] = taken
                return Assignment(job, inputs, share.threads(job))
        return None

    def started(self, tune_id: str) -> None:
        share, job = self.out[tune_id]
        share.call(share.work.progress.start, job)

    def advanced(self, tune_id: str, progress: Any) -> None:
        share, job = self.out[tune_id]
        share.call(share.work.report, job, progress)

    def answered(self, tune_id: str, result: object) -> None:
        share, job = self.out[tune_id]
        self._answered.add(tune_id)
        share.call(share.work.finish, job, result)

    def freed(self, tune_id: str, error: str = "") -> None:
        """With an `error`, the slot's worker is gone too."""
        share, job = self.out.pop(tune_id)
        self._loaded = None if error else job.resources.keeps or job.id
        if tune_id not in self._answered:
            share.call(share.work.lose, job, error)
        self._answered.discard(tune_id)

    def abandoned(self) -> set[str]:
        """The trials that are still at work for a sweep that has been stopped."""
        return {key for key, (share, _) in self.out.items() if share.work.error} - self._answered

    def _take(self) -> tuple[Share, AnyJob] | None:
        if time.monotonic() - self._counted >= _SECONDS_BETWEEN_COUNTS:
            self.count, self._counted = self.connection.count_slots(), time.monotonic()
        free = self.count - sum(self._width(*one) for one in self.out.values())
        for share in sorted(self.shares, key=self._rank):
            share.work.progress.slots = self.count
            fits = partial(self._fits, free, share)
            if job := share.call(share.work.take, WORKERS, self._loaded, self.count, fits):
                return share, job
            if share.work.count_ready(WORKERS):
                break  # a wide job is waiting for room, which later sweeps must not keep taking
        return None

    def _fits(self, free: int, share: Share, job: AnyJob) -> bool:
        return self._width(share, job) <= free

    def _width(self, share: Share, job: AnyJob) -> int:
        return min(self.count, math.ceil(share.threads(job) / self.connection.allocation.threads))
