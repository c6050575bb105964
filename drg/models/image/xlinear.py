"""ReMRG-XR's network (Xu et al., 2020), built on X-Linear attention (Pan et al., 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from drg.models.image.network import Celu, Lstm, Network, Tensors
from drg.models.image.unroll import StepLinear
from drg.models.kernels import Dropout

if TYPE_CHECKING:
    from drg.models.families import XLinear

# The paper's other two dropout rates, as shares of its main rate of 0.5.
_JOINT_DROPOUT = 0.1 / 0.5
_REFINE_DROPOUT = 0.3 / 0.5


class Projection(nn.Module):
    """GroupNorm(CELU(Wz)) with one group a head, as [..., heads, head width]."""

    def __init__(self, settings: XLinear, linear: type[nn.Linear]) -> None:
        super().__init__()
        self.linear = nn.Sequential(linear(settings.width, settings.width), Celu())
        self.gain = nn.Parameter(torch.ones(settings.heads, settings.width // settings.heads))
        self.shift = nn.Parameter(torch.zeros_like(self.gain))

    def forward(self, z: Tensor) -> Tensor:
        heads = self.linear(z).unflatten(-1, self.gain.shape)
        normalised = functional.layer_norm(heads, heads.shape[-1:])
        return torch.addcmul(self.shift, normalised, self.gain).to(heads.dtype)


class Block(nn.Module):
    def __init__(self, settings: XLinear, linear: type[nn.Linear] = nn.Linear) -> None:
        super().__init__()
        head = settings.width // settings.heads
        self.query, self.gate = Projection(settings, linear), Projection(settings, linear)
        self.key, self.value = Projection(settings, nn.Linear), Projection(settings, nn.Linear)
        self.joint = nn.Linear(head, -(-head // 2))
        self.joint_drop = Dropout(settings.dropout * _JOINT_DROPOUT)
        self.spatial = nn.Linear(self.joint.out_features, 1)
        self.channel = nn.Linear(self.joint.out_features, head)
        self.drop = Dropout(settings.dropout)

    def remember(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and values, each [rows, 1, heads, regions, head width]."""
        keys, values = (
            project(regions).transpose(1, 2).contiguous()[:, None]
            for project in (self.key, self.value)
        )
        return keys, values

    def forward(self, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        joint = self.joint_drop(self.joint(self.query(query)[..., None, :] * keys).relu())
        attended = (self.spatial(joint).mT.softmax(-1) @ values)[..., 0, :]
        output = self.gate(query) * self.channel(joint.mean(-2)).sigmoid() * attended
        dropped: Tensor = self.drop(output.flatten(-2))
        return dropped


class EncoderLayer(nn.Module):
    def __init__(self, settings: XLinear) -> None:
        super().__init__()
        width = settings.width
        self.block = Block(settings)
        # W[g;F] in two halves, so that g's is computed once and not for every region.
        self.from_summary = nn.Linear(width, width, bias=False)
        self.from_regions = nn.Linear(width, width)
        for half in (self.from_summary, self.from_regions):
            nn.init.uniform_(half.weight, -((2 * width) ** -0.5), (2 * width) ** -0.5)
        self.drop = Dropout(settings.dropout * _REFINE_DROPOUT)
        self.norm = nn.LayerNorm(width)

    def forward(self, summary: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
        summary = self.block(summary, *self.block.remember(regions))
        change = (self.from_summary(summary) + self.from_regions(regions)).relu()
        return summary, self.norm(regions + self.drop(change))


class Encoder(nn.Module):
    def __init__(self, settings: XLinear) -> None:
        super().__init__()
        width = settings.width
        self.layers = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.layers))
        self.merge = nn.Sequential(
            nn.Linear((settings.layers + 1) * width, width), nn.LayerNorm(width)
        )

    def forward(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        summaries = [regions.mean(1, keepdim=True)]
        for layer in self.layers:
            summary, regions = layer(summaries[-1], regions)
            summaries.append(summary)
        return self.merge(torch.cat(summaries, -1)), regions


class XLinearNetwork(Network):
    states = 3

    def __init__(self, settings: XLinear, channels: int, tokens: int) -> None:
        super().__init__(settings, channels, tokens)
        width = settings.width
        self.encoder = Encoder(settings)
        self.lstm = Lstm(2 * width, width)
        self.block = Block(settings, StepLinear)
        self.merge = nn.Sequential(StepLinear(2 * width, width), nn.LayerNorm(width))
        self.glu = nn.Sequential(StepLinear(2 * width, 2 * width), nn.GLU())

    def encode(self, maps: Tensor) -> Tensors:
        summary, regions = self.encoder(self.regions(maps))
        return summary, *self.block.remember(regions)

    def step(self, word: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        summary, keys, values = memory
        hidden, cell, context = state
        hidden, cell = self.lstm((word, summary + self.drop(context)), hidden, cell)
        attended = self.merge(torch.cat([hidden, self.block(hidden, keys, values)], -1))
        context = self.glu(torch.cat([attended, hidden], -1))
        return context, (hidden, cell, context)

    def prepare_for_scst(self) -> None:
        for module in self.modules():
            if isinstance(module, Block):
                module.joint_drop.p = 0
