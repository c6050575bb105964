"""BLEU-1 to BLEU-4, with pycocoevalcap's smoothing."""

import numpy as np

from drg.metrics.base import Metric, Pairs
from drg.metrics.ngrams import ORDERS, Floats


class Bleu(Metric, name="bleu"):
    columns = ("bleu_1", "bleu_2", "bleu_3", "bleu_4")

    def measure(self, pairs: Pairs) -> Floats:
        """Clipped matches and n-gram totals for each order, then the reference's length."""
        overlap = pairs.overlap
        matches = overlap.sum(overlap.clipped)[:, 0]
        return np.column_stack([matches, overlap.hypotheses.totals, overlap.references.lengths])

    def aggregate(self, sums: Floats) -> Floats:
        matches, totals, reference_length = np.split(sums, [ORDERS, 2 * ORDERS], axis=-1)
        precisions = (matches + 1e-15) / (totals + 1e-9)
        shortness = (reference_length + 1e-9) / (totals[..., :1] + 1e-15)
        penalty = np.exp(np.minimum(0, 1 - shortness))
        scores: Floats = penalty * precisions.cumprod(-1) ** (1 / np.arange(1, ORDERS + 1))
        return scores
