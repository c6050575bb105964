"""Inference-only copies of layers, in one precision and laid out for speed."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import GELUActivation
from transformers.pytorch_utils import Conv1D

from drg.graphs import static
from drg.hardware import has_bfloat16
from drg.models.low_rank import LowRank, Weights, weights_of
from drg.models.modules import is_plain, swap

# Up to this many float32 multiplications, a call into oneDNN costs more than it saves.
_TINY = 2**18
# Stock blocks in which only an activation reads a linear layer, and their names for the two.
_FEED_FORWARD = {
    "BartEncoderLayer": ("fc1", "activation_fn"),
    "BartDecoderLayer": ("fc1", "activation_fn"),
    "GPT2MLP": ("c_fc", "act"),
}


class FrozenLinear(nn.Module):
    """The fastest layer that computes x @ weight.T + bias without gradients, and GELU if asked."""

    weight = None  # T5 asks for its precision

    def __init__(
        self, source: Callable[[], Weights], dtype: torch.dtype, gelu: str | None = None
    ) -> None:
        """`gelu` is torch's name for its approximation: "none" or "tanh"."""
        super().__init__()
        self._gelu = gelu
        self._after: tuple[str, list[float], str] = ("gelu" if gelu else "none", [], gelu or "")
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
        if self._dtype == torch.float32 and weight.numel() <= _TINY and not self._gelu:
            self._plain = weight

    def forward(self, x: Tensor) -> Tensor:
        plain, packed = self._plain, self._packed
        if plain is not None and (packed is None or x.numel() * plain.size(0) <= _TINY):
            y = functional.linear(x, plain, self._bias)
            return y if self._gelu is None else functional.gelu(y, approximate=self._gelu)
        product = torch.ops.mkldnn._linear_pointwise.default
        result: Tensor = product(x, packed, self._bias, *self._after)
        return result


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


def _frozen(layer: nn.Module, dtype: torch.dtype, gelu: str | None = None) -> FrozenLinear | None:
    if isinstance(layer, LowRank):
        return FrozenLinear(layer.merged, dtype, gelu)
    for kind in (nn.Linear, Conv1D):
        if isinstance(layer, kind) and is_plain(layer, kind):
            return FrozenLinear(partial(weights_of, layer), dtype, gelu)
    return None


def _fuse_gelu(block: nn.Module, linear: str, activation: str, dtype: torch.dtype) -> None:
    """oneDNN applies it while the product's results are still in registers."""
    function = getattr(block, activation)
    if is_plain(function, nn.GELU) or is_plain(function, GELUActivation):
        fused = _frozen(getattr(block, linear), dtype, getattr(function, "approximate", "none"))
        if fused is not None:
            setattr(block, linear, fused)
            setattr(block, activation, nn.Identity())


def freeze(module: nn.Module, dtype: torch.dtype) -> None:
    """Turn a twin into an inference-only module of the given precision."""

    for block in list(module.modules()):
        if names := _FEED_FORWARD.get(type(block).__name__):
            _fuse_gelu(block, *names, dtype)
    swap(module.eval(), lambda child: _frozen(child, dtype))
    cast_parameters(module, dtype, vectors=dtype)


def cast_parameters(module: nn.Module, matrices: torch.dtype, *, vectors: torch.dtype) -> None:
    """Give a twin frozen copies of its parameters, in these precisions."""
    # Buffers keep their precision: rotary frequencies do not survive a cast.
    for child in module.modules():
        for name, source in list(child.named_parameters(recurse=False)):
            if source.is_floating_point():
                dtype = matrices if source.ndim > 1 else vectors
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
