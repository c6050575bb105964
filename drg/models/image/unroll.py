"""Linear layers that are applied once for every token of a sequence.

Autograd would compute, and add up, one gradient the size of the weights at every step. Here the
steps only note their inputs and gradients, and the weights get theirs from a single product.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from drg.models.frozen import FrozenLinear
from drg.models.modules import swap, twin

Tape = list[tuple[Tensor, Tensor]]


class StepLinear(nn.Linear):
    """Marks a layer for `unrolled`."""


def unrolled[M: nn.Module](module: M) -> M:
    """A twin of `module`, for one pass over sequences with the weights as they are now."""
    result = twin(module)
    swap(result, lambda child: _Unrolled(child) if isinstance(child, StepLinear) else None)
    return result


def restart(module: nn.Module) -> None:
    """Make an unrolled module ready for another pass, with the weights as they are now."""
    for child in module.modules():
        if isinstance(child, _Unrolled):
            child.start()


class _Unrolled(nn.Module):
    def __init__(self, layer: StepLinear) -> None:
        super().__init__()
        self.layer = layer
        self.start()

    def start(self) -> None:
        layer = self.layer
        kind = layer.weight.device.type
        half = torch.is_autocast_enabled(kind)
        self.dtype = dtype = torch.get_autocast_dtype(kind) if half else layer.weight.dtype
        weight = layer.weight.detach().to(dtype)
        self.product = FrozenLinear(lambda: (weight, layer.bias), dtype)
        self.transposed = cache(lambda: FrozenLinear(lambda: (weight.T, None), dtype))
        self.tape: Tape = []
        # Every step depends on this, so its backward pass comes after all of theirs.
        self.anchor = _weights(layer.weight, layer.bias, self.tape)

    def forward(self, x: Tensor) -> Tensor:
        return _step(x.to(self.dtype), self.anchor, self.product, self.transposed, self.tape)


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        anchor: Tensor,
        product: nn.Module,
        transposed: Callable[[], nn.Module],
        tape: Tape,
    ) -> Tensor:
        ctx.save_for_backward(x)
        ctx.transposed, ctx.tape = transposed, tape
        y: Tensor = product(x)
        # Autograd forbids writing to a view that was made in here.
        return y.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        ctx.tape.append((ctx.saved_tensors[0].flatten(0, -2), gradient.flatten(0, -2)))
        return ctx.transposed()(gradient), None, None, None, None


class _Weights(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, tape: Tape) -> Tensor:
        ctx.tape, ctx.biased = tape, bias is not None
        return weight.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, Tensor | None, None]:
        inputs, gradients = (torch.cat(steps) for steps in zip(*ctx.tape, strict=True))
        ctx.tape.clear()
        return gradients.T @ inputs, gradients.sum(0) if ctx.biased else None, None


_step: Callable[..., Tensor] = _Step.apply
_weights: Callable[..., Tensor] = _Weights.apply
