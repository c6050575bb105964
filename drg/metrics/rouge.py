"""ROUGE-L as pycocoevalcap or rouge-score defines it, and rouge-score's ROUGE-1 and ROUGE-2."""

from drg.metrics.base import Metric, Pairs, mean_statistics, ratio
from drg.metrics.ngrams import Floats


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


def _rouge_l(hypothesis: list[str], reference: list[str], beta: float) -> float:
    if hypothesis == reference:
        # Two texts without a token match in pycocoevalcap, but not in rouge-score, whose β is 1.
        return float(bool(reference) or beta != 1)
    common = longest_common_subsequence(hypothesis, reference)
    return (1 + beta**2) * common / (len(hypothesis) + beta**2 * len(reference))


class RougeL(Metric, name="rouge_l"):
    def measure(self, pairs: Pairs) -> Floats:
        return mean_statistics([_rouge_l(*pair, pairs.recall_weight) for pair in pairs.tokens()])


class RougeN(Metric, name="rouge_n"):
    columns = ("rouge_1", "rouge_2")

    def measure(self, pairs: Pairs) -> Floats:
        overlap = pairs.overlap
        matches = overlap.sum(overlap.clipped)[:, 0]
        totals = overlap.hypotheses.totals + overlap.references.totals
        return mean_statistics(ratio(2 * matches, totals)[:, :2])
