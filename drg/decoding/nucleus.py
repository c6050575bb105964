"""Nucleus sampling."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drg.decoding.lazy import ranking, torch
from drg.decoding.sampling import Drawing, Sampling, draw_among
from drg.decoding.strategy import Strategy
from drg.registry import setting

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Search


# The most tokens that a static step sorts. A sample that needs more is decoded again.
STATIC_NUCLEUS = 1024


class Nucleus(Sampling, name="ns"):
    top_p: float = setting(0.71, above=0, at_most=1)

    def strategy(self, search: Search) -> Strategy:
        return _FromNucleus(search)


class _FromNucleus(Drawing):
    """A nucleus is nearly always a few tokens, so only the likeliest are sorted."""

    decoder: Nucleus

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._too_wide = search.table(value=False, dtype=torch.bool)

    def choose(self, scores: Tensor) -> Tensor:
        search, probabilities = self.search, self.probabilities(scores)
        if not search.workspace.static:
            return self._widening(ranking.FEW, probabilities, self.numbers())
        drawn, wide = self._from_top(STATIC_NUCLEUS, probabilities, self.numbers())
        self._too_wide[search.rows] |= wide & ~search.ended[search.rows]
        return drawn

    def unsettled(self) -> list[int]:
        return self.search.by_sample(self._too_wide).any(1).nonzero()[:, 0].tolist()

    def _widening(self, k: int, probabilities: Tensor, numbers: Tensor) -> Tensor:
        drawn, wide = self._from_top(k, probabilities, numbers)
        if wide.any():
            drawn[wide] = self._widening(16 * k, probabilities[wide], numbers[wide])
        return drawn

    def _from_top(self, k: int, probabilities: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """Draws among the top k tokens, and the rows whose nucleus has more than those."""
        best, tokens = ranking.top(probabilities, k)
        mass, share = best.cumsum(1), self.decoder.top_p
        drawn = draw_among(best * (mass - best < share), tokens, numbers)
        return drawn, (mass[:, -1] < share) & (k < probabilities.size(1))
