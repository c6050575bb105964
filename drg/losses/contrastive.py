"""CLpCE's contrastive loss (Zhang et al., 2024), which is unsupervised SimCSE."""

import math
from typing import TYPE_CHECKING, NamedTuple

from drg.losses.base import Loss
from drg.registry import setting

if TYPE_CHECKING:
    from torch import Tensor

TEMPERATURE = 0.05


class Views(NamedTuple):
    """Targets that ran twice, with independent dropout. A view's twin is half the rows away."""

    vectors: "Tensor"  # the mean of each view's last hidden states
    kinds: "Tensor"  # equal for equal texts, and negative for padding


class Contrastive(Loss, name="cl"):
    reads = "views"

    weight: float = setting(0.0, at_least=0, at_most=1)

    @classmethod
    def weight_key(cls) -> str:
        return "beta"

    def __call__(self, views: Views, /) -> "Tensor":
        return simcse(*views)


def simcse(vectors: "Tensor", kinds: "Tensor") -> "Tensor":
    """Each vector must pick its twin."""
    import torch
    from torch.nn import functional

    rows = torch.arange(len(vectors), device=vectors.device)
    twins = (rows + len(rows) // 2) % len(rows)
    unit = functional.normalize(vectors, dim=1)
    # Neither the vector itself nor another copy of its text is a negative.
    barred = ((kinds[:, None] == kinds) | (kinds < 0)) & (twins[:, None] != rows)
    similarity = (unit @ unit.T / TEMPERATURE).masked_fill(barred, -math.inf)
    return functional.cross_entropy(similarity, twins.masked_fill(kinds < 0, -1), ignore_index=-1)
