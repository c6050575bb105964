"""What Ray, the store and METEOR add: a text grid through `drgctl sweep`, then through drg alone.

    python -m benchmarks.overhead GRID FOLDER

FOLDER must be new, and keeps the sweep's store. drg alone gets one process for each core, or a
single one on a GPU, and computes every metric but METEOR.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path

import torch

import drg
from drg.data import Dataset, load
from drg.decoding import Decoder
from drg.hardware import describe, keep_freed_memory
from drg.settings import Recipe
from drg.training.run import train
from orchestrator.grid import load_grid

_generator = lru_cache(maxsize=1)(drg.load)


def _train(recipe: Recipe, data: Dataset, folder: Path, threads: int) -> None:
    torch.set_num_threads(threads)
    train(recipe, data.train, folder, validation=data.val, unlabelled=data.unlabelled)


def _decode(folder: Path, settings: Decoder, data: Dataset) -> None:
    torch.set_num_threads(1)
    outputs = _generator(folder).run(data.val + data.test, settings).outputs
    for samples, part in (
        (data.val, outputs[: len(data.val)]),
        (data.test, outputs[len(data.val) :]),
    ):
        if samples:
            drg.score(part, [sample.target for sample in samples], meteor=False)


def alone(path: Path, folder: Path) -> None:
    grid = load_grid(path)
    data = load(grid.data, grid.folder)
    recipes = dict.fromkeys(cell.recipe for cell in grid.cells)
    folders = {recipe: folder / str(number) for number, recipe in enumerate(recipes)}
    slots = 1 if torch.cuda.is_available() else os.cpu_count() or 1
    threads = max(1, slots // len(recipes))
    with ProcessPoolExecutor(slots, get_context("spawn"), keep_freed_memory) as pool:
        trainings = {pool.submit(_train, r, data, folders[r], threads): r for r in recipes}
        decodings = []
        for training in as_completed(trainings):
            training.result()
            for cell in grid.cells:
                if cell.recipe == trainings[training]:
                    decodings.append(pool.submit(_decode, folders[cell.recipe], cell.decode, data))
        for decoding in decodings:
            decoding.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    sweep = [sys.executable, "-m", "orchestrator", "sweep", "--grid", str(arguments.grid.resolve())]
    environment = {key: value for key, value in os.environ.items() if key != "DRG_DB"}
    started = time.perf_counter()
    subprocess.run(sweep, cwd=arguments.folder, env=environment, stdout=sys.stderr, check=True)
    swept = time.perf_counter()
    alone(arguments.grid, arguments.folder / "alone")
    seconds = {"sweep": swept - started, "drg_alone": time.perf_counter() - swept}
    added = seconds["sweep"] / seconds["drg_alone"] - 1
    print(json.dumps({"seconds": seconds, "added": added, "hardware": describe()}, indent=1))


if __name__ == "__main__":
    main()
