"""Self-critical sequence training (Rennie et al., 2017), with ReMRG-XR's penalised baseline."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from drg.decoding import Greedy
from drg.decoding.engine import inference, search_batch
from drg.decoding.session import Prompt
from drg.decoding.workspace import Workspace
from drg.hardware import dtype_of
from drg.metrics.cider import Cider
from drg.metrics.ngrams import Floats, Indices
from drg.models.base import ReportModel
from drg.settings import TrainSettings
from drg.training.stage import Batch, Stage

DRAWS = 5
_HALF_PERIOD = 15  # epochs of the cosine schedule


class Scst:
    parts: tuple[str, ...] = ("reward", "baseline")

    def __init__(
        self,
        model: ReportModel,
        prompts: list[Prompt],
        targets: list[list[int]],
        settings: TrainSettings,
    ) -> None:
        self.prompts = prompts
        self.targets = targets
        self.cider = Cider(targets)
        self.reward = settings.reward
        self.entropy = settings.scst_entropy
        self.vocabulary = model.vocabulary
        self.drawing = model.rules(Greedy())
        self.greedy = model.rules(Greedy(trigram_penalty=settings.scst_penalty))
        self.frozen = model.predictor(dtype_of(settings.precision, model.device))
        self.rollouts = model.policy(self.frozen, self.drawing, DRAWS)
        self._workspace = Workspace(model.device)

    def __len__(self) -> int:
        return len(self.targets)

    def batch(self, indices: Sequence[int], epoch: int) -> Batch:
        return Batch({}, sorted(indices, key=lambda index: -len(self.prompts[index])))

    def loss(self, batch: Batch) -> Tensor:
        prompts = [self.prompts[index] for index in batch.layout]
        self.frozen.refresh()
        with inference(self.frozen.device):
            greedy = search_batch(self.frozen, prompts, self.greedy, self._workspace)
        baselines = [self.greedy.closed(output) for (output,) in greedy.candidates()]
        drawn, log_probs = self.rollouts(prompts)

        samples = np.arange(len(prompts))
        rewards = self._rewards(
            baselines + drawn,
            [self.targets[index] for index in batch.layout],
            np.concatenate([samples, samples.repeat(DRAWS)]),
        )
        baseline, reward = rewards[: len(prompts)], rewards[len(prompts) :]
        advantage = log_probs.new_tensor(reward - baseline.repeat(DRAWS))
        if self.entropy:
            # Entropy's policy gradient: it rewards a draw for being less likely than its siblings.
            by_sample = log_probs.detach().view(-1, DRAWS)
            advantage -= self.entropy * (by_sample - by_sample.mean(1, keepdim=True)).flatten()
        loss = -(advantage * log_probs).sum() / sum(map(len, drawn))
        return torch.cat([loss[None], loss.new_tensor([reward.mean(), baseline.mean()])])

    def _rewards(
        self, outputs: list[list[int]], targets: list[list[int]], partners: Indices
    ) -> Floats:
        if self.reward is None:
            return self.cider.score(outputs, targets, partners)
        end = self.vocabulary.end
        hypotheses, references = (
            self.vocabulary.decode([[token for token in ids if token != end] for ids in side])
            for side in (outputs, targets)
        )
        return self.reward(hypotheses, [references[index] for index in partners])


def scst_stage(
    model: ReportModel, prompts: list[Prompt], targets: list[list[int]], settings: TrainSettings
) -> Stage:
    def schedule(step: int, steps: int) -> float:
        epoch = (step - 1) * settings.scst_epochs // steps
        return (1 + math.cos(math.pi * epoch / _HALF_PERIOD)) / 2

    return Stage(
        Scst(model, prompts, targets, settings),
        settings.scst_epochs,
        settings.scst_batch_size,
        settings.scst_lr,
        schedule,
        clip_norm=None,
        clip_value=0.1,
    )
