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
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from drg.training.records import Progress, TrainingResult
from orchestrator.cluster.resources import Request
from orchestrator.grid import load_grid
from orchestrator.output import print_records
from orchestrator.store import open_store, queries
from orchestrator.sweep.plan import make_plan
from orchestrator.sweep.run import run_sweep
from workers.checkpoints import publish
from workers.specs import Checkpoint, Decoded, DecodeSpec, Result, Spec, Trained, TrainSpec
from workers.worker import Worker


@dataclass
class StandIn(Worker):
    seconds: float = 0.0
    _model: Checkpoint | None = None

    def run(self, spec: Spec, on_progress: Callable[[Progress], None]) -> Result:
        started = time.time()
        time.sleep(self.seconds)
        if isinstance(spec, TrainSpec):
            with self.unfinished.staging() as staging:
                folder = staging / "checkpoint"
                folder.mkdir()
                (folder / "config.json").write_text(spec.model_id)
                checkpoint = publish(folder, self.storage, spec.model_id)
            return Trained(checkpoint, TrainingResult([], self.seconds, 0, "none", "none"), {})
        assert isinstance(spec, DecodeSpec)
        details = {"started": started, "pid": os.getpid(), "loaded": self._model != spec.checkpoint}
        self._model = spec.checkpoint
        outputs = {name: [s.source for s in samples] for name, samples in self.evaluation.items()}
        return Decoded(outputs, {}, spec.checkpoint.weights, self.seconds, details)


def measure(slots: int, models: int, decodes: int, seconds: float) -> dict[str, Any]:
    grid = {
        "data": {"format": "synthetic", "limit": {"train": 100, "val": 50, "test": 50}},
        "train": {"seed": list(range(models))},
        "decode": {"decoder": "ns", "seed": list(range(decodes))},
        "score": {"meteor": False},
    }
    cores = len(os.sched_getaffinity(0))
    share = cores // slots or cores / slots
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "grid.yaml").write_text(json.dumps(grid))
        started = time.perf_counter()
        plan = make_plan(load_grid(Path(folder, "grid.yaml")))
        with open_store(folder, create=True) as store:
            request = Request(gpus=0, cpus_per_trial=share, dashboard=False)
            stand_in = partial(StandIn, seconds=seconds)
            assert not run_sweep(plan, store, request, None, stand_in)
            whole = time.perf_counter() - started
            stored = queries.finished_trials(store)
    runs = sorted((stored[key].details or {} for key in plan.trials), key=lambda r: r["started"])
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
        # A process starts one local Ray.
        command = [sys.executable, "-m", "benchmarks.scheduling", "--one", json.dumps(case)]
        rows.append(json.loads(subprocess.check_output(command)))
    print_records(rows, "table")


if __name__ == "__main__":
    main()
