"""A process that runs jobs one after another, whichever sweep they are from."""

import gc
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from drg.errors import DrgError
from drg.registry import plugins
from drg.training.records import Progress
from workers import probe
from workers.jobs.base import AnyJob, Context, Count, Memory, Workspace

# Each process's CUDA context takes some of the device's memory, outside PyTorch's count.
_USABLE_SHARE = 0.9


@dataclass(frozen=True)
class Assignment:
    job: AnyJob
    inputs: object = field(repr=False)
    threads: int


@dataclass
class Worker:
    """Made by the driver, which never imports the models, and copied to every actor."""

    gpus: float = 0
    version: str | None = None  # the driver's, on a cluster
    _ready: bool = False
    _kept: str | None = None
    _memory: Memory = field(default_factory=Memory)

    def run(
        self, work: Assignment, workspace: Workspace, report: Callable[[Progress | Count], None]
    ) -> object:
        if not self._ready:
            self._set_up()
        import torch

        torch.set_num_threads(work.threads)
        keeps = work.job.resources.keeps
        if keeps is None or keeps != self._kept:
            self._memory.clear()
            if self.gpus:
                gc.collect()
                torch.cuda.empty_cache()
        self._kept = keeps
        return work.job.run(Context(workspace, report, self._memory), work.inputs)

    def _set_up(self) -> None:
        # A node may have joined since the cluster was checked.
        if self.version and (found := probe.version()) != self.version:
            raise DrgError(f"the node has drgctl {found}, but the driver has {self.version}")
        # Jobs bring their plugins. A file may have been edited since, and must not be read again.
        os.environ.pop(plugins.VARIABLE, None)
        if not self.gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        import torch

        from drg.doctor import require_gpus
        from drg.hardware import keep_freed_memory

        keep_freed_memory()
        if self.gpus:
            require_gpus()
        if 0 < self.gpus < 1:
            torch.cuda.set_per_process_memory_fraction(self.gpus * _USABLE_SHARE)
        self._ready = True
