"""What a layer hands to attention, whose pattern the caller chooses."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from drg.models.kernels import attend


class Heads(NamedTuple):
    """One layer's projections, each [rows, heads, tokens, head width]."""

    layer: int
    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    dropout: float

    def per_query_head(self, shared: Tensor) -> Tensor:
        """Repeat keys or values that several query heads share."""
        share = self.query.size(1) // shared.size(1)
        return shared if share == 1 else shared.repeat_interleave(share, dim=1)

    def attend(self, bias: Tensor | None = None) -> Tensor:
        """Each row within itself, and causally unless a bias is given."""
        key, value = self.per_query_head(self.key), self.per_query_head(self.value)
        bias = None if bias is None else bias.to(value.dtype)
        mixed = attend(self.query, key, value, bias=bias, scale=self.scale, p=self.dropout)
        return mixed.transpose(1, 2)


# Returns [rows, tokens, heads, head width].
type Attention = Callable[[Heads], Tensor]
