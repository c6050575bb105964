"""Top-k sampling."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drg.decoding.lazy import ranking
from drg.decoding.sampling import Drawing, Sampling, draw_among
from drg.decoding.strategy import Strategy
from drg.registry import setting

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Search


class TopK(Sampling, name="tks"):
    k: int = setting(5, at_least=1, at_most=1000)

    def strategy(self, search: Search) -> Strategy:
        return _FromTop(search)


class _FromTop(Drawing):
    decoder: TopK

    def choose(self, scores: Tensor) -> Tensor:
        best, tokens = ranking.top(scores, self.decoder.k)
        return draw_among(self.probabilities(best), tokens, self.numbers())
