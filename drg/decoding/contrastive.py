"""Contrastive search (Su et al., 2022): likely tokens that are unlike their context."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from drg.decoding.decoder import Decoder
from drg.decoding.lazy import cache, ranking, torch
from drg.decoding.strategy import Strategy
from drg.registry import setting

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Search


class ContrastiveSearch(Decoder, name="cs"):
    k: int = setting(5, at_least=1, at_most=1000)
    alpha: float = setting(0.5, at_least=0, at_most=1)

    @property
    def probes(self) -> int:
        return self.k

    def strategy(self, search: Search) -> Strategy:
        return Probing(search)


class Probing(Strategy):
    normalised = True
    decoder: ContrastiveSearch

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        leads, lengths = search.session.hidden, [len(lead) for lead in search.session.leads]
        outputs = cache.output_columns(search.sizes._replace(probes=0))
        self._context = cache.Cache(search.workspace, 1, lengths, leads.size(1), outputs)
        self._context.fill(0, 0, search.session.directions(leads[:, None, : max(lengths)]))
        self._hidden = search.table(leads.size(2), value=0, dtype=leads.dtype)

    def hidden(self) -> Tensor:
        return self._hidden.index_select(0, self.search.rows)

    def choose(self, scores: Tensor) -> Tensor:
        search, alpha = self.search, self.decoder.alpha
        likelihood, tokens = ranking.top(scores, self.decoder.k)
        paths = search.paths(search.step)
        hidden = search.session.extend(paths, tokens)
        directions = search.session.directions(hidden)
        likeness = self._context.view(paths).largest_products(directions)
        merit = (1 - alpha) * likelihood.exp() - alpha * likeness
        picks = self.keep(merit.masked_fill_(likelihood == -math.inf, -math.inf))

        paths = search.paths(search.step)  # with any rows that have just forked
        search.session.commit(paths, picks)
        kept = directions.flatten(0, 1).index_select(0, picks)
        self._context.view(paths, 1).write(0, kept[:, None, None])
        self._hidden[search.rows] = hidden.flatten(0, 1).index_select(0, picks)
        return tokens.flatten()[picks]

    def keep(self, merit: Tensor) -> Tensor:
        """The probe that each row keeps, as an index into the flattened `merit`."""
        return torch.arange(0, merit.numel(), merit.size(1), device=merit.device) + ranking.best(
            merit
        )
