"""Faster equivalents of stock operations. On a GPU most are the stock operation."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from drg.graphs import static
from drg.hardware import has_bfloat16

IGNORED = -100  # the label of a token that no loss reads

# Beyond this many queries, the CPU's flash kernel wins by never holding the score matrix.
_LONG = 384
# Up to this many multiplications, a call into oneDNN costs more than it saves.
_TINY = 2**20
# Not cuDNN's, which recent GPUs prefer: it builds a plan for every new shape.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def round_up(count: int, quantum: int) -> int:
    return -(-count // quantum) * quantum


@contextmanager
def without_gradients() -> Iterator[None]:
    """`no_grad` for use inside autocast, whose cached weights would then never take a gradient."""
    with torch.no_grad():
        yield
    torch.clear_autocast_cache()


def dropout(x: Tensor, p: float) -> Tensor:
    if p == 0:
        return x
    if static(x.device):
        return functional.dropout(x, p)
    # torch draws a double for each element on the CPU; 16 bits from SFC64 are ten times cheaper.
    source = np.random.SFC64(int(torch.randint(2**62, ())))
    bits = source.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    keep = torch.from_numpy((bits >= int(p * 2**16)).view(np.uint8))
    # Scaling the product, since the factor itself would be rounded in half precision.
    return (x * keep.view(x.shape).to(x.dtype)).mul_(1 / (1 - p))


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p) if self.training else x


def attend(
    query: Tensor, key: Tensor, value: Tensor, *, bias: Tensor | None, scale: float, p: float = 0
) -> Tensor:
    """Attention over [rows, heads, tokens, head width], causal unless a bias is given."""
    queries = query.size(2)
    if static(query.device) or (queries > _LONG and p == 0):
        with sdpa_kernel(ATTENTION_KERNELS):
            return functional.scaled_dot_product_attention(
                query, key, value, bias, dropout_p=p, is_causal=bias is None, scale=scale
            )
    if bias is None:
        bias = query.new_full((queries, queries), -math.inf).triu_(1)
    # On short contiguous operands, two batched products are several times faster than that kernel.
    scores = torch.add(bias, query @ key.contiguous().mT, alpha=scale)
    return dropout(scores.softmax(-1), p) @ value


class _TokenLosses(torch.autograd.Function):
    """Cross-entropy by row, whose gradient reuses the probabilities. Negative labels lose 0."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        ctx.counted, places = labels >= 0, labels.clamp(min=0)[:, None]
        probabilities = logits.softmax(1)
        # Reckoned from the likeliest token, whose probability cannot underflow.
        losses: Tensor = logits.amax(1) - logits.gather(1, places)[:, 0]
        losses = (losses - probabilities.amax(1).log()).where(ctx.counted, 0)
        ctx.errors = probabilities.scatter_(1, places, probabilities.gather(1, places) - 1)
        return losses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.__dict__.pop("errors").mul_((gradient * ctx.counted)[:, None]), None


token_losses: Callable[[Tensor, Tensor], Tensor] = _TokenLosses.apply


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over the labels that are not negative, or 0 if there are none."""
    return token_losses(logits, labels).sum() / (labels >= 0).sum().clamp(min=1)


class PackedLinear(nn.Module):
    """A frozen linear layer whose weights are laid out once for oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = nn.Buffer(torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), None))
        self.plain = weight if weight.numel() <= _TINY else None
        self.bias = bias
        self.weight = None  # T5 asks for its precision

    def forward(self, x: Tensor) -> Tensor:
        if self.plain is not None and x.numel() * len(self.plain) <= _TINY:
            return functional.linear(x, self.plain, self.bias)
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")
        return y


def frozen_linear(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> nn.Module:
    """The fastest layer that computes x @ weight.T + bias without gradients."""
    weight = weight.detach().to(dtype)
    bias = None if bias is None else bias.detach().to(dtype)
    if _can_pack(weight):
        return PackedLinear(weight, bias)
    layer = nn.Linear(1, 1, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    layer.register_parameter("bias", None if bias is None else nn.Parameter(bias, False))
    return layer


def _can_pack(weight: Tensor) -> bool:
    return (
        not static(weight.device)
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and (
            weight.dtype == torch.float32
            or (weight.dtype == torch.bfloat16 and has_bfloat16(weight.device))
        )
    )
