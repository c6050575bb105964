"""Extra terms of a text model's loss, which see a batch as ordinary padded tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from drg.models.kernels import IGNORED


@dataclass(frozen=True)
class Predictions:
    """A row for each sample and a column for each token of its target, the end marker included.

    Padding has the label -100, which torch's cross-entropy skips, and zeros elsewhere.
    """

    hidden: Tensor  # [samples, tokens, width] in float32: the states that predict the labels
    logits: Tensor  # [samples, tokens, vocabulary] in float32, up to a constant for each token
    labels: Tensor  # [samples, tokens]

    @property
    def mask(self) -> Tensor:
        """[samples, tokens]: true for a target's tokens, and false for padding."""
        return self.labels != IGNORED


class Term(NamedTuple):
    """`weight * loss(predictions)` joins the loss. It runs eagerly, so it may be any torch code."""

    weight: float
    loss: Callable[[Predictions], Tensor]
