"""Centring and scaling a backbone's features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from drg.data.samples import Sample

_STUDIES = 512


def some_of(samples: Sequence[Sample]) -> Sequence[Sample]:
    """Enough studies to take the features' mean and spread from."""
    return samples[:: 1 + len(samples) // _STUDIES]


class Standardise(nn.Module):
    """All chests look much alike to a backbone. Centred, its features show how they differ.

    The linear layer that follows could absorb this, so it changes the training and not the model.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Buffer(torch.ones(channels))
        self.shift = nn.Buffer(torch.zeros(channels))

    def fit(self, maps: Tensor) -> None:
        deviation, mean = torch.std_mean(maps.float(), (0, 1), correction=0)
        # A channel that is nearly always silent must not be blown up.
        self.scale.copy_(1 / (deviation + deviation.mean() + 1e-6))
        self.shift.copy_(-mean * self.scale)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.addcmul(self.shift, maps, self.scale)
