"""Five short sweeps through the queue, and then as five `drgctl sweep` runs.

    python -m benchmarks.queueing [--sweeps 5] [--samples 400]

Both sides do the same real work, each in a new store, and are timed from their first command to
their last leaderboard. Slots count as busy while a worker runs a job, from the first job's start to
the last one's end. A worker's start, with its imports, counts as idle.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from workers.jobs.base import Workspace
from workers.worker import Assignment, Worker

DRGCTL = [sys.executable, "-m", "orchestrator"]


@dataclass
class Timed(Worker):
    def run(self, work: Assignment, workspace: Workspace, report: Any) -> object:
        import drg.generator
        import drg.training.run  # noqa: F401

        started = time.time()
        result = super().run(work, workspace, report)
        times = json.dumps([started, time.time(), work.threads]).encode()
        (workspace.storage / "times" / work.job.id).write(times)
        return result


def grid(number: int, samples: int) -> dict[str, Any]:
    """Three models, so that on two slots or four each sweep has a tail."""
    limit = {"train": samples, "val": samples // 8, "test": samples // 8}
    return {
        "data": {"format": "synthetic", "limit": limit},
        "model": {"layers": 2, "width": 64, "heads": 2},
        "train": {"seed": [3 * number + n for n in range(3)], "epochs": 6},
        "decode": {"decoder": ["gs", "dcs"], "max_new_tokens": 32},
        "score": {"meteor": False},
    }


def measure(sweeps: int, samples: int, folder: Path) -> dict[str, Any]:
    from drg.hardware import describe

    def timed(store: str, *commands: list[str]) -> float:
        started, env = (
            time.perf_counter(),
            os.environ | {"DRG_DB": str(folder / store / "store.db")},
        )
        for command in commands:
            subprocess.run(command, env=env, stdout=sys.stderr, check=True)
        return time.perf_counter() - started

    grids = []
    for number in range(sweeps):
        (path := folder / f"sweep{number}.yaml").write_text(json.dumps(grid(number, samples)))
        grids.append(f"--grid={path}")
    queued = timed(
        "queue",
        [*DRGCTL, "submit", "--no-serve", *grids],
        [sys.executable, "-m", "benchmarks.queueing", "--serve"],
        [*DRGCTL, "wait"],
    )
    apart = timed("apart", *([*DRGCTL, "sweep", "--gpus=0", one] for one in grids))
    jobs = [json.loads(file.read_text()) for file in (folder / "queue" / "times").iterdir()]
    busy = sum((end - start) * threads for start, end, threads in jobs)
    span = max(end for _, end, _ in jobs) - min(start for start, _, _ in jobs)
    cores = len(os.sched_getaffinity(0))
    return {
        "seconds": {"queue": queued, "apart": apart, "first_job_to_last": span},
        "queue_over_apart": queued / apart,
        "slots_busy": busy / (cores * span),
        "slots_busy_with_start_up": busy / (cores * queued),
        "hardware": describe(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=5)
    parser.add_argument("--samples", type=int, default=400, help="to train on")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        # Workers find the class by its module's name, which is not __main__.
        from benchmarks import queueing
        from orchestrator.server.serving import serve

        with patch("workers.worker.Worker", queueing.Timed):
            serve(os.environ["DRG_DB"], until_empty=True, gpus=0)
        return
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(arguments.sweeps, arguments.samples, Path(folder)), indent=1))


if __name__ == "__main__":
    main()
