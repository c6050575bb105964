"""A CPU's attention on packed sequences, which it reads where they are and does not pad."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from drg.models.text.attention import Heads

# Below this many multiplications, waking other threads costs more than it saves.
_LITTLE = 2**23


def attend(heads: Heads, bounds: Tensor, key_bounds: Tensor, causal: bool) -> Tensor:
    """[1, tokens, heads, width]. Sequence i is from `bounds[i]` to `bounds[i + 1]`."""
    inputs = heads.query, heads.per_query_head(heads.key), heads.per_query_head(heads.value)
    spans = torch.stack([bounds[:-1], bounds[1:], key_bounds[:-1], key_bounds[1:]], 1).numpy()
    seed = int(torch.randint(2**32, ())) if heads.dropout else 0
    options = spans, causal, heads.scale, heads.dropout, seed
    return _attention(*(x.transpose(1, 2) for x in inputs), options)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, options: Any) -> Tensor:
        inputs, ctx.options = [_widened(x) for x in (query, key, value)], options
        ctx.save_for_backward(*inputs)
        mixed = _blank(inputs[0], options[0][-1, 1])
        _run([*inputs, mixed, *[mixed[:0]] * 3], *options)
        return _narrowed(mixed, value)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        gradients = list(map(_blank, inputs, ctx.options[0][-1, [1, 3, 3]]))
        _run([*inputs, _widened(gradient), *gradients], *ctx.options)
        return *(_narrowed(x, gradient) for x in gradients), None


_attention: Callable[..., Tensor] = _Attention.apply


def _widened(x: Tensor) -> Tensor:
    """In bfloat16 or float32, with heads that are whole vectors."""
    from drg.models.text.ragged_kernel import LANES

    x = x.detach()[0] if x.dtype == torch.bfloat16 else x.detach()[0].float()
    return (functional.pad(x, (0, spare)) if (spare := -x.size(2) % LANES) else x).contiguous()


def _blank(like: Tensor, used: int) -> Tensor:
    """Zeros for the padding, which the kernel does not write."""
    blank = torch.empty_like(like)
    blank[used:].zero_()
    return blank


def _narrowed(x: Tensor, like: Tensor) -> Tensor:
    return x[None, :, :, : like.size(3)].to(like.dtype)


def _run(tensors: list[Tensor], spans: Any, *options: Any) -> None:
    """Threads share the sequences out, so their number changes no result."""
    from drg.models.text.ragged_kernel import attention

    half = tensors[0].dtype == torch.bfloat16  # which NumPy lacks
    arrays = [(tensor.view(torch.uint16) if half else tensor).numpy() for tensor in tensors]
    work = partial(attention(arrays[0].dtype), *arrays)
    areas = ((spans[:, 1] - spans[:, 0]) * (spans[:, 3] - spans[:, 2])).cumsum()
    most = int(areas[-1]) * tensors[0][0].numel() // _LITTLE
    threads = max(1, min(torch.get_num_threads(), most))
    own, *others = np.split(spans, areas.searchsorted(areas[-1] * np.arange(1, threads) / threads))
    pending = [_pool().submit(work, share, *options) for share in others]
    work(own, *options)
    for future in pending:
        future.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="attention")
