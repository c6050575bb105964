"""Faster equivalents of stock operations. On a GPU most are the stock operation."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from drg.graphs import static
from drg.models.frozen import has_onednn

IGNORED = -100  # the label of a token that no loss reads

# Beyond this many queries, the CPU's flash kernel wins by never holding the score matrix.
_LONG = 384
# Up to this many elements, a call into oneDNN costs a softmax more than it saves.
_SMALL = 2**15
# Not cuDNN's, which recent GPUs prefer: it builds a plan for every new shape.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def dropout(x: Tensor, p: float) -> Tensor:
    if p == 0:
        return x
    if static(x.device):
        return functional.dropout(x, p)
    return _dropout(x, p)


def _kept(like: Tensor, p: float) -> Tensor:
    """Ones, and a share `p` of zeros."""
    # torch draws a double for each element on the CPU; 16 bits from SFC64 are ten times cheaper.
    source = np.random.SFC64(int(torch.randint(2**62, ())))
    bits = source.random_raw(-(-like.numel() // 4)).view(np.uint16)[: like.numel()]
    kept = torch.from_numpy((bits >= int(p * 2**16)).view(np.uint8))
    return kept.view(like.shape).to(like.dtype)


class _Dropout(torch.autograd.Function):
    """One pass each way. The mask is not scaled, since half precision would round the factor."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float) -> Tensor:
        ctx.kept, ctx.scale = _kept(x, p), 1 / (1 - p)
        return torch.addcmul(x.new_zeros(()), x, ctx.kept, value=ctx.scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.addcmul(gradient.new_zeros(()), gradient, ctx.kept, value=ctx.scale), None


_dropout: Callable[[Tensor, float], Tensor] = _Dropout.apply


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p) if self.training else x


def attend(
    query: Tensor, key: Tensor, value: Tensor, *, bias: Tensor | None, scale: float, p: float = 0
) -> Tensor:
    """Attention over [rows, heads, tokens, head width], causal unless a bias is given."""
    queries = query.size(2)
    # Without a backward pass, the CPU's flash kernel wins in float32 at any length.
    flash = queries > _LONG or (query.dtype == torch.float32 and not torch.is_grad_enabled())
    if static(query.device) or (flash and p == 0):
        # The choice is the whole process's, so a CPU, which decodes on several threads, makes none.
        with nullcontext() if query.is_cpu else sdpa_kernel(ATTENTION_KERNELS):
            return functional.scaled_dot_product_attention(
                query, key, value, bias, dropout_p=p, is_causal=bias is None, scale=scale
            )
    if bias is None:
        bias = query.new_full((queries, queries), -math.inf).triu_(1)
    return _short_attention(query, key, value, bias, scale, p)


class _ShortAttention(torch.autograd.Function):
    """On short sequences, batched products are several times faster than the CPU's flash kernel.

    Written out, they take their factors for free and go over the scores as seldom as they can.
    """

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float, p: float
    ) -> Tensor:
        ctx.batch, ctx.bias, ctx.scale, ctx.gain = query.shape[:2], bias.shape, scale, 1 / (1 - p)
        query, key, value = (x.contiguous().flatten(0, 1) for x in (query, key, value))
        scores = query.new_empty(*ctx.batch, query.size(1), key.size(1)).copy_(bias).flatten(0, 1)
        weights = _softmax(scores.baddbmm_(query, key.mT, alpha=scale))
        kept = _kept(weights, p) if p else None
        used = weights if kept is None else torch.mul(weights, kept, out=scores)
        ctx.save_for_backward(query, key, value, weights, kept, used)
        return torch.unflatten(_product(used, value, ctx.gain), 0, ctx.batch)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, weights, kept, used = ctx.saved_tensors
        gradient = gradient.contiguous().flatten(0, 1)
        scores = _product(gradient, value.mT, ctx.gain)
        scores = scores if kept is None else scores.mul_(kept)
        scores = torch.ops.aten._softmax_backward_data(scores, weights, -1, weights.dtype)
        gradients = (
            _product(scores, key, ctx.scale),
            _product(scores.mT, query, ctx.scale),
            _product(used.mT, gradient, ctx.gain),
        )
        learnt = ctx.needs_input_grad[3]
        bias = scores.unflatten(0, ctx.batch).sum_to_size(ctx.bias) if learnt else None
        return *(x.unflatten(0, ctx.batch) for x in gradients), bias, None, None


_short_attention: Callable[..., Tensor] = _ShortAttention.apply


def _softmax(x: Tensor) -> Tensor:
    # On rows that are no multiple of 32, oneDNN's takes half the time of torch's in bfloat16.
    if x.dtype == torch.bfloat16 and x.numel() > _SMALL and has_onednn(x.device, x.dtype):
        return x.to_mkldnn().softmax(-1).to_dense()
    return x.softmax(-1)


def _product(left: Tensor, right: Tensor, factor: float) -> Tensor:
    result = left.new_empty(len(left), left.size(1), right.size(2))
    return result.baddbmm_(left, right, beta=0, alpha=factor)


class _TokenLosses(torch.autograd.Function):
    """Cross-entropy by row, whose gradient reuses the probabilities. Negative labels lose 0."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        ctx.counted, places = labels >= 0, labels.clamp(min=0)[:, None]
        if logits.dtype == torch.bfloat16 and not static(logits.device):
            # Copying them to float32 would cost a CPU more than all the rest.
            ctx.errors = errors = _softmax(logits)
            labelled = torch.arange(len(labels)), places[:, 0]
            chances = errors[labelled].float().clamp(min=1e-38)
            # A label's probability may round to 1, but the others still add up to its error.
            errors[labelled] = 0
            errors[labelled] = -errors.sum(1)
            return -chances.log().where(ctx.counted, 0)
        logits = logits.float()
        probabilities = logits.softmax(1)
        # Reckoned from the likeliest token, whose probability cannot underflow.
        losses: Tensor = logits.amax(1) - logits.gather(1, places)[:, 0]
        losses = (losses - probabilities.amax(1).log()).where(ctx.counted, 0)
        ctx.errors = probabilities.scatter_(1, places, probabilities.gather(1, places) - 1)
        return losses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        errors = ctx.__dict__.pop("errors")
        return errors.mul_((gradient * ctx.counted).to(errors.dtype)[:, None]), None


token_losses: Callable[[Tensor, Tensor], Tensor] = _TokenLosses.apply


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over the labels that are not negative, or 0 if there are none."""
    return token_losses(logits, labels).sum() / (labels >= 0).sum().clamp(min=1)
