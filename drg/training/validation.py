"""Scoring a model on validation samples while it trains, which leaves its weights as they are."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from drg.data.samples import Sample
from drg.decoding import Greedy
from drg.decoding.batches import decode_all
from drg.hardware import dtype_of, is_out_of_memory
from drg.metrics import Cider, References, corpus_scores
from drg.models.base import ReportModel
from drg.models.features import FeatureCache
from drg.training.records import LOSS, TOKEN_CIDER, VALIDATION
from drg.training.stopping import Stopping
from drg.training.supervised import supervised

# Validation that is only watched takes one sample for so many that are trained on, within bounds.
_RATIO, _FEWEST, _MOST = 40, 8, 256


class Validation:
    """Calling it gives the present weights' loss, and the score of their greedy outputs.

    With `size`, it takes up to that many samples and always scores them. Without, it takes the
    whole split if it steers the training, and else what is cheap.
    """

    def __init__(
        self,
        model: ReportModel,
        samples: Sequence[Sample],
        train: Sequence[Sample],
        features: FeatureCache | None,
        stopping: Stopping,
        size: int | None = None,
    ) -> None:
        self.model = model
        self.stopping = stopping
        settings, score = stopping.settings, stopping.score
        self._needed = bool(settings.steering) or size is not None
        if not self._needed:
            size = min(max(len(train) // _RATIO, _FEWEST), _MOST)
        if size is not None:
            # The same ones for every model, so that their curves compare.
            chosen = np.random.default_rng(0).permutation(len(samples))[:size]
            samples = [samples[index] for index in sorted(chosen)]
        self._dtype = dtype_of(settings.precision, model.device)
        self._prompts, _ = model.prompts(samples, features)
        self._targets, _ = model.targets(samples)
        plain = replace(settings, masking=0.0, losses=())
        self._stage = supervised(model, self._prompts, self._targets, plain)
        self._references = None
        # A plugin's metric may be slow, or fail, and must then not cost a training.
        if self._needed or (score.ranking.is_built_in() and not score.ranking.needs):
            known = (sample.target for sample in train)
            self._references = References((sample.target for sample in samples), score, known)

    def __call__(self) -> dict[str, float]:
        figures: dict[str, float | None] = {}
        try:
            with _without_dropout(self.model, *vars(self._stage.objective).values()):
                figures[LOSS] = self._loss()
                figures |= self._scores(self._references) if self._references else {}
        except (RuntimeError, MemoryError) as error:
            if self._needed or not is_out_of_memory(error):
                raise
        return {name: x for name, x in figures.items() if x is not None and math.isfinite(x)}

    @torch.no_grad()
    def _loss(self) -> float:
        """Cross-entropy for each target token."""
        objective, lengths = self._stage.objective, np.array(list(map(len, self._targets)))
        total = torch.zeros((), device=self.model.device)
        with torch.autocast(total.device.type, self._dtype, self._dtype != torch.float32):
            for indices in self._stage.shuffle(0, 1)[1]:
                total += objective.loss(objective.batch(indices, 1))[0] * lengths[indices].sum()
        return total.item() / int(lengths.sum())

    def _scores(self, references: References) -> dict[str, float | None]:
        model, score = self.model, self.stopping.score
        decoded = decode_all(model.predictor(self._dtype), self._prompts, model.rules(Greedy()))
        outputs = [output.tokens for output in decoded]
        statistics = references.statistics(model.vocabulary.decode(outputs), [score.ranking])
        scores = {VALIDATION + score.metric: corpus_scores(statistics)[score.metric]}
        if self.stopping.by_tokens:
            targets = [target[:-1] for target in self._targets]
            scores[TOKEN_CIDER] = float(Cider(targets).score(outputs, targets).mean())
        return scores


@contextmanager
def _without_dropout(*things: object) -> Iterator[None]:
    """For the modules among them. An objective may hold a twin of the model, in its own mode."""
    roots = [thing for thing in things if isinstance(thing, nn.Module)]
    modes = {module: module.training for root in roots for module in root.modules()}
    try:
        for root in roots:
            root.eval()
        yield
    finally:
        for module, training in modes.items():
            module.training = training
