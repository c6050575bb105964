"""Inference-only copies of layers, in one precision and laid out for speed."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from drg.graphs import static
from drg.hardware import has_bfloat16
from drg.models.modules import is_plain, swap

Weights: TypeAlias = tuple[Tensor, Tensor | None]  # a matrix [outputs, inputs] and a bias

# Up to this many float32 multiplications, a call into oneDNN costs more than it saves.
_TINY = 2**18


class FrozenLinear(nn.Module):
    """The fastest layer that computes x @ weight.T + bias without gradients."""

    weight = None  # T5 asks for its precision

    def __init__(self, source: Callable[[], Weights], dtype: torch.dtype) -> None:
        super().__init__()
        self._source = source
        self._dtype = dtype
        self._plain: Tensor | None = None
        self._bias: Tensor | None = None
        self._packed: Tensor | None = None
        self.refresh()

    @torch.no_grad()
    def refresh(self) -> None:
        """Read the source again. On a GPU the memory stays the same, as graphs need."""
        weight, bias = self._source()
        self._bias = None if bias is None else _renewed(self._bias, bias, self._dtype)
        if not has_onednn(weight.device, self._dtype):
            self._plain = _renewed(self._plain, weight, self._dtype)
            return
        weight = weight.detach().to(self._dtype).contiguous()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight, None)
        if self._dtype == torch.float32 and weight.numel() <= _TINY:
            self._plain = weight

    def forward(self, x: Tensor) -> Tensor:
        plain, packed = self._plain, self._packed
        if plain is not None and (packed is None or x.numel() * plain.size(0) <= _TINY):
            return functional.linear(x, plain, self._bias)
        y: Tensor = torch.ops.mkldnn._linear_pointwise.default(
            x, packed, self._bias, "none", [], ""
        )
        return y


def _renewed(old: Tensor | None, new: Tensor, dtype: torch.dtype) -> Tensor:
    if old is None:
        return new.detach().to(dtype)
    return old if old.data_ptr() == new.data_ptr() else old.copy_(new)


def has_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    return (
        not static(device)
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and (dtype == torch.float32 or (dtype == torch.bfloat16 and has_bfloat16(device)))
    )


def weights_of(layer: nn.Linear | Conv1D) -> Weights:
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight, layer.bias


def freeze(module: nn.Module, dtype: torch.dtype) -> None:
    """Turn a twin into an inference-only module of the given precision."""

    def linear(child: nn.Module) -> nn.Module | None:
        for kind in (nn.Linear, Conv1D):
            if isinstance(child, kind) and is_plain(child, kind):
                return FrozenLinear(partial(weights_of, child), dtype)
        return None

    swap(module.eval(), linear)
    # Buffers keep their precision: rotary frequencies do not survive a cast.
    for child in module.modules():
        for name, source in list(child.named_parameters(recurse=False)):
            if source.is_floating_point():
                setattr(child, name, frozen := nn.Parameter(source.detach().to(dtype), False))
                vars(frozen)["source"] = source


@torch.no_grad()
def refresh(module: nn.Module) -> None:
    """Let whatever is frozen in a module catch up with the weights that it was made from."""
    for child in module.modules():
        if isinstance(child, FrozenLinear):
            child.refresh()
    for parameter in module.parameters():
        if (source := vars(parameter).get("source")) is not None:
            _renewed(parameter, source, parameter.dtype)
