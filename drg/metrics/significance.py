"""Bootstrap intervals and paired tests."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from drg.errors import InputError
from drg.metrics.aggregate import aggregate
from drg.metrics.base import Statistics
from drg.metrics.ngrams import Floats, Indices

RESAMPLES = 1000
_BLOCK = 1 << 19  # weights held as floats at a time

# Each sample's patient. A sample without one is resampled by itself.
type Groups = Sequence[Hashable | None] | None


@dataclass(frozen=True)
class Difference:
    """A minus B, with its 95% interval and two-sided p-value."""

    a: float
    b: float
    delta: float
    low: float
    high: float
    p: float


def bootstrap(statistics: Statistics, groups: Groups = None) -> dict[str, Floats]:
    """By column, the draws: the corpus score, then the score of each resample of whole groups.

    The resamples depend on the groups alone, so the draws of any two systems are paired.
    """
    table = np.column_stack(list(statistics.values()))
    if groups is not None:
        unit = _units(groups)
        table = np.column_stack([np.bincount(unit, column) for column in table.T])
    weights = _weights(len(table))
    blocks = np.array_split(weights, min(len(weights), 1 + weights.size // _BLOCK))
    sums = np.concatenate([block.astype(np.float64) @ table for block in blocks])
    ends = np.cumsum([values.shape[1] for values in statistics.values()])
    return aggregate(dict(zip(statistics, np.split(sums, ends[:-1], axis=1), strict=True)))


def interval(draws: Floats) -> tuple[float, float] | None:
    """The 95% percentile interval of one column's draws, or of their mean over seeds."""
    if math.isnan(draws[0]):
        return None
    low, high = np.nanpercentile(draws[1:], [2.5, 97.5])
    return float(low), float(high)


def intervals(
    statistics: Statistics, groups: Groups = None
) -> dict[str, tuple[float, float] | None]:
    return {column: interval(draws) for column, draws in bootstrap(statistics, groups).items()}


def count_units(groups: Sequence[Hashable | None]) -> int:
    """How many things are resampled: the groups, and the samples without one."""
    return int(_units(groups).max()) + 1


def difference(a: Sequence[Floats], b: Sequence[Floats], units: int) -> Difference | None:
    """Test two systems from their draws, one array for each seed. None if a score is missing.

    This is a t-test on the paired bootstrap's standard error, plus the seeds' when there are
    several. Counting resamples instead could give no p-value small enough to survive Holm.
    """
    from scipy.special import stdtr, stdtrit

    first, second = np.array(a, np.float64), np.array(b, np.float64)
    means = first.sum(0) / len(first), second.sum(0) / len(second)
    deltas = means[0] - means[1]
    delta = float(deltas[0])
    if math.isnan(delta):
        return None
    scores = float(means[0][0]), float(means[1][0])
    if units < 2:
        return Difference(*scores, delta, -math.inf, math.inf, 1.0)
    resampled = deltas[1:]  # a leaderboard tests a thousand rows, and `nanvar` is slow
    parts = [(float(resampled[~np.isnan(resampled)].var()) * units / (units - 1), units - 1)]
    parts += [(_seed_variance(side), len(side) - 1) for side in (first, second) if len(side) > 1]
    variance = sum(part for part, _ in parts)
    if variance < 1e-24:  # the same in every resample, but for rounding
        p = 1.0 if abs(delta) < 1e-12 else 0.5 ** (units - 1)  # the sign test's
        return Difference(*scores, delta, delta, delta, p)
    freedom = variance**2 / sum(part**2 / count for part, count in parts)  # Welch-Satterthwaite
    error = math.sqrt(variance)
    margin = float(stdtrit(freedom, 0.975)) * error
    p = 2 * float(stdtr(freedom, -abs(delta) / error))
    return Difference(*scores, delta, delta - margin, delta + margin, p)


def compare(
    a: Sequence[Statistics], b: Sequence[Statistics], groups: Groups = None
) -> dict[str, Difference]:
    """Test every column that both sides have. A side is one system's statistics for each seed."""
    sizes = {len(values) for statistics in (*a, *b) for values in statistics.values()}
    if len(sizes) != 1:
        raise InputError("only systems scored on the same samples can be compared")
    units = sizes.pop() if groups is None else count_units(groups)
    first, second = ([bootstrap(statistics, groups) for statistics in side] for side in (a, b))
    tests = {
        column: difference([run[column] for run in first], [run[column] for run in second], units)
        for column in first[0]
        if all(column in run for run in first + second)
    }
    return {column: test for column, test in tests.items() if test is not None}


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted for testing them all, in the order given."""
    ranking = np.argsort(p_values)
    adjusted = np.empty(len(ranking))
    scaled = np.asarray(p_values)[ranking] * np.arange(len(ranking), 0, -1)
    adjusted[ranking] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(p) for p in adjusted]


def _seed_variance(draws: Floats) -> float:
    """The variance that seeds add to their mean, beyond what resampling already counts."""
    seeds = len(draws)
    counted = np.nanvar((draws - draws.mean(0))[:, 1:], axis=1).sum() / (seeds - 1)
    return max(0.0, float(draws[:, 0].var(ddof=1) - counted)) / seeds


def _units(groups: Sequence[Hashable | None]) -> Indices:
    numbers: dict[Hashable, int] = {}
    keys = (object() if group is None else group for group in groups)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


@lru_cache(maxsize=64)  # a size for each split, and each level of its slices
def _weights(units: int) -> NDArray[np.uint8]:
    """[1 + RESAMPLES, units]: how often each unit is taken. The first row takes each once."""
    # Stored draws stay paired with new ones: only RandomState promises an unchanging stream.
    random = np.random.RandomState(0)
    weights = np.ones((1 + RESAMPLES, units), np.uint8)
    for row in weights[1:]:
        row[:] = np.bincount(random.randint(units, size=units, dtype=np.int32), minlength=units)
    return weights
