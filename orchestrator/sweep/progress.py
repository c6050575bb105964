"""Live progress on stderr: a display on a terminal, and plain lines anywhere else."""

import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from contextvars import copy_context
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from drg.training.records import Progress, spell_figures
from orchestrator.output import LOG, for_terminal, note
from workers.jobs.base import WORKERS, AnyJob, Count

_SECONDS_BETWEEN_LINES = 10
_MOST_ROWS = 12
# Until a job of its kind has been timed, one is taken to cost this share of its pool's slowest.
_GUESS = 0.03


@dataclass
class _Running:
    job: AnyJob
    label: str
    started: float
    first: tuple[float, int] | None = None  # when its first step was seen, and which
    latest: Progress | Count | None = None

    def seconds_left(self, now: float) -> float | None:
        """From the job's own pace, which leaves its start-up out."""
        if not (self.first and self.latest and self.latest.step > self.first[1]):
            return None
        pace = (now - self.first[0]) / (self.latest.step - self.first[1])
        return pace * (self.latest.steps - self.latest.step)

    def __str__(self) -> str:
        if isinstance(point := self.latest, Progress):
            share = point.step / point.steps
            figures = spell_figures({"loss": point.loss, **point.validation})
            return f"{self.label}: epoch {point.epoch}, {share:.0%}, {figures}"
        return f"{self.label}: {point.step:,} of {point.steps:,}" if point else self.label


class ProgressDisplay:
    """Counts are by kind of job."""

    def __init__(self, jobs: Collection[AnyJob], label: Callable[[AnyJob], str]) -> None:
        self.label = label
        self.slots = 1
        self.elsewhere = 0  # jobs that another sweep is running
        self.total = Counter(job.kind for job in jobs)
        self.done: Counter[str] = Counter()
        self.failed: Counter[str] = Counter()
        self._plurals = {job.kind: job.plural for job in jobs}
        self._wide = {job.kind for job in jobs if job.resources.wide}
        self._open = Counter(map(_pool_and_kind, jobs))
        self._running: dict[str, _Running] = {}
        self._seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._earlier: dict[str, float] = defaultdict(float)  # by job, its turns' seconds
        self._started = time.monotonic()
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._live = Live(
            console=Console(stderr=True),
            redirect_stdout=False,
            get_renderable=self._render,
            refresh_per_second=2,
            transient=True,
        )

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and not LOG.get():
            self._live.start()
        else:
            threading.Thread(
                target=copy_context().run, args=[self._print_lines], daemon=True
            ).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._live.stop()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def start(self, job: AnyJob) -> None:
        with self._lock:
            self._running[job.id] = _Running(job, self.label(job), time.monotonic())

    def advance(self, job: AnyJob, progress: Progress | Count) -> None:
        with self._lock:
            running = self._running[job.id]
            running.first = running.first or (time.monotonic(), progress.step)
            running.latest = progress

    def stop(self, job: AnyJob) -> None:
        """The job is off its worker, but will run again."""
        with self._lock:
            if running := self._running.pop(job.id, None):
                self._earlier[job.id] += time.monotonic() - running.started

    def finish(self, job: AnyJob) -> None:
        with self._lock:
            self.done[job.kind] += 1
            self._open[_pool_and_kind(job)] -= 1
            self.stop(job)
            if job.id in self._earlier:
                self._seconds[_pool_and_kind(job)].append(self._earlier.pop(job.id))

    def fail(self, job: AnyJob, followers: Iterable[AnyJob]) -> None:
        with self._lock:
            self.stop(job)
            for lost in (job, *followers):
                self._open[_pool_and_kind(lost)] -= 1
                if lost.resources.pool == WORKERS or lost is job:
                    self.failed[lost.kind] += 1
                else:  # the scores of a failed trial are no further failures
                    self.total[lost.kind] -= 1

    def states(self) -> dict[str, Counter[str]]:
        with self._lock:
            running = Counter(one.job.kind for one in self._running.values())
            queued = self.total - self.done - self.failed - running
        return {"queued": queued, "running": running, "done": self.done, "failed": self.failed}

    def summary(self) -> str:
        with self._lock:
            counts = [f"{self._plurals[k]} {self.done[k]}/{n}" for k, n in self.total.items() if n]
            counts += [f"{self.failed.total()} failed"] if self.failed.total() else []
            counts += [f"{self.elsewhere} running in another sweep"] if self.elsewhere else []
            if (left := self.seconds_left()) is not None:
                counts.append(f"about {_clock(left)} left")
        return f"[{_clock(self.elapsed)}] {', '.join(counts)}"

    def seconds_left(self) -> float | None:
        """From each kind's own speed. Pools work side by side, so the slowest decides."""
        lefts = {pool: self._seconds_left_in(pool) for pool, _ in +self._open}
        if lefts.get(WORKERS, 0) is None:
            return None
        return max((left for left in lefts.values() if left is not None), default=None)

    def _seconds_left_in(self, pool: str) -> float | None:
        now, lefts = time.monotonic(), []
        waiting = Counter({kind: n for (where, kind), n in self._open.items() if where == pool})
        seconds = {kind: list(self._seconds[pool, kind]) for kind in waiting}
        for one in self._running.values():
            if one.job.resources.pool == pool and (left := one.seconds_left(now)) is not None:
                seconds[one.job.kind].append(now - one.started + left)
                waiting[one.job.kind] -= 1
                lefts.append(left)
        means = {kind: fmean(times) for kind, times in seconds.items() if times}
        if not means or (+waiting).keys() & self._wide - means.keys():
            return None
        guess = _GUESS * max(means.values())
        work = sum(lefts) + sum(count * means.get(kind, guess) for kind, count in waiting.items())
        return max([work / (self.slots if pool == WORKERS else 1), *lefts])

    def _lines(self) -> list[str]:
        with self._lock:
            return [self.summary(), *(f"  {one}" for one in self._running.values())][:_MOST_ROWS]

    def _render(self) -> Text:
        return Text("\n".join(map(for_terminal, self._lines())), no_wrap=True, overflow="ellipsis")

    def _print_lines(self) -> None:
        # Lines come less often as the sweep goes on, so that a long one's log stays short.
        pause: float = _SECONDS_BETWEEN_LINES
        while not self._stopped.wait(pause):
            note("\n".join(self._lines()))
            pause = max(pause, self.elapsed / 50)


def _pool_and_kind(job: AnyJob) -> tuple[str, str]:
    return job.resources.pool, job.kind


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
