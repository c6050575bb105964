"""Signs that a good score hides a bad system."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from drg.metrics.references import References
from drg.metrics.repetition import max_trr


@dataclass(frozen=True)
class Health:
    """Outputs are the same when their scoring tokens are."""

    distinct: int
    commonest_share: float
    empty: int
    length_ratio: float  # output tokens over reference tokens
    reference_distinct: int
    reference_max_trr: float


def health(references: References, hypotheses: Iterable[str]) -> Health:
    outputs, targets = references.pair(hypotheses).hypotheses.tokens, references.corpus.tokens
    counts = Counter(map(tuple, outputs))
    return Health(
        distinct=len(counts),
        commonest_share=max(counts.values()) / len(outputs),
        empty=counts[()],
        length_ratio=sum(map(len, outputs)) / sum(map(len, targets)),
        reference_distinct=len(set(map(tuple, targets))),
        reference_max_trr=fmean(filter(None, map(max_trr, targets))),
    )
