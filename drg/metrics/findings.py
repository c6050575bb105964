"""F1 of the findings that our rules read in an output, against those of its reference."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from drg.metrics.base import Metric, Pairs, ratio, texts_of
from drg.metrics.labeller.rules import LABELS, label_all
from drg.metrics.ngrams import Floats

if TYPE_CHECKING:
    from pandas import DataFrame


class Findings(Metric, name="findings"):
    columns = ("findings_macro_f1", "findings_micro_f1")

    def measure(self, pairs: Pairs) -> Floats:
        return outcomes(label_all(pairs.hypotheses.texts), label_all(pairs.references.texts))

    def aggregate(self, sums: Floats) -> Floats:
        return f1_scores(sums)


def label(reports: Iterable[str]) -> "DataFrame":
    """The 14 labels of each report: 1 present, 0 absent, −1 uncertain, NaN not mentioned."""
    from pandas import DataFrame, Series

    index = reports.index if isinstance(reports, Series) else None
    return DataFrame(label_all(texts_of(reports, "reports")), index, list(LABELS))


def normality(reports: Iterable[str]) -> list[str]:
    """A report is normal if it has the label No Finding, and else abnormal."""
    flags = label_all(reports)[:, LABELS.index("No Finding")] == 1
    return ["normal" if flag else "abnormal" for flag in flags]


def outcomes(found: Floats, true: Floats) -> Floats:
    """[samples, 3 × labels]: hits, inventions, then misses. Uncertain counts as present."""
    said, there = np.abs(found) == 1, np.abs(true) == 1
    return np.column_stack([said & there, said & ~there, ~said & there]).astype(np.float64)


def abnormalities(found: Floats) -> tuple[int, int]:
    """From `outcomes`, how many the outputs name, and how many the references do."""
    diseases = slice(LABELS.index("Support Devices"))  # it and No Finding come last
    hits, inventions, misses = found.sum(0).reshape(3, -1)[:, diseases].sum(1)
    return int(hits + inventions), int(hits + misses)


def f1_scores(sums: Floats, labels: slice | list[int] = slice(None)) -> Floats:
    """Macro and micro F1 from summed `outcomes`. A label without support scores 0, and counts."""
    hits, inventions, misses = (part[..., labels] for part in np.split(sums, 3, axis=-1))
    attempts = 2 * hits + inventions + misses
    macro, micro = ratio(2 * hits, attempts).mean(-1), ratio(2 * hits.sum(-1), attempts.sum(-1))
    return np.stack([macro, micro], -1)
