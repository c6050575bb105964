"""Greedy search."""

from torch import Tensor

from drg.decoding.ranking import best
from drg.decoding.search import Strategy


class Greedy(Strategy):
    normalised = False

    def choose(self, scores: Tensor) -> Tensor:
        return best(scores)
