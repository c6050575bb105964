"""The few shapes to which a training pads its batches, so that each can be a CUDA graph.

The seed fixes every batch beforehand. So the shapes are fitted to the very batches that will come,
which keep the samples that they would have without padding.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from drg.training.stage import Batch, Paddable, Sizes, Stage

MOST_SHAPES = 8
_ROUNDS = 3 * MOST_SHAPES

Costs = NDArray[np.float64]


class Buckets:
    def __init__(self, stage: Stage, seed: int) -> None:
        assert isinstance(stage.objective, Paddable)
        self.objective = objective = stage.objective
        needs = [
            objective.sizes(indices, epoch)
            for epoch in range(1, stage.epochs + 1)
            for indices in stage.shuffle(seed, epoch)[1]
        ]
        self.shapes = cover(np.stack(needs), objective.costs, MOST_SHAPES)

    def batch(self, indices: Sequence[int], epoch: int) -> Batch:
        """One of the training's batches, in the cheapest shape that holds it."""
        fits = (self.objective.sizes(indices, epoch) <= self.shapes).all(1)
        return self.objective.batch(indices, epoch, self.shapes[fits][0])


def cover(needs: Sizes, costs: Costs, count: int) -> Sizes:
    """At most `count` shapes, the cheapest first, that hold all `needs` at a low total cost.

    Buckets are split greedily. Then, in turn, each is merged into another and a split made afresh,
    which is kept if it lowers the total.
    """
    buckets = _settled([needs], costs)
    while len(buckets) < count and len(more := _split(buckets, costs)) > len(buckets):
        buckets = more
    for turn in range(_ROUNDS if len(buckets) > 1 else 0):
        trial = _split(_merged(buckets, turn % len(buckets), costs), costs)
        buckets = min(buckets, _settled(trial, costs), key=lambda some: _total(some, costs))
    return np.stack([bucket.max(0) for bucket in _settled(buckets, costs)])


def _total(buckets: Sequence[Sizes], costs: Costs) -> float:
    return sum(len(bucket) * float(bucket.max(0) @ costs) for bucket in buckets)


def _settled(buckets: Sequence[Sizes], costs: Costs) -> list[Sizes]:
    """The buckets, cheapest first, after each batch has moved to the cheapest that holds it."""
    needs = np.concatenate(buckets)
    shapes = np.stack([bucket.max(0) for bucket in buckets])
    shapes = shapes[np.argsort(shapes @ costs, kind="stable")]
    chosen = np.stack([(needs <= shape).all(1) for shape in shapes]).argmax(0)
    moved = [needs[chosen == index] for index in np.unique(chosen)]
    return sorted(moved, key=lambda bucket: bucket.max(0) @ costs)


def _merged(buckets: Sequence[Sizes], index: int, costs: Costs) -> list[Sizes]:
    """Without one bucket, whose batches join the bucket where that costs least."""
    rest = [*buckets[:index], *buckets[index + 1 :]]
    options = (
        [*rest[:at], np.concatenate([bucket, buckets[index]]), *rest[at + 1 :]]
        for at, bucket in enumerate(rest)
    )
    return _settled(min(options, key=lambda some: _total(some, costs), default=buckets), costs)


def _split(buckets: Sequence[Sizes], costs: Costs) -> list[Sizes]:
    """The buckets after the one cut that saves most, if any saves something."""
    best, most = list(buckets), 0.0
    for index, bucket in enumerate(buckets):
        # Cuts are tried along the cost, and along each of the sizes that cost most.
        keys = [bucket @ costs, *bucket.T[costs == costs.max()]]
        for key in keys if len(bucket) > 1 else ():
            ordered = bucket[np.argsort(key, kind="stable")]
            counts = np.arange(1, len(ordered) + 1)
            below = counts * (np.maximum.accumulate(ordered) @ costs)
            above = counts * (np.maximum.accumulate(ordered[::-1]) @ costs)
            savings = below[-1] - below[:-1] - above[-2::-1]
            if savings.max() > most + 1e-6:
                most, halves = savings.max(), np.split(ordered, [savings.argmax() + 1])
                best = [*buckets[:index], *halves, *buckets[index + 1 :]]
    return best
