"""What the decoders that draw tokens share."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from drg.decoding.decoder import Decoder
from drg.decoding.lazy import torch
from drg.decoding.strategy import Strategy
from drg.registry import setting

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Search


class Sampling(Decoder):
    seed: int = setting(0, at_least=0, below=2**63)
    temperature: float = setting(1.0, off=True, at_least=0.01, at_most=100)


class Drawing(Strategy):
    """Random numbers follow from the seed and the prompt, so a batch cannot change a draw."""

    decoder: Sampling

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        count = search.sizes.width * search.sizes.steps
        keys = (f"{self.decoder.seed}:{prompt}".encode() for prompt in search.prompts)
        raw = b"".join(hashlib.shake_128(key).digest(4 * count) for key in keys)
        # 24 bits fit a float32 exactly, which keeps every number below 1.
        numbers = (np.frombuffer(raw, "<u4") >> 8).astype(np.float32) / 2**24
        self._numbers = search.workspace.copy(torch.from_numpy(numbers).view(search.size, -1))

    def probabilities(self, scores: Tensor) -> Tensor:
        temperature = self.decoder.temperature
        return (scores if temperature == 1 else scores / temperature).softmax(1)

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


def draw_among(weights: Tensor, tokens: Tensor, numbers: Tensor) -> Tensor:
    """Like `token_at`, for the weights of some of the tokens."""
    edges = weights.cumsum(1)
    rank = (edges < numbers * edges[:, -1:]).sum(1, keepdim=True)
    return tokens.gather(1, rank)[:, 0]
