"""Denoising pre-training: the first epochs rebuild masked sources, which needs no targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from drg.data.samples import Sample
from drg.models.base import ReportModel
from drg.models.text.model import TextModel
from drg.settings import TrainSettings
from drg.training.stage import Batch, Paddable, Sizes, Stage
from drg.training.supervised import supervised

_MASKING = 0.3


@dataclass
class DenoisingFirst:
    """Every epoch has the task's length, so a larger pool of sources is spread over several."""

    denoising: Paddable
    task: Paddable
    epochs: int

    def __post_init__(self) -> None:
        task = self.task
        self.parts, self.capturable, self.costs = task.parts, task.capturable, task.costs

    def __len__(self) -> int:
        return len(self.task)

    def sizes(self, indices: Sequence[int], epoch: int) -> Sizes:
        objective, indices = self._at(indices, epoch)
        return objective.sizes(indices, epoch)

    def batch(self, indices: Sequence[int], epoch: int, sizes: Sizes | None = None) -> Batch:
        objective, indices = self._at(indices, epoch)
        return objective.batch(indices, epoch, sizes)

    def _at(self, indices: Sequence[int], epoch: int) -> tuple[Paddable, Sequence[int]]:
        if epoch > self.epochs:
            return self.task, indices
        used, pool = (epoch - 1) * len(self), len(self.denoising)
        return self.denoising, [(used + index) % pool for index in indices]

    def loss(self, batch: Batch) -> Tensor:
        return self.task.loss(batch)


def denoising_first(
    stage: Stage, model: ReportModel, samples: Sequence[Sample], settings: TrainSettings
) -> Stage:
    """`stage`, after `denoise_epochs` on the samples' sources. Each part has a whole schedule."""
    assert isinstance(model, TextModel)
    order = np.random.default_rng(settings.seed).permutation(len(samples))
    copies = [replace(samples[i], target=samples[i].source) for i in order]
    (prompts, _), (targets, _) = model.text_prompts(copies), model.targets(copies)
    denoising = supervised(model, prompts, targets, replace(settings, masking=_MASKING)).objective
    assert isinstance(denoising, Paddable) and isinstance(stage.objective, Paddable)
    first = settings.denoise_epochs * stage.steps // stage.epochs

    def schedule(step: int, steps: int) -> float:
        if step <= first:
            return stage.schedule(step, first)
        return stage.schedule(step - first, steps - first)

    return replace(
        stage,
        objective=DenoisingFirst(denoising, stage.objective, settings.denoise_epochs),
        epochs=settings.denoise_epochs + stage.epochs,
        schedule=schedule,
    )
