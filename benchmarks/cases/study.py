"""The paper's whole study through drg alone, against the paper's way scaled up from a sample."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch

import drg
from benchmarks.baselines.contrastive import old_contrastive
from benchmarks.baselines.generate import generate
from benchmarks.bench import Bench
from benchmarks.cases.metrics import fast_scores
from benchmarks.cases.training import Steps
from benchmarks.measure import Row, Timing, side_by_side
from drg.data import Sample
from drg.decoding import Decoder
from drg.models.text.model import TextModel
from drg.settings import Recipe
from drg.training.run import train

BETAS = [tenths / 10 for tenths in range(11)]
DECODES: list[dict[str, Any]] = [{"decoder": name} for name in ("gs", "ns", "tks", "cs")]
DECODES += [{"decoder": "dcs", "rho": rho} for rho in (0.01, 0.1)]


def _papers_way(bench: Bench, model: TextModel, pairs: list[Sample], tests: list[Sample]) -> float:
    """Seconds in float32, decoding one sample at a time. DCS is counted as cs, and scoring as 0."""
    prompts, _ = model.prompts(tests[:20], None)
    job = {"steps": 80, "end": model.vocabulary.end}
    plain = (partial(generate, model.lm, prompts, 1, decoder=d, **job) for d in ("gs", "ns", "tks"))
    decoding = sum(timing.median for timing in side_by_side(*plain, repeats=1))
    decoding += (
        3
        * old_contrastive(bench, model, (1,), prompts=prompts, precision="float32", **job)[0].median
    )
    steps = Steps(model, pairs[: min(len(pairs) // 32, 8) * 32])
    (training,) = side_by_side(
        partial(steps.theirs, steps.loop(torch.float32), steps.batches), repeats=1
    )
    epoch = training.median * len(pairs) / len(steps.prompts)
    return len(BETAS) * (10 * epoch + decoding * len(tests) / len(prompts))


@dataclass(frozen=True)
class Study:
    bench: Bench
    size: dict[str, int]
    pairs: list[Sample]
    tests: list[Sample]

    @classmethod
    def of(cls, bench: Bench) -> Self:
        size = {} if bench.device.type == "cuda" else {"layers": 1, "width": 32, "heads": 2}
        pairs = bench.samples(max(32, bench.size(64, 24_000)), "train")
        return cls(bench, size, pairs, bench.samples(bench.size(20, 6000)))

    def ours(self, beta: float, folder: Path) -> dict[str, Any]:
        """One training and its six trials."""
        started, references = time.perf_counter(), [sample.target for sample in self.tests]
        trained = train(Recipe.build(self.size, {"beta": beta}), self.pairs, folder / str(beta))
        generator, trials = drg.load(folder / str(beta)), []
        for decode in DECODES:
            done = generator.run(self.tests, Decoder.build(decode))
            trials.append(
                decode | {"seconds": done.seconds} | fast_scores(done.outputs, references)
            )
        seconds = time.perf_counter() - started
        return {"work_seconds": seconds, "training_seconds": trained.seconds, "trials": trials}

    def row(self, seconds: float, folder: Path) -> Row:
        model = drg.load(folder / "0.6").model
        assert isinstance(model, TextModel)
        theirs = Timing([_papers_way(self.bench, model, self.pairs, self.tests)])
        size = "miniature" if self.size else "paper size"
        work = f"the study, {size}, {len(self.pairs)} and {len(self.tests)} pairs"
        return Row(work, Timing([seconds]), theirs, "the paper's way, scaled up from a sample")


def study(bench: Bench) -> Iterator[Row]:
    """11 trainings and 66 trials: the paper's sizes on a GPU, and a miniature on the CPU."""
    whole = Study.of(bench)
    with tempfile.TemporaryDirectory() as scratch:
        seconds = sum(whole.ours(beta, Path(scratch))["work_seconds"] for beta in BETAS)
        yield whole.row(seconds, Path(scratch))
