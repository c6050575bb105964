"""Ray's workers as slots for jobs: which are free, and what each of them has loaded."""

import math
import time
from collections import Counter
from typing import Any

from orchestrator.cluster.connection import Connection
from orchestrator.sweep.dispatch import Dispatcher
from workers.jobs.base import WORKERS, AnyJob
from workers.worker import Assignment

_SECONDS_BETWEEN_COUNTS = 2.0


class Slots:
    """`peers` counts the whole plan's jobs by kind, whatever is left to run."""

    def __init__(self, dispatcher: Dispatcher, connection: Connection, peers: Counter[str]) -> None:
        self.dispatcher = dispatcher
        self.connection = connection
        self._peers = peers
        self._count, self._counted = 1, -math.inf
        self._first: AnyJob | None = None
        self._out: dict[str, AnyJob] = {}  # by Tune's id
        self._answered: set[str] = set()  # those of them that have sent their result
        self._loaded: str | None = None  # by the worker that was freed last

    @property
    def idle(self) -> bool:
        return not (self._out or self.dispatcher.expects_work(WORKERS))

    def wait_for_job(self) -> bool:
        """Waiting inside Tune would keep an idle actor, whose slot another sweep may need."""
        self._first = self.dispatcher.wait_for_job(WORKERS)
        return self._first is not None

    def assign(self, tune_id: str) -> Assignment | None:
        """The work for a new Tune trial, if a slot is free and a job is ready."""
        if time.monotonic() - self._counted >= _SECONDS_BETWEEN_COUNTS:
            self._count = self.dispatcher.progress.slots = self.connection.count_slots()
            self._counted = time.monotonic()
        free = self._count - sum(map(self._width, self._out.values()))
        job = self._first or self.dispatcher.take(
            WORKERS, self._loaded, self._count, lambda job: self._width(job) <= free
        )
        if job is None:
            return None
        self._out[tune_id], self._first, self._loaded = job, None, None
        threads = self.connection.allocation.threads * self._width(job)
        return Assignment(job, self.dispatcher.inputs(job), threads)

    def started(self, tune_id: str) -> None:
        self.dispatcher.progress.start(self._out[tune_id])

    def advanced(self, tune_id: str, progress: Any) -> None:
        self.dispatcher.report(self._out[tune_id], progress)

    def answered(self, tune_id: str, result: object) -> None:
        self._answered.add(tune_id)
        self.dispatcher.finish(self._out[tune_id], result)

    def freed(self, tune_id: str, error: str = "") -> None:
        """With an `error`, the slot's worker is gone too."""
        job = self._out.pop(tune_id)
        self._loaded = None if error else job.resources.keeps or job.id
        if tune_id not in self._answered:
            self.dispatcher.lose(job, error)
        self._answered.discard(tune_id)

    def _width(self, job: AnyJob) -> int:
        return self.connection.allocation.width(self._peers[job.kind]) if job.resources.wide else 1
