"""Timing a piece of work. This also runs beside transformers 4.46, so it never imports drg."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import psutil
import torch

Work = Callable[[], Any]


@dataclass
class Timing:
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    result: Any = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def add(self, work: Work) -> "Timing":
        with self._watch_memory():
            _wait()
            started = time.perf_counter()
            self.result = work()
            _wait()
            self.seconds.append(time.perf_counter() - started)
        return self

    @contextmanager
    def _watch_memory(self) -> Iterator[None]:
        """The GPU's peak allocation or, without one, the peak resident size of the process."""
        if torch.cuda.is_available():
            torch.cuda.reset_peak_memory_stats()
            yield
            self.peak_bytes = max(self.peak_bytes, torch.cuda.max_memory_allocated())
            return
        process, over = psutil.Process(), threading.Event()

        def watch() -> None:
            while True:
                self.peak_bytes = max(self.peak_bytes, process.memory_info().rss)
                if over.wait(0.1):
                    return

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            over.set()


def _wait() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def side_by_side(*works: Work, repeats: int, warm: bool = True) -> list[Timing]:
    """Time each work in turn, so that a drift in the machine's speed reaches them all."""
    for work in works if warm else ():
        work()
    timings = [Timing() for _ in works]
    for _ in range(repeats):
        for timing, work in zip(timings, works, strict=True):
            timing.add(work)
    return timings


def best_size(work: Callable[[int], Any], sizes: Iterable[int]) -> int:
    """Try growing batch sizes until one is clearly slower than the best, or does not fit."""
    best, fastest = 0, math.inf
    with suppress(torch.OutOfMemoryError):
        for size in sizes:
            if fastest == math.inf:
                work(size)
            seconds = Timing().add(partial(work, size)).median
            if seconds > 1.05 * fastest:
                break
            fastest, best = min((fastest, best), (seconds, size))
    if not best:
        raise MemoryError("the baseline's smallest batch does not fit")
    return best


def agreement(ours: list[Any], theirs: list[Any]) -> float:
    return sum(a == b for a, b in zip(ours, theirs, strict=True)) / len(ours)


@dataclass
class Row:
    work: str
    ours: Timing
    baseline: Timing | None = None
    against: str = ""
    note: str = ""
    agrees: bool = True

    @property
    def ratio(self) -> float | None:
        return None if self.baseline is None else self.baseline.median / self.ours.median

    def record(self) -> dict[str, Any]:
        sides = {
            name: side
            and {"median": side.median, "seconds": side.seconds, "peak_bytes": side.peak_bytes}
            for name, side in (("ours", self.ours), ("baseline", self.baseline))
        }
        return vars(self) | sides | {"ratio": self.ratio, "agrees": bool(self.agrees)}
