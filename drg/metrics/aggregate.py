"""From per-sample statistics to scores."""

import io
import json
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drg.metrics.base import Metric, Statistics, means
from drg.metrics.ngrams import Floats
from drg.metrics.standard import METRICS


def aggregate(sums: Statistics) -> dict[str, Floats]:
    """Scores by column from statistics summed in any way, keeping their leading dimensions.

    A metric that aggregates in its own way is left out while its plugin is not loaded.
    """
    scores: dict[str, Floats] = {}
    for key in [*(key for key in METRICS if key in sums), *sorted(sums.keys() - METRICS)]:
        if metric := _metric_of(key, sums[key]):
            values = np.moveaxis(metric.aggregate(sums[key]), -1, 0)
            scores.update(zip(metric.headings, values, strict=True))
        elif "{" not in key:  # a plain mean, such as an imported score
            scores[key] = means(sums[key])[..., 0]
    return scores


def _metric_of(key: str, sums: Floats) -> Metric | None:
    name, brace, settings = key.partition("{")
    metric = Metric.registered().get(name)
    if metric is None or not (brace or metric.is_built_in()):
        return None
    if not brace and sums.shape[-1] == 2 and metric.columns:
        return None  # an imported score, which only shares the metric's name
    return metric.take(json.loads(brace + settings or "{}"))


def sample_scores(statistics: Statistics) -> dict[str, list[float | None]]:
    """Each sample's own scores. Corpus BLEU and METEOR are not the means of these."""
    return {
        column: [None if math.isnan(value) else value for value in values.tolist()]
        for column, values in aggregate(statistics).items()
    }


def corpus_scores(statistics: Statistics, only: ArrayLike = True) -> dict[str, float | None]:
    """The scores of all samples, or of those where the mask `only` is true."""
    mask = np.asarray(only, bool)
    sums = {
        name: values.sum(0, keepdims=True, where=mask[..., None])
        for name, values in statistics.items()
    }
    return {column: one if mask.any() else None for column, (one,) in sample_scores(sums).items()}


def pack(array: NDArray[Any], compress: bool = True) -> bytes:
    """An array as a small blob that `unpack` restores exactly."""
    file = io.BytesIO()
    # Columns compress best.
    np.save(file, np.asfortranarray(array) if compress else array, allow_pickle=False)
    return zlib.compress(file.getvalue(), level=int(compress))


def unpack(blob: bytes) -> Floats:
    array: Floats = np.load(io.BytesIO(zlib.decompress(blob)), allow_pickle=False)
    return np.ascontiguousarray(array)
