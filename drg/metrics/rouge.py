"""ROUGE-L as pycocoevalcap defines it, and ROUGE-1 and ROUGE-2 F1 as rouge-score does."""

from drg.metrics.base import Metric, Pairs, mean_statistics, ratio
from drg.metrics.ngrams import Floats

_BETA = 1.2


def longest_common_subsequence(first: list[str], second: list[str]) -> int:
    """Its length, by the bit-parallel recurrence: one integer holds a row of the usual table."""
    places: dict[str, int] = {}
    bit = 1
    for token in second:
        places[token] = places.get(token, 0) | bit
        bit <<= 1
    row = everywhere = bit - 1
    for where in filter(None, map(places.get, first)):
        matches = row & where
        row = (row + matches) | (row - matches)
    return len(second) - (row & everywhere).bit_count()


def _rouge_l(hypothesis: list[str], reference: list[str]) -> float:
    if hypothesis == reference:
        return 1.0
    common = longest_common_subsequence(hypothesis, reference)
    return (1 + _BETA**2) * common / (len(hypothesis) + _BETA**2 * len(reference))


class RougeL(Metric, name="rouge_l"):
    def measure(self, pairs: Pairs) -> Floats:
        return mean_statistics([_rouge_l(*pair) for pair in pairs.tokens()])


class RougeN(Metric, name="rouge_n"):
    columns = ("rouge_1", "rouge_2")

    def measure(self, pairs: Pairs) -> Floats:
        overlap = pairs.overlap
        matches = overlap.sum(overlap.clipped)[:, 0]
        totals = overlap.hypotheses.totals + overlap.references.totals
        return mean_statistics(ratio(2 * matches, totals)[:, :2])
