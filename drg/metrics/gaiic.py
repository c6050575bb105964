"""The combined score of the GAIIC 2023 competition."""

import numpy as np

from drg.metrics.base import Metric, Pairs, means
from drg.metrics.bleu import Bleu
from drg.metrics.cider import CiderD
from drg.metrics.ngrams import Floats


class Gaiic(Metric, name="gaiic"):
    def measure(self, pairs: Pairs) -> Floats:
        return np.column_stack([CiderD().measure(pairs), Bleu().measure(pairs)])

    def aggregate(self, sums: Floats) -> Floats:
        return (2 * means(sums[..., :2]) + Bleu().aggregate(sums[..., 2:])[..., -1:]) / 3
