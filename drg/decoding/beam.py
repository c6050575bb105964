"""Beam search on summed log-probabilities, with an optional bonus for each token."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from drg.decoding.decoder import Decoder
from drg.decoding.lazy import ranking
from drg.decoding.strategy import Strategy
from drg.registry import setting

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Search


class Beam(Decoder, name="beam"):
    beam_size: int = setting(2, at_least=1, at_most=256)
    length_bonus: float = setting(0.0, off=True, at_least=0)

    @property
    def width(self) -> int:
        return self.beam_size

    def strategy(self, search: Search) -> Strategy:
        return _Beams(search)


class _Beams(Strategy):
    """A row's branch number is its rank. An ended beam keeps its place until it is outscored."""

    normalised = True
    decoder: Beam

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._total = search.table(value=-math.inf)
        search.by_sample(self._total)[:, 0] = 0

    def choose(self, scores: Tensor) -> Tensor:
        search, size = self.search, self.decoder.beam_size
        ended = search.ended[search.rows]
        gains, tokens = ranking.top(scores, size)
        gains.add_(self.decoder.length_bonus).masked_fill_(ended[:, None], -math.inf)
        gains[:, 0].masked_fill_(ended, 0)
        totals = (self._total[search.rows, None] + gains).view(-1, size * gains.size(1))
        totals, winners = (x[:, :size] for x in totals.sort(dim=1, descending=True, stable=True))
        search.follow(search.by_sample(search.rows).gather(1, winners // gains.size(1)).flatten())
        self._total[search.rows] = totals.flatten()
        return tokens.reshape(len(winners), -1).gather(1, winners).flatten()

    def goes_on(self, step: int) -> bool:
        search = self.search
        ended, totals = search.by_sample(search.ended), search.by_sample(self._total)
        if not self.decoder.picks:
            # An ended beam in first place has won once the bonus cannot lift another past it.
            highest = totals + self.decoder.length_bonus * (search.rules.steps - step)
            ended |= ended[:, :1] & (ended | (highest <= totals[:, :1])).all(1, keepdim=True)
        needed = ~ended.all(1, keepdim=True).expand_as(ended)
        return search.narrow(needed.flatten(), self.decoder.beam_size)

    def candidates(self) -> list[list[list[int]]]:
        """Only a decoder that picks waits for the beams behind the first to finish."""
        found = self.search.branches()
        if not self.decoder.picks:
            return [beams[:1] for beams in found]
        possible = self.search.by_sample(self._total).isfinite().sum(1).tolist()
        return [beams[: max(1, count)] for beams, count in zip(found, possible, strict=True)]
