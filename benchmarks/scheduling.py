"""How the driver scales, with stand-in trials that sleep in place of training and decoding.

    python -m benchmarks.scheduling

Everything else is real: the grid, Ray Tune, checkpoints in storage, scoring and the store. A slot
is a fraction of a core, so the figures show the scheduler's limits and not the hardware's. Rates
are taken while every slot is busy, from the times at which the trials ran.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

from drg.training.records import TrainingResult
from orchestrator.output import print_records
from orchestrator.store import open_store, queries
from orchestrator.sweep import run
from workers.checkpoints import publish
from workers.jobs.base import Workspace
from workers.jobs.decode import TrialOutputs
from workers.jobs.train import Train, TrainedModel
from workers.worker import Assignment, Worker


@dataclass
class StandIn(Worker):
    seconds: float = 0.0
    _model: object = None

    def run(self, work: Assignment, workspace: Workspace, report: object) -> object:
        started = time.time()
        time.sleep(self.seconds)
        if isinstance(work.job, Train):
            with workspace.storage.staging() as staging:
                folder = staging / "checkpoint"
                folder.mkdir()
                (folder / "config.json").write_text(work.job.id)
                checkpoint = publish(folder, workspace.storage, work.job.id)
            return TrainedModel(checkpoint, TrainingResult([], self.seconds, 0, "none", "none"), {})
        details = {"started": started, "pid": os.getpid(), "loaded": self._model != work.inputs}
        self._model = work.inputs
        outputs = {name: [s.source for s in split] for name, split in workspace.data.splits.items()}
        return TrialOutputs(outputs, {}, work.inputs.weights, self.seconds, details)


def measure(slots: int, models: int, decodes: int, seconds: float) -> dict[str, Any]:
    grid = {
        "data": {"format": "synthetic", "limit": {"train": 100, "val": 50, "test": 50}},
        "train": {"seed": list(range(models))},
        "decode": {"decoder": "ns", "seed": list(range(decodes))},
        "score": {"meteor": False},
    }
    cores = len(os.sched_getaffinity(0))
    share = cores // slots or cores / slots
    stand_in = patch("workers.worker.Worker", partial(StandIn, seconds=seconds))
    with tempfile.TemporaryDirectory() as folder, stand_in:
        started = time.perf_counter()
        outcome = run.run_grid(grid, db=folder, gpus=0, cpus_per_trial=share, dashboard=False)
        whole = time.perf_counter() - started
        assert not outcome.unfinished
        with open_store(folder) as store:
            trials = queries.finished_trials(store).values()
    runs = sorted((t.details or {} for t in trials if t.model_id), key=lambda r: r["started"])
    # From when the last worker joined in, until the last round.
    joined = max({run["pid"]: run["started"] for run in reversed(runs)}.values())
    steady = [run["started"] for run in runs if run["started"] >= joined][:-slots]
    half = len(steady) // 2
    return {
        "slots": slots,
        "trials": len(runs),
        "stand_in_seconds": seconds,
        "trials_per_second": _rate(steady),
        "first_half": _rate(steady[:half]),
        "second_half": _rate(steady[half:]),
        "workers": len({run["pid"] for run in runs}),
        "model_loads": sum(run["loaded"] for run in runs),
        "whole_seconds": round(whole, 1),
    }


def _rate(times: list[float]) -> float:
    return round((len(times) - 1) / (times[-1] - times[0]), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", type=json.loads, help="[slots, models, decodes, seconds]")
    if one := parser.parse_args().one:
        # Workers find the stand-in by its module's name, which is not __main__.
        from benchmarks import scheduling

        print(json.dumps(scheduling.measure(*one)))
        return
    scaling = [(slots, slots, 24, 1.0) for slots in (1, 2, 4, 8)]
    rows = []
    for case in [*scaling, (4, 20, 100, 0.0)]:
        command = [sys.executable, "-m", "benchmarks.scheduling", "--one", json.dumps(case)]
        rows.append(json.loads(subprocess.check_output(command)))
    print_records(rows, "table")


if __name__ == "__main__":
    main()
