"""The parts that the image families share. D is the width; tensors end in [rows, rivals, D]."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import torch
from torch import Tensor, nn

from drg.models.image.unroll import StepLinear
from drg.models.kernels import Dropout
from drg.models.standardise import Standardise

if TYPE_CHECKING:
    from drg.models.families import ImageFamily

type Tensors = tuple[Tensor, ...]

Celu = partial(nn.CELU, alpha=1.3)


class Lstm(nn.Module):
    """An LSTM cell as one matrix product, on any leading dimensions."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gates = StepLinear(inputs + width, 4 * width)
        nn.init.uniform_(self.gates.weight, -(width**-0.5), width**-0.5)

    def forward(self, inputs: Tensors, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        joined = torch.cat(torch.broadcast_tensors(*inputs, hidden), -1)
        # The cell adds up many steps, which half precision would round away.
        gates, new = self.gates(joined).float().split([3 * cell.size(-1), cell.size(-1)], -1)
        write, keep, read = gates.sigmoid().chunk(3, -1)
        cell = keep * cell + write * new.tanh()
        return (read * cell.tanh()).to(hidden.dtype), cell


class Network(nn.Module, ABC):
    states: ClassVar[int]  # how many tensors a step hands to the next

    def __init__(self, settings: ImageFamily, channels: int, tokens: int) -> None:
        super().__init__()
        self.width = width = settings.width
        self.drop = Dropout(settings.dropout)
        self.standardise = Standardise(channels)
        self.project = nn.Sequential(nn.Linear(channels, width), Celu(), self.drop)
        self.words = nn.Sequential(nn.Embedding(tokens, width), Celu(), self.drop)
        self.head = StepLinear(width, tokens)

    @abstractmethod
    def encode(self, maps: Tensor) -> Tensors:
        """All that the steps need of studies [rows, regions, channels], computed once."""

    @abstractmethod
    def step(self, word: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """The last hidden state after an embedded word, and the next state."""

    def regions(self, maps: Tensor) -> Tensor:
        precision = next(self.words.parameters()).dtype
        regions: Tensor = self.project(self.standardise(maps).to(precision))
        return regions

    def start(self, memory: Tensors) -> Tensors:
        return (memory[0].new_zeros(len(memory[0]), 1, self.width),) * self.states

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(self.drop(hidden))
        return logits.float()

    def prepare_for_scst(self) -> None:
        """Switch off whatever a family leaves out of reinforcement learning."""
