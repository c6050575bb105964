"""One stage of training: what to minimise, and on which schedule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Sizes = NDArray[np.int64]


class Batch(NamedTuple):
    tensors: dict[str, Tensor]
    layout: Any = None  # whatever else the objective needs; hashable if it is capturable
    # The same batch in more pieces, or None if it has as many as it can.
    smaller: Callable[[], "Batch | None"] = lambda: None

    @property
    def in_pieces(self) -> bool:
        return isinstance(self.layout, list)


class Objective(Protocol):
    parts: tuple[str, ...]  # the names of what is logged beside the loss

    def __len__(self) -> int:
        """The number of samples."""

    def batch(self, indices: Sequence[int], epoch: int) -> Batch: ...

    def loss(self, batch: Batch) -> Tensor:
        """A vector: the loss, then its parts."""


@runtime_checkable
class Paddable(Objective, Protocol):
    """An objective that can pad its batches to given sizes, and so run from a few CUDA graphs."""

    capturable: bool  # its loss keeps the rules of `drg.graphs`
    costs: NDArray[np.float64]  # the work that one more of each size adds to a step

    def sizes(self, indices: Sequence[int], epoch: int) -> Sizes:
        """The least that a batch needs. With equal sizes, two batches have the same shape."""

    def batch(self, indices: Sequence[int], epoch: int, sizes: Sizes | None = None) -> Batch: ...


@dataclass(frozen=True)
class Stage:
    objective: Objective
    epochs: int
    batch_size: int
    lr: float
    schedule: Callable[[int, int], float]  # the share of `lr` at a step (from 1) of so many
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    clip_norm: float | None = 1.0
    clip_value: float | None = None

    @property
    def steps(self) -> int:
        return self.epochs * math.ceil(len(self.objective) / self.batch_size)

    def shuffle(self, seed: int, epoch: int) -> tuple[int, list[list[int]]]:
        """An epoch's seed for torch, and its batches. Neither depends on the epochs before."""
        random = np.random.default_rng([seed, epoch])
        draws, size = int(random.integers(2**63)), self.batch_size
        order = random.permutation(len(self.objective)).tolist()
        return draws, [order[first : first + size] for first in range(0, len(order), size)]


def linear_schedule(step: int, steps: int) -> float:
    """Up over the first tenth of the steps, then down towards zero."""
    warm_up = math.ceil(steps / 10)
    return min(step / warm_up, (steps + 1 - step) / (steps + 1 - warm_up))


def noam_schedule(step: int, steps: int) -> float:
    """The image paper warms up for 10,000 of its roughly 16,000 steps."""
    warm_up = math.ceil(steps * 10 / 16)
    return min(step / warm_up, math.sqrt(warm_up / step))
