"""A frozen linear layer with a trained update of low rank."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

type Weights = tuple[Tensor, Tensor | None]  # a matrix [outputs, inputs] and a bias


def weights_of(layer: Any) -> Weights:
    """Of a linear layer, or of GPT-2's, which keeps its matrix transposed."""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight, layer.bias


class LowRank(nn.Module):
    """`base(x) + scale * x @ down.T @ up.T`"""

    def __init__(self, base: nn.Module, down: Tensor, up: Tensor, scale: float) -> None:
        super().__init__()
        self.base, self.down, self.up, self.scale = base, down, up, scale

    @property
    def weight(self) -> Any:
        """Some models ask a layer for its precision this way."""
        return self.base.weight

    def merged(self) -> Weights:
        weight, bias = weights_of(self.base)
        with torch.autocast(weight.device.type, enabled=False):
            return torch.addmm(weight.float(), self.up, self.down, alpha=self.scale), bias

    def forward(self, x: Tensor) -> Tensor:
        device = x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
        given = x.reshape(-1, x.size(-1)), *weights_of(self.base), self.down, self.scale * self.up
        operands = (None if one is None else one.to(dtype) for one in given)
        y: Tensor = _Product.apply(*operands)
        return y.view(*x.shape[:-1], -1)


class _Product(torch.autograd.Function):
    """The update is added in place, both ways, so it makes no tensor as large as the layer's."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor
    ) -> Tensor:
        low = x @ down.T
        ctx.save_for_backward(x, weight, down, up, low)
        return functional.linear(x, weight, bias).addmm_(low, up.T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, down, up, low = ctx.saved_tensors
        of_low = gradient @ up
        of_x = (gradient @ weight).addmm_(of_low, down) if ctx.needs_input_grad[0] else None
        return of_x, None, None, of_low.T @ x, gradient.T @ low
