"""What the training loop and the decoding engine need of a model family."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from drg.data.samples import Sample
from drg.decoding import Decoder
from drg.decoding.search import Rules
from drg.decoding.session import Predictor, Prompt
from drg.metrics.cider import UNWEIGHTED, Cider
from drg.models.features import FeatureCache
from drg.models.vocabulary import Vocabulary

if TYPE_CHECKING:
    from drg.models.families import Family

# From prompts to the outputs drawn for each in turn, and their differentiable log-probabilities.
type Policy = Callable[[list[Prompt]], tuple[list[list[int]], Tensor]]


class ReportModel(nn.Module, ABC):
    settings: Family
    vocabulary: Vocabulary
    outputs: int  # the number of logits, which may exceed the vocabulary
    holds_weights = True  # or else its checkpoint only names the pretrained ones
    cider: Cider = UNWEIGHTED  # with the document frequencies of the training targets

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def prompts(
        self, samples: Sequence[Sample], features: FeatureCache | None
    ) -> tuple[list[Prompt], int]:
        """What the model reads of each sample, and how many samples were cut short."""

    @abstractmethod
    def predictor(self, dtype: torch.dtype | None) -> Predictor:
        """A frozen copy in the given precision or, for None, the weights as they are trained."""

    @abstractmethod
    def policy(self, frozen: Predictor, rules: Rules, count: int) -> Policy:
        """A way to draw `count` outputs a prompt. The caller keeps `frozen` up to date."""

    def hold_frozen_in(self, dtype: torch.dtype) -> None:
        """Before training: weights that stay as they are need no more than its precision."""

    def merge(self) -> None:
        """Make a model that leans on pretrained weights one whose `save` writes them all."""

    def feature_cache(self, folder: Path) -> FeatureCache:
        """For a model that reads images: a cache that feeds it as it was trained."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def targets(self, samples: Sequence[Sample]) -> tuple[list[list[int]], int]:
        """Each sample's target with its end marker, and how many were cut short."""
        texts = [sample.target for sample in samples]
        targets, cut = self.vocabulary.encode_up_to(texts, self.settings.limits.target)
        return [[*target, self.vocabulary.end] for target in targets], cut

    def rules(self, decoder: Decoder) -> Rules:
        steps = decoder.max_new_tokens or self.settings.limits.target
        banned = self.vocabulary.banned(self.outputs)
        processors = tuple(decoder.processors(self.vocabulary.tokenizer))
        return Rules(decoder, steps, (self.vocabulary.end,), banned, self.cider, processors)
