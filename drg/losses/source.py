"""The source's cross-entropy: of each next token or, in an encoder, of the masked ones."""

from typing import TYPE_CHECKING

from drg.losses.base import Loss, Predictions

if TYPE_CHECKING:
    from torch import Tensor


class SourceLoss(Loss, name="source"):
    reads = "sources"

    def __call__(self, sources: Predictions, /) -> "Tensor":
        """All the sources are in one row."""
        from drg.models.kernels import cross_entropy

        return cross_entropy(sources.logits.flatten(0, 1), sources.labels.flatten())
