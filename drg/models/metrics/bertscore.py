"""BERTScore (Zhang et al., 2020): F1 without idf, rescaled by its baseline."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drg.models.metrics.encoding import Encoder, EncodingMetric

_LAYER = 5
# Vectors of this length fit 16-bit integers, which halve the cache and move a score by 0.00001.
_LENGTH = 2**15 - 1


class BertScore(EncodingMetric, name="bertscore"):
    """As RadEval computes it."""

    model: ClassVar[str] = "distilbert/distilbert-base-uncased"
    baseline: ClassVar[float] = 0.66620487  # the F1 of unrelated sentences

    def load(self) -> Encoder:
        from drg.models.metrics.encoders import TokenVectors

        return TokenVectors(self.model, _LAYER, _LENGTH)

    def compare(self, hypothesis: NDArray[np.float32], reference: NDArray[np.float32]) -> ArrayLike:
        cosines, f1 = hypothesis @ reference.T / _LENGTH**2, 0.0
        # The two markers can be matched, but are not averaged.
        if min(cosines.shape) > 2:
            precision, recall = cosines[1:-1].max(1).mean(), cosines[:, 1:-1].max(0).mean()
            f1 = float(2 * precision * recall / (precision + recall))
        return (f1 - self.baseline) / (1 - self.baseline), 1  # a mean's sum and count


class RexrankBertScore(BertScore, name="bertscore_rexrank"):
    """As CXR-Report-Metric and ReXrank compute it."""

    model = "distilbert/distilroberta-base"
    baseline = 0.8473319
