"""From a recipe and samples to a checkpoint."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from drg import checkpoint
from drg.data.samples import Sample
from drg.errors import InputError
from drg.hardware import default_device, device_name, dtype_of, precision_of
from drg.metrics import Cider, ScoreSettings
from drg.models.base import ReportModel
from drg.models.families import DirectFamily
from drg.models.features import FeatureCache
from drg.settings import Recipe
from drg.training.denoising import denoising_first
from drg.training.loop import fit
from drg.training.muon import hidden_matrices
from drg.training.records import LOSS, VALIDATION, Paused, Progress, TrainingResult
from drg.training.resume import ResumeFile
from drg.training.scst import scst_stage
from drg.training.step import Stepper
from drg.training.stopping import Stopping
from drg.training.supervised import supervised
from drg.training.validation import Validation

_PAUSE_SAMPLES = 1_000  # of validation, on which a paused training is scored


@torch.enable_grad()
def train(
    recipe: Recipe,
    samples: Sequence[Sample],
    folder: str | Path,
    *,
    validation: Sequence[Sample] = (),
    score: ScoreSettings | None = None,
    unlabelled: Sequence[Sample] = (),
    base: str | Path | None = None,
    state: str | Path | None = None,
    features: FeatureCache | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    on_state: Callable[[], None] | None = None,
    pause: int | None = None,
    device: torch.device | None = None,
) -> TrainingResult:
    """Train one stage, and write its checkpoint into `folder`.

    An SCST recipe starts from `base`, the checkpoint of `recipe.base()`. The file `state` is
    rewritten after epochs, which calls `on_state`; if it exists, training goes on from it.
    `validation` is scored after each epoch, by the metric of `score`. A training that has epochs
    left after the epoch `pause` saves its state and raises `Paused`.
    """
    recipe = recipe if recipe.model.is_pinned else recipe.pinned()
    recipe = replace(recipe, model=recipe.model.given(samples))
    settings = recipe.train
    if not samples:
        raise InputError("there are no samples to train on")
    if settings.steering and not validation:
        raise settings.error(settings.steering[0], "needs validation samples")
    if recipe.members():
        raise InputError("train each of `recipe.members()`, and then `combine` their checkpoints")
    if (base is None) != (recipe.base() is None):
        raise InputError("give `base` for a recipe with train.scst_epochs, and for no other")
    started, device = time.monotonic(), device or default_device()
    if isinstance(recipe.model, DirectFamily):
        direct = recipe.model.fit(samples, features)
        checkpoint.save_direct(direct, recipe, Path(folder))
        seconds, cpu = time.monotonic() - started, device_name(torch.device("cpu"))
        return TrainingResult([], seconds, direct.size, cpu, "float32")
    dtype = dtype_of(settings.precision, device)
    torch.manual_seed(settings.seed)
    if base is None:
        model = recipe.model.create(samples, features)
    else:
        (model,), _ = checkpoint.load(base, recipe.model.weights)
    targets, cut_targets = model.targets(samples)
    model.cider = Cider(targets)
    if not settings.epochs:
        return _assemble([model], recipe, Path(folder), started)
    model.hold_frozen_in(dtype)
    model.to(device).train()

    prompts, cut_sources = model.prompts(samples, features)
    if base is None:
        stage = supervised(model, prompts, targets, settings)
        if settings.denoise_epochs:
            stage = denoising_first(stage, model, [*samples, *unlabelled], settings)
    else:
        stage = scst_stage(model, prompts, targets, settings)

    matrices = hidden_matrices(model) if settings.optimizer == "muon" else []
    stepper = Stepper(model, stage, settings.weight_decay, dtype, matrices)
    resume = None if state is None else ResumeFile(Path(state), on_state)
    stopping = Stopping(settings, score or ScoreSettings())
    validator = partial(Validation, model, validation, samples, features, stopping)
    each_epoch = validator() if validation else None
    history = fit(stepper, settings.seed, resume, on_progress, each_epoch, pause)
    if history.paused:
        figures = validator(_PAUSE_SAMPLES)() if validation else {}
        raise Paused(
            history.epochs, figures.get(VALIDATION + stopping.score.metric), figures.get(LOSS)
        )
    checkpoint.save([model], recipe, Path(folder))
    return TrainingResult(
        curve=history.curve,
        seconds=history.seconds,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        device=device_name(device),
        precision=precision_of(dtype),
        truncated={"sources": cut_sources, "targets": cut_targets},
    )


def combine(recipe: Recipe, members: Sequence[str | Path], folder: str | Path) -> TrainingResult:
    """Write an ensemble's checkpoint, from those of `recipe.members()`."""
    started, weights = time.monotonic(), recipe.model.weights
    models = [model for member in members for model in checkpoint.load(member, weights)[0]]
    if len(models) != recipe.train.ensemble:
        raise InputError(f"train.ensemble is {recipe.train.ensemble}; give as many checkpoints")
    if any(model.vocabulary != models[0].vocabulary for model in models):
        raise InputError("an ensemble's members must be trained on the same samples")
    return _assemble(models, recipe, Path(folder), started)


def _assemble(
    models: Sequence[ReportModel], recipe: Recipe, folder: Path, started: float
) -> TrainingResult:
    """Write a checkpoint that takes no training."""
    checkpoint.save(models, recipe, folder)
    return TrainingResult(
        curve=[],
        seconds=time.monotonic() - started,
        parameters=sum(p.numel() for model in models for p in model.parameters()),
        device=device_name(models[0].device),
        precision="",
    )
