"""Top-k and nucleus sampling."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from drg.decoding.ranking import FEW, top
from drg.decoding.search import Search, Strategy

# The most tokens that a static step sorts. A sample that needs more is decoded again.
STATIC_NUCLEUS = 1024


class Sampling(Strategy):
    """Random numbers follow from the seed and the prompt, so a batch cannot change a draw."""

    normalised = False

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        count = search.sizes.width * search.sizes.steps
        keys = (f"{self.settings.seed}:{prompt}".encode() for prompt in search.prompts)
        raw = b"".join(hashlib.shake_128(key).digest(4 * count) for key in keys)
        # 24 bits fit a float32 exactly, which keeps every number below 1.
        numbers = (np.frombuffer(raw, "<u4") >> 8).astype(np.float32) / 2**24
        self._numbers = search.workspace.copy(torch.from_numpy(numbers).view(search.size, -1))

    def numbers(self) -> Tensor:
        """This step's uniform numbers [rows, 1]."""
        search = self.search
        return self._numbers[search.rows, search.step, None]


def token_at(weights: Tensor, numbers: Tensor) -> Tensor:
    """The token of each row that a uniform number [rows, 1] draws, in proportion to its weight."""
    edges = weights.cumsum(1)
    # In (0, total], so that a token without weight is never reached.
    point = (1 - numbers) * edges[:, -1:]
    return torch.searchsorted(edges, point).clamp_(max=edges.size(1) - 1)[:, 0]


def _draw(weights: Tensor, tokens: Tensor, numbers: Tensor) -> Tensor:
    edges = weights.cumsum(1)
    rank = (edges < numbers * edges[:, -1:]).sum(1, keepdim=True)
    return tokens.gather(1, rank)[:, 0]


class TopK(Sampling):
    def choose(self, scores: Tensor) -> Tensor:
        best, tokens = top(scores, self.settings.k)
        return _draw(best.softmax(1), tokens, self.numbers())


class Nucleus(Sampling):
    """A nucleus is nearly always a few tokens, so only the likeliest are sorted."""

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._too_wide = search.table(value=False, dtype=torch.bool)

    def choose(self, scores: Tensor) -> Tensor:
        search, probabilities = self.search, scores.softmax(1)
        if not search.workspace.static:
            return self._widening(FEW, probabilities, self.numbers())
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
        best, tokens = top(probabilities, k)
        mass, share = best.cumsum(1), self.settings.top_p
        drawn = _draw(best * (mass - best < share), tokens, numbers)
        return drawn, (mass[:, -1] < share) & (k < probabilities.size(1))
