"""The Top-Down baseline (Anderson et al., 2018): an attention LSTM under a language LSTM."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor, nn

from drg.models.image.network import Lstm, Network, Tensors
from drg.models.image.unroll import StepLinear

if TYPE_CHECKING:
    from drg.models.families import ImageFamily


class TopDownNetwork(Network):
    states = 4

    def __init__(self, settings: ImageFamily, channels: int, tokens: int) -> None:
        super().__init__(settings, channels, tokens)
        width = settings.width
        self.lower = Lstm(3 * width, width)
        self.upper = Lstm(2 * width, width)
        self.key = nn.Linear(width, width // 2)
        self.query = StepLinear(width, width // 2, bias=False)
        self.score = nn.Linear(width // 2, 1, bias=False)

    def encode(self, maps: Tensor) -> Tensors:
        regions = self.regions(maps)
        return regions.mean(1, keepdim=True), self.key(regions)[:, None], regions

    def step(self, word: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        mean, keys, regions = memory
        lower, upper = state[:2], state[2:]
        lower = self.lower((upper[0], mean, word), *lower)
        weights = self.score((keys + self.query(lower[0])[:, :, None]).tanh())[..., 0].softmax(-1)
        upper = self.upper((weights @ regions, lower[0]), *upper)
        return upper[0], (*lower, *upper)
