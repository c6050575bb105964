"""How much an output repeats itself."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from drg.metrics.base import Metric, Pairs, mean_statistics, ratio
from drg.metrics.ngrams import Floats


def max_trr(tokens: Sequence[Hashable]) -> float | None:
    """The commonest token's share of the tokens. An empty sequence has none."""
    return max(Counter(tokens).values()) / len(tokens) if tokens else None


class Repetition(Metric, name="repetition"):
    """maxTRR, and the share of an output's trigrams that came earlier in it too."""

    columns = ("max_trr", "repeated_trigrams")
    lower_is_better = True

    def measure(self, pairs: Pairs) -> Floats:
        ngrams = pairs.hypotheses.ngrams
        commonest = np.array([max_trr(tokens) for tokens in pairs.hypotheses.tokens], np.float64)
        repeated = ratio(ngrams.sum(ngrams.count - 1)[:, 2], ngrams.totals[:, 2])
        repeated[ngrams.lengths == 0] = np.nan
        return mean_statistics(np.column_stack([commonest, repeated]))
