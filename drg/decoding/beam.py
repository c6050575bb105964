"""Beam search on summed log-probabilities, with an optional bonus for each token."""

import math

from torch import Tensor

from drg.decoding.ranking import top
from drg.decoding.search import Search, Strategy
from drg.settings import DecodeSettings


class Beam(Strategy):
    """A row's branch number is its rank. An ended beam keeps its place until it is outscored."""

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._total = search.table(value=-math.inf)
        search.by_sample(self._total)[:, 0] = 0

    @classmethod
    def width(cls, settings: DecodeSettings) -> int:
        return settings.beam_size

    def choose(self, scores: Tensor) -> Tensor:
        search, size = self.search, self.settings.beam_size
        ended = search.ended[search.rows]
        gains, tokens = top(scores, size)
        gains.add_(self.settings.length_bonus).masked_fill_(ended[:, None], -math.inf)
        gains[:, 0].masked_fill_(ended, 0)
        totals = (self._total[search.rows, None] + gains).view(-1, size * gains.size(1))
        totals, winners = (x[:, :size] for x in totals.sort(dim=1, descending=True, stable=True))
        search.follow(search.by_sample(search.rows).gather(1, winners // gains.size(1)).flatten())
        self._total[search.rows] = totals.flatten()
        return tokens.reshape(len(winners), -1).gather(1, winners).flatten()

    def goes_on(self, step: int) -> bool:
        search = self.search
        ended, totals = search.by_sample(search.ended), search.by_sample(self._total)
        if not search.rules.picker:
            # An ended beam in first place has won once the bonus cannot lift another past it.
            highest = totals + self.settings.length_bonus * (search.rules.steps - step)
            ended |= ended[:, :1] & (ended | (highest <= totals[:, :1])).all(1, keepdim=True)
        needed = ~ended.all(1, keepdim=True).expand_as(ended)
        return search.narrow(needed.flatten(), self.settings.beam_size)

    def candidates(self) -> list[list[list[int]]]:
        """Only a picker waits for the beams behind the first to finish."""
        found = self.search.branches()
        if not self.search.rules.picker:
            return [beams[:1] for beams in found]
        possible = self.search.by_sample(self._total).isfinite().sum(1).tolist()
        return [beams[: max(1, count)] for beams, count in zip(found, possible, strict=True)]
