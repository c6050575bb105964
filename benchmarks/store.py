"""Times the commands that read a store, start-up included, on a large store of made-up outputs.

    python -m benchmarks.store FOLDER [--trials 1000] [--samples 6000] [--json]

The store is built in FOLDER through the ordinary write path, unless it is there already.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import numpy as np

from drg.data.samples import Sample
from drg.decoding import Decoder
from drg.metrics import References, ScoreSettings
from drg.settings import Recipe
from orchestrator.output import print_records
from orchestrator.store import Store, open_store, queries
from orchestrator.store.records import (
    NewModel,
    NewSweep,
    NewTrial,
    SplitResult,
    TrialResult,
)
from orchestrator.store.sweep_writer import SweepWriter
from workers.ids import content_id
from workers.jobs.score import Scores

SCORING = ScoreSettings(meteor=False)
DECODES: list[Mapping[str, object]] = [
    *({"decoder": name} for name in ("gs", "ns", "tks", "cs")),
    *({"decoder": "dcs", "rho": rho} for rho in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)),
]


def make_split(writer: SweepWriter, n: int) -> Callable[[float], SplitResult]:
    """Returns a maker of systems, which write a share of their outputs well and the rest badly."""
    random = np.random.default_rng(n)
    words = random.integers(1600, size=(n, 25))

    def texts(kept: float) -> list[str]:
        mixed = np.where(random.random(words.shape) < kept, words, random.permutation(words))
        return [" ".join(map(str, row)) for row in mixed.tolist()]

    targets, good, bad = texts(1), texts(0.7), texts(0.3)
    samples = [Sample(str(i), f"source {i}", text, f"p{i // 2}") for i, text in enumerate(targets)]
    split_id = writer.add_split(samples, [i % 5 == 0 for i in range(n)])
    references = References(targets, SCORING)
    high, low = Scores.of(references, good), Scores.of(references, bad)

    def system(share: float) -> SplitResult:
        # A sample's statistics depend on its own output alone, so they mix like the outputs.
        well = random.random(n) < share
        mixed = {
            k: np.where(well[:, None], v, low.statistics[k]) for k, v in high.statistics.items()
        }
        outputs = [a if chosen else b for a, b, chosen in zip(good, bad, well, strict=True)]
        return SplitResult(split_id, outputs, replace(high, statistics=mixed))

    return system


def build(store: Store, count: int, samples: int) -> list[float]:
    """Returns the seconds that each trial's transaction took."""
    models: dict[int, NewModel] = {}
    trials = []
    for beta, decode in islice(product(range(count), DECODES), count):
        settings = Recipe.build({}, {"beta": round(beta / count, 6)}).resolved()
        model = models.setdefault(beta, NewModel(content_id(settings), settings))
        resolved = Decoder.build(decode).resolved()
        trials.append(NewTrial(content_id(model.id, resolved), resolved, model.id))
    seconds = []
    with SweepWriter(store) as writer:
        writer.plan(NewSweep("large", "", SCORING, list(models.values()), trials))
        makers = {"val": make_split(writer, samples // 6), "test": make_split(writer, samples)}
        for trial, share in zip(trials, np.linspace(0.3, 0.7, count), strict=True):
            result = TrialResult({name: make(share) for name, make in makers.items()}, "weights")
            start = time.perf_counter()
            writer.finish_trial(trial.id, result)
            seconds.append(time.perf_counter() - start)
    return seconds


def run(folder: Path, arguments: list[str]) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "orchestrator", *arguments, "--db", str(folder)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def summary(work: str, seconds: list[float]) -> dict[str, object]:
    figures = {"median_s": statistics.median(seconds), "min_s": min(seconds), "max_s": max(seconds)}
    return {"work": work, **{name: round(value, 3) for name, value in figures.items()}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=6000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()

    rows = []
    with open_store(str(given.folder / "store.db"), create=True) as store:
        if len(queries.finished_trials(store)) < given.trials:
            rows.append(summary("store one trial", build(store, given.trials, given.samples)))
        a, b, *_ = queries.trial_ids(store)
    commands = {
        "leaderboard": ["leaderboard"],
        "leaderboard --format json": ["leaderboard", "--format", "json"],
        "leaderboard --pivot": ["leaderboard", "--pivot", "beta,decoder"],
        "status": ["status"],
        "compare": ["compare", a, b],
        "samples": ["samples", a],
        "sql: the leaderboard view": ["sql", "SELECT * FROM leaderboard"],
        "sql: one trial's samples": ["sql", f"SELECT * FROM sample_results WHERE trial_id = '{a}'"],
    }
    for work, arguments in commands.items():
        rows.append(summary(work, [run(given.folder, arguments) for _ in range(given.repeats)]))
    print_records(rows, "json" if given.json else "table")


if __name__ == "__main__":
    main()
