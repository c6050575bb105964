"""Diverse contrastive search (Zhang et al., 2024): fork on near ties, keep the least repetitive."""

from __future__ import annotations

from typing import TYPE_CHECKING

from drg.decoding.contrastive import ContrastiveSearch, Probing
from drg.decoding.lazy import torch
from drg.decoding.strategy import Strategy
from drg.metrics.repetition import max_trr
from drg.registry import setting

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Rules, Search


class DiverseSearch(ContrastiveSearch, name="dcs"):
    shows_candidates = True

    rho: float = setting(0.1, at_least=0)
    max_candidates: int = setting(4, at_least=1, at_most=256)

    @property
    def width(self) -> int:
        return self.max_candidates

    def strategy(self, search: Search) -> Strategy:
        return _Forking(search)

    def best(self, found: list[list[list[int]]], rules: Rules) -> list[int]:
        # An empty output has no ratio, and loses to any that has.
        ratios = ([max_trr(branch) or 2.0 for branch in branches] for branches in found)
        return [some.index(min(some)) for some in ratios]


class _Forking(Probing):
    """A row counts as ended until a fork takes it."""

    decoder: DiverseSearch

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        search.by_sample(search.ended)[:, 1:] = True
        self._branches = search.workspace.full(len(search.prompts), value=1, dtype=torch.long)
        self.goes_on(0)

    def keep(self, merit: Tensor) -> Tensor:
        search, most, (count, k) = self.search, self.decoder.max_candidates, merit.shape
        rows = search.rows
        merit, probes = merit.sort(dim=1, descending=True, stable=True)
        probes += torch.arange(0, count * k, k, device=rows.device)[:, None]
        best = merit[:, :1]
        near = (best - merit[:, 1:] < self.decoder.rho * best.abs()) & ~search.ended[rows, None]

        # A sample's forks take its free rows: those of older branches first, then by merit.
        asked = search.by_sample(rows.new_zeros(search.size).index_copy_(0, rows, near.sum(1)))
        taken = self._branches[:, None] + asked.cumsum(1) - asked
        branch = taken.flatten()[rows, None] + near.cumsum(1) - 1
        self._branches.add_(asked.sum(1)).clamp_(max=most)
        # The probes that start no fork all land on one spare entry.
        forks = (search.sample[:, None] * most + branch).where(near & (branch < most), search.size)
        picks = rows.new_full((search.size + 1,), -1).index_copy_(0, rows, probes[:, 0])
        picks[forks] = probes[:, 1:]

        if not search.workspace.static and (forks < search.size).any():
            needed = (~search.ended).index_fill_(0, forks[forks < search.size], True)
            search.narrow(needed, grown=True)
            search.enter(search.active, search.step, search.reach)
        picks = picks[search.rows]
        search.follow(rows[picks // k].where(picks >= 0, search.rows))
        return picks.clamp_(min=0)

    def goes_on(self, step: int) -> bool:
        search = self.search
        needed = ~search.by_sample(search.ended)
        if search.workspace.static:
            # A static step cannot add a row, so those that a fork may take run all along.
            free = torch.arange(needed.size(1), device=needed.device) >= self._branches[:, None]
            needed |= free & needed.any(1, keepdim=True)
        return search.narrow(needed.flatten())

    def candidates(self) -> list[list[list[int]]]:
        found = zip(self.search.branches(), self._branches.tolist(), strict=True)
        return [branches[:count] for branches, count in found]
