"""Train a recipe and decode its validation sources, with whichever drg is on the path."""

import json
import sys
import tempfile
import time

import torch

import drg
from drg.data import Sample
from drg.hardware import keep_freed_memory
from drg.settings import Recipe
from drg.training.run import train


def main() -> None:
    job = json.load(sys.stdin)
    keep_freed_memory()
    torch.set_num_threads(1)
    pairs, unlabelled = ([Sample("", *row) for row in job[key]] for key in ("pairs", "unlabelled"))
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter(), time.process_time()
        train(Recipe.build(job["model"], job["train"]), pairs, folder, unlabelled=unlabelled)
        seconds = time.perf_counter() - started[0], time.process_time() - started[1]
        outputs = drg.load(folder).generate(job["sources"], decoder="gs")
    json.dump({"seconds": seconds[0], "cpu_seconds": seconds[1], "outputs": outputs}, sys.stdout)


if __name__ == "__main__":
    main()
