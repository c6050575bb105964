"""The CLpCE training step against a tuned transformers loop."""

import time
from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.baselines.padded import PaddedLoop
from benchmarks.bench import Bench, dense_weights
from benchmarks.measure import Row, side_by_side
from drg.data import Sample
from drg.graphs import static
from drg.hardware import dtype_of
from drg.models.text.model import TextModel
from drg.settings import TrainSettings
from drg.training.buckets import Buckets
from drg.training.step import Stepper
from drg.training.supervised import supervised

BETA = 0.6
SETTINGS = TrainSettings.build({"beta": BETA, "epochs": 1})


class Steps:
    """The same batches for our step and for a padded loop."""

    def __init__(self, model: TextModel, samples: list[Sample]) -> None:
        self.model = model
        self.prompts, _ = model.prompts(samples, None)
        self.targets, _ = model.targets(samples)
        self.stage = supervised(model, self.prompts, self.targets, SETTINGS)
        _, self.batches = self.stage.shuffle(0, 1)
        padded = static(model.device)
        self.batch = Buckets(self.stage, 0).batch if padded else self.stage.objective.batch

    def loop(self, dtype: torch.dtype, *, compiled: bool = False) -> PaddedLoop:
        opening = self.model.vocabulary.opening
        return PaddedLoop(self.model.lm, opening, BETA, dtype, compiled=compiled)

    def ours(self, stepper: Stepper, batches: list[list[int]]) -> None:
        for batch in batches:
            stepper(self.batch(batch, 1), SETTINGS.lr)

    def theirs(self, loop: PaddedLoop, batches: list[list[int]]) -> None:
        for batch in batches:
            loop.step([self.prompts[i] for i in batch], [self.targets[i] for i in batch])


def _losses_agree(bench: Bench, samples: list[Sample]) -> tuple[str, bool]:
    steps = Steps(bench.paper(dropout=0), samples[: SETTINGS.batch_size])
    objective = steps.stage.objective
    with torch.no_grad():
        ours = float(objective.loss(objective.batch(range(len(objective)), 1))[0])
        theirs = float(steps.loop(torch.float32).loss(steps.prompts, steps.targets))
    return f"losses without dropout {ours:.4f} and {theirs:.4f}", abs(ours - theirs) < 1e-3


def training(bench: Bench) -> Iterator[Row]:
    """CLpCE steps at β=0.6, at the paper's size and the small one."""
    dtype = dtype_of("auto", bench.device)
    samples = bench.samples(SETTINGS.batch_size * bench.size(20, 200), "train")
    check, agrees = _losses_agree(bench, samples)
    sizes = {"paper size": ({}, 2), "small": ({"layers": 2, "width": 128, "heads": 4}, 20)}
    for name, (settings, count) in sizes.items():
        steps = Steps(
            bench.paper(**settings), samples[: SETTINGS.batch_size * bench.size(count, 200)]
        )
        batches = steps.batches
        loops = {"padded loop": steps.loop(dtype)}
        if bench.compile and not settings:
            started, loop = time.perf_counter(), steps.loop(dtype, compiled=True)
            steps.theirs(loop, batches[:2])
            loops[f"padded loop, compiled in {time.perf_counter() - started:.0f} s"] = loop
        stepper = Stepper(steps.model, steps.stage, SETTINGS.weight_decay, dtype)
        works = [partial(steps.ours, stepper, batches)]
        note = check
        tokens = sum(steps.batch(batch, 1).tensors["tokens"].numel() for batch in batches)
        if stepper.graphed:
            # A shape is captured when it comes the second time.
            (first,) = side_by_side(*works, repeats=2, warm=False)
            note += f"; our first two passes, with graph capture, took {sum(first.seconds):.1f} s"
            note += f" for {len(stepper.graphs)} graphs"
        works += [partial(steps.theirs, loop, batches) for loop in loops.values()]
        ours, *baselines = side_by_side(*works, repeats=bench.repeats)
        share = bench.share_of_limit(6 * dense_weights(steps.model) * tokens, ours.median, dtype)
        for against, theirs in zip(loops, baselines, strict=True):
            work = f"{len(batches)} training steps, {name}"
            yield Row(work, ours, theirs, against, f"{note}; {share}", agrees)
