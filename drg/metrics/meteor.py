"""METEOR 1.5."""

import threading
from contextlib import suppress
from typing import ClassVar

import numpy as np

from drg.metrics.aligner import Aligner
from drg.metrics.base import Metric, Pairs, UnavailableError, ratio
from drg.metrics.ngrams import Floats

# The parameters of METEOR 1.5 for English.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase


class Meteor(Metric, name="meteor"):
    needs = ("java",)
    # Java is slow to start, so every call in this process shares one.
    _aligner: ClassVar[Aligner | None] = None
    _starting: ClassVar = threading.Lock()

    def measure(self, pairs: Pairs) -> Floats:
        return _reduce(self.aligner().counts(pairs.joined_tokens()))

    def aggregate(self, sums: Floats) -> Floats:
        """Each side's matched weight, each side's total weight, chunks, and matched tokens."""
        precision, recall = ratio(sums[..., 0], sums[..., 2]), ratio(sums[..., 1], sums[..., 3])
        mean = ratio(precision * recall, _ALPHA * precision + (1 - _ALPHA) * recall)
        fragmentation = ratio(sums[..., 4], sums[..., 5])
        return np.expand_dims(mean * (1 - _GAMMA * fragmentation**_BETA), -1)

    def start(self) -> None:
        with suppress(UnavailableError):  # `measure` will give the reason
            self.aligner()

    def stop(self) -> None:
        if Meteor._aligner:
            Meteor._aligner.close()

    @staticmethod
    def aligner() -> Aligner:
        with Meteor._starting:
            if Meteor._aligner is None or Meteor._aligner.closed:
                Meteor._aligner = Aligner()
            return Meteor._aligner


def _reduce(counts: Floats) -> Floats:
    """From Java's counts to six that add up: see `aggregate`. Pairs are (hypothesis, reference)."""
    lengths, function_words = counts[:, 0:2], counts[:, 2:4]
    stages = counts[:, 4:20].reshape(-1, 4, 2, 2)  # [sample, stage, content or function, side]
    chunks, matched = counts[:, 20], counts[:, 21:23]
    weights = np.einsum("nskd,s,k->nd", stages, _STAGE_WEIGHTS, [_DELTA, 1 - _DELTA])
    totals = _DELTA * (lengths - function_words) + (1 - _DELTA) * function_words
    whole = (stages.sum((1, 2)) == lengths).all(1) & (chunks == 1)
    return np.column_stack([weights, totals, np.where(whole, 0, chunks), matched.mean(1)])
