"""Scores, their uncertainty, and health checks. Importing this does not load torch."""

from drg.metrics.aggregate import corpus_scores, pack, sample_scores, unpack
from drg.metrics.base import EncodingCache, Metric, Statistics, UnavailableError, mean_statistics
from drg.metrics.cider import Cider
from drg.metrics.findings import label
from drg.metrics.health import Health, health
from drg.metrics.references import References
from drg.metrics.repetition import max_trr
from drg.metrics.scoring import score
from drg.metrics.settings import PRESETS, ScoreSettings
from drg.metrics.significance import (
    Difference,
    bootstrap,
    compare,
    count_units,
    difference,
    holm,
    interval,
    intervals,
)
from drg.metrics.standard import COLUMNS, LOWER_IS_BETTER, METRICS
from drg.metrics.tokens import tokenize

__all__ = [
    "COLUMNS",
    "LOWER_IS_BETTER",
    "METRICS",
    "PRESETS",
    "Cider",
    "Difference",
    "EncodingCache",
    "Health",
    "Metric",
    "References",
    "ScoreSettings",
    "Statistics",
    "UnavailableError",
    "bootstrap",
    "compare",
    "corpus_scores",
    "count_units",
    "difference",
    "health",
    "holm",
    "interval",
    "intervals",
    "label",
    "max_trr",
    "mean_statistics",
    "pack",
    "sample_scores",
    "score",
    "tokenize",
    "unpack",
]
