"""The small BART recipes, trained whole, beside those of another checkout."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench
from benchmarks.cases.decoding import cider
from benchmarks.grids import ROOT, read_grid
from benchmarks.measure import Row, Timing


def _train(job: dict[str, Any], checkout: Path) -> Any:
    command = [sys.executable, "-P", str(ROOT / "benchmarks/baselines/recipe.py")]
    variables = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    answer = subprocess.check_output(command, input=json.dumps(job).encode(), env=variables)
    return json.loads(answer)


def recipe(bench: Bench) -> Iterator[Row]:
    """Whole trainings of the quick start's BART or, given unlabelled data, of gaiic-cpu.yaml's."""
    data = bench.data
    grid = "grids/gaiic-cpu.yaml" if data.unlabelled else "grid.yaml"
    job: dict[str, Any] = {"sources": [sample.source for sample in data.val]}
    for key, samples in (("pairs", data.train), ("unlabelled", data.unlabelled)):
        job[key] = [(s.source, s.target) for s in samples[: bench.size(len(samples))]]
    checkouts = [ROOT, *([bench.against] if bench.against else [])]
    for model, train in read_grid(grid).recipes:
        job |= {"model": model, "train": train | {"ensemble": 1}}
        # Both at once, on a thread each, as a sweep runs its models.
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(partial(_train, job), checkouts))
        scores = " and ".join(f"{cider(run['outputs'], data.val):.3f}" for run in runs)
        used = " and ".join(f"{run['cpu_seconds']:.1f}" for run in runs)
        ours, *theirs = (Timing([run["seconds"]]) for run in runs)
        work = f"{grid}, β={train.get('beta', 0)}, {len(job['pairs'])} pairs"
        note = f"validation CIDEr {scores}; CPU seconds {used}"
        yield Row(work, ours, next(iter(theirs), None), str(bench.against or ""), note)
