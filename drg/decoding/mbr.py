"""Minimum Bayes risk: draw many outputs, and keep the one that agrees best with the others."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import field
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from drg.decoding.sampling import Drawing, Sampling, token_at
from drg.decoding.strategy import Strategy
from drg.metrics.cider import Cider
from drg.metrics.ngrams import Floats
from drg.metrics.repetition import max_trr
from drg.metrics.tokens import tokenize
from drg.metrics.utility import CIDER, Utility
from drg.registry import Value, setting

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Rules, Search


_PAIRS = 2**14  # scored at once, which keeps the work within the CPU's cache


class Mbr(Sampling, name="mbr"):
    draws: int = setting(32, at_least=2, at_most=256)
    cutoff: float = setting(0.08, at_least=0, at_most=1)
    length_bonus: float = setting(0.0, off=True, at_least=0)
    repetition_weight: float = setting(0.0, off=True, at_least=0)
    utility: str = setting(CIDER, off=True)
    scorer: Utility | None = field(default=None, repr=False, compare=False)  # None for CIDEr-D

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "scorer", Utility.of(self, "utility", self.scorer))

    def identity(self) -> dict[str, Value]:
        code = {"utility revision": self.scorer.metric.revision} if self.scorer else {}
        return super().identity() | code

    @property
    def picks(self) -> bool:
        return self.scorer is not None or type(self).pick is not Mbr.pick

    def pick(self, candidates: list[str], source: str) -> int:
        """By a metric of texts. Its scores may be negative, so their logarithm is not taken."""
        if self.scorer is None:
            return 0
        texts, which, counts = np.unique(
            np.array(candidates, object), return_inverse=True, return_counts=True
        )
        outputs, others = zip(*product(texts, texts), strict=True)
        scores = self.scorer(outputs, others).reshape(len(texts), -1)
        agreement = (scores @ counts - scores.diagonal()) / max(1, len(candidates) - 1)
        return int(self._merit(agreement[which], list(map(tokenize, candidates))).argmax())

    @property
    def width(self) -> int:
        return self.draws

    def strategy(self, search: Search) -> Strategy:
        return _AboveCutoff(search)

    def best(self, found: list[list[list[int]]], rules: Rules) -> list[int]:
        size = max(1, _PAIRS // self.draws**2)
        parts = (found[first : first + size] for first in range(0, len(found), size))
        return [choice for part in parts for choice in self._most_useful(part, rules.cider)]

    def _most_useful(self, found: list[list[list[int]]], cider: Cider) -> list[int]:
        draws = self.draws
        outputs = [output for branches in found for output in branches]
        own = np.arange(len(outputs))[:, None]
        others = own - own % draws + (own + np.arange(1, draws)) % draws
        agreement = cider.score(outputs, outputs, others).mean(1)
        # Outputs that share nothing are still told apart by the other terms.
        merit = self._merit(np.log(agreement + 1e-9), outputs)
        choices: list[int] = merit.reshape(-1, draws).argmax(1).tolist()
        return choices

    def _merit(self, agreement: Floats, outputs: Sequence[Sequence[Hashable]]) -> Floats:
        repetition = np.array([max_trr(output) or 0.0 for output in outputs])
        length = np.array([len(output) for output in outputs])
        merit: Floats = agreement + self.length_bonus * length - self.repetition_weight * repetition
        return merit


class _AboveCutoff(Drawing):
    decoder: Mbr

    def choose(self, scores: Tensor) -> Tensor:
        weights = self.probabilities(scores)
        floor = weights.amax(1, keepdim=True).clamp_(max=self.decoder.cutoff)
        return token_at(weights.masked_fill_(weights < floor, 0), self.numbers())
