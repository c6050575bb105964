"""The SCST step of the image model, against the plain way."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import ResNetConfig, ResNetModel

from benchmarks.baselines.plain_scst import PlainScst
from benchmarks.bench import Bench
from benchmarks.measure import Row, side_by_side
from drg.data import Sample
from drg.data.images import inspect_all
from drg.hardware import dtype_of
from drg.models.features import FeatureCache
from drg.settings import Recipe
from drg.training.scst import DRAWS, Scst, scst_stage
from drg.training.step import Stepper

# An untrained network never ends a report, so this is every output's length: IU X-Ray's usual one.
_TOKENS = 40


def _with_noise_images(samples: Sequence[Sample], folder: Path) -> list[Sample]:
    rng = np.random.default_rng(0)
    studies = []
    for number, sample in enumerate(samples):
        paths = [folder / f"{number}-{view}.jpg" for view in range(2)]
        for path in paths:
            Image.fromarray(rng.integers(0, 256, (256, 256), np.uint8)).save(path)
        studies.append(replace(sample, images=tuple(inspect_all(paths))))
    return studies


def _row(bench: Bench, recipe: Recipe, samples: list[Sample], features: FeatureCache) -> Row:
    torch.manual_seed(0)
    model = recipe.model.create(samples, features).to(bench.device)
    dtype = dtype_of("auto", bench.device)
    targets, _ = model.targets(samples)
    stage = scst_stage(model, model.prompts(samples, features)[0], targets, recipe.train)
    stepper, plain = Stepper(model, stage, 0, dtype), PlainScst(model, dtype)
    objective, size = stage.objective, stage.batch_size
    assert isinstance(objective, Scst)
    starts = range(0, bench.size(3) * size, size)
    outputs = [(ids * _TOKENS)[:_TOKENS] for ids in targets[:size]] * (1 + DRAWS)
    partners = list(range(size)) * (1 + DRAWS)

    def each(step: Callable[[int], object]) -> None:
        for first in starts:
            step(first)

    ours, theirs, reward = side_by_side(
        partial(each, lambda at: stepper(objective.batch(range(at, at + size), 1), stage.lr)),
        partial(each, lambda at: plain.step(samples[at : at + size])),
        partial(each, lambda at: objective.cider.score(outputs, targets[:size], partners)),
        repeats=bench.repeats,
    )
    work = f"{len(starts)} SCST steps, width {recipe.model.width}, batch {size}"
    note = f"the reward takes {reward.median / ours.median:.1%} of our step"
    return Row(work, ours, theirs, "the plain way", note)


def scst(bench: Bench) -> Iterator[Row]:
    """SCST steps of X-Linear, on an untrained ResNet-50."""
    model = {"family": "xlinear", "max_target_tokens": _TOKENS}
    with tempfile.TemporaryDirectory() as scratch:
        ResNetModel(ResNetConfig()).save_pretrained(backbone := Path(scratch, "resnet-50"))
        model["backbone"] = str(backbone)
        samples = _with_noise_images(bench.data.train[: 8 * bench.size(3)], Path(scratch))
        for width, size in ((1024, 2), (256, 8)):
            settings = {"scst_epochs": 1, "scst_batch_size": size}
            recipe = Recipe.build(model | {"width": width}, settings).pinned()
            features = FeatureCache(
                Path(scratch), recipe.model.backbone, str(recipe.model.revision)
            )
            features.ensure(samples)
            yield _row(bench, recipe, samples, features)
