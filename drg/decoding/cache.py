"""The vectors that a batch keeps for its tokens, such as keys and values. None is ever moved.

All the branches of a sample share one run of columns: the prompt's, and then `width` for each
step, one for each branch. A row sees the prompt and the columns of its ancestors, so a beam that
continues another only copies indices. Probes are written at the columns that come next, and each
sees only itself there.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from drg.decoding.session import Paths, Sizes
from drg.decoding.workspace import Workspace, round_up

_ALIGNMENT = 16  # columns; a GPU would pad a copy of any other mask, in every layer
# Flash attention takes no mask, and cuDNN builds a plan for every new shape.
_MASKED_KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_NO_BIAS = np.empty((0, 0), np.float32)


def output_columns(sizes: Sizes) -> int:
    return sizes.width * (sizes.steps + sizes.probes)


class Cache:
    stored: Tensor  # [layers, parts, samples, heads, columns, size]

    def __init__(
        self, workspace: Workspace, layers: int, lengths: Sequence[int], start: int, outputs: int
    ) -> None:
        """Room for prompts of these `lengths`, and from column `start` for `outputs` more."""
        self.workspace = workspace
        self.layers = layers
        self.lengths = workspace.copy(torch.tensor(lengths))
        self.start = start
        self.outputs = outputs

    def fill(self, layer: int, first: int, *parts: Tensor) -> None:
        """Keep [samples, heads, tokens, size] of the prompts from `first` on."""
        count, heads, length, size = parts[0].shape
        if first == layer == 0:
            self._allocate(len(parts), heads, size, parts[0].dtype)
        for part, vectors in enumerate(parts):
            self.stored[layer, part, first : first + count, :, :length] = vectors

    def _allocate(self, parts: int, heads: int, size: int, dtype: torch.dtype) -> None:
        workspace, columns = self.workspace, round_up(self.start + self.outputs, _ALIGNMENT)
        # A token's heads lie together, so short outputs touch few pages of memory.
        shape = (self.layers, parts, len(self.lengths), columns, heads, size)
        self.stored = workspace.empty(*shape, dtype=dtype).transpose(3, 4)
        self._view = _Indexed if self.is_compiled(self.stored) else _Masked
        if self._view is _Masked:
            self.stored.zero_()  # no mask hides a NaN

    def is_compiled(self, vectors: Tensor) -> bool:
        """Whether the CPU's compiled loops work on such vectors."""
        suitable = vectors.is_cpu and vectors.dtype in (torch.float32, torch.bfloat16)
        return suitable and not self.workspace.static

    def view(self, paths: Paths, tokens: int = 0, bias: Tensor | None = None) -> "View":
        """The cache as rows see it that each add `tokens`. `bias` is [heads, columns]."""
        return self._view(self, paths, tokens, bias)

    def steps_of(self, paths: Paths) -> Tensor:
        """Each column's step in the output, counting back from −1 in the prompt."""
        columns = torch.arange(self.stored.size(4), device=self.stored.device) - self.start
        return torch.where(columns < 0, columns, columns // paths.width).minimum(paths.depth)


class View(ABC):
    def __init__(self, cache: Cache, paths: Paths, tokens: int, bias: Tensor | None) -> None:
        self.cache = cache
        self.paths = paths
        self.tokens = tokens
        self.bias = bias
        self.stored = self._array(cache.stored)
        self.sample = self._array(paths.sample)
        offsets = self._array(torch.arange(tokens, device=paths.rows.device))
        first = cache.start + self._array(paths.depth) * paths.width
        self.own = self._array(paths.branch)[:, None] * tokens + (first + offsets)

    def write(self, layer: int, *parts: Tensor) -> None:
        """Keep [rows, heads, tokens, size] of the rows' new tokens."""
        for part, vectors in enumerate(parts):
            columns = self._array(vectors).swapaxes(1, 2)
            self.stored[layer, part][self.sample[:, None], :, self.own] = columns

    def commit(self, paths: Paths, picks: Tensor) -> None:
        """Make the picked probes the next tokens of `paths`."""
        kept = self.cache.view(paths, 1)
        winners = self.stored[:, :, kept.sample, :, self.own.reshape(-1)[self._array(picks)]]
        self.stored[:, :, kept.sample, :, kept.own[:, 0]] = winners

    @abstractmethod
    def _array(self, tensor: Tensor) -> Any:
        """The same memory, as whatever this kind of view indexes fastest."""

    @abstractmethod
    def attend(self, layer: int, query: Tensor, scale: float) -> Tensor:
        """Attention from [rows, heads, tokens, size], as [rows, tokens, heads, size]."""

    @abstractmethod
    def largest_products(self, query: Tensor) -> Tensor:
        """For [rows, k, size], the largest dot product with a cache of one vector a token."""


@cache
def _compiled() -> Any:
    return import_module("drg.decoding.compiled")  # a GPU has no use for numba's start-up


def _as_numpy(tensor: Tensor) -> Any:
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _as_heads(vectors: Tensor) -> Any:
    return _as_numpy(vectors if vectors.stride(3) == 1 else vectors.contiguous())


def attend_short(query: Tensor, key: Tensor, value: Tensor, counts: Tensor, scale: float) -> Tensor:
    """Compiled attention within prompts. Each query sees the first `counts` [rows, tokens or 1]."""
    (rows, _, length, size), vectors = query.shape, [_as_heads(x) for x in (query, key, value)]
    columns, own = np.tile(np.arange(length), (rows, 1)), np.empty((rows, 0), np.int64)
    indices = np.arange(rows), columns, counts.numpy(), own
    mixed = _compiled().attention(size, vectors[0].dtype)(*vectors, *indices, _NO_BIAS, scale)
    return torch.from_numpy(mixed).to(query.dtype)


class _Indexed(View):
    """For the CPU: compiled loops follow each row's list of columns."""

    @cached_property
    def _visible(self) -> tuple[Any, Any]:
        cache, paths = self.cache, self.paths
        arrays = map(self._array, (paths.rows, paths.ancestors, paths.ended, cache.lengths))
        depth = int(paths.depth) if cache.outputs else 0
        columns, counts = _compiled().visible(*arrays, cache.start, paths.width, depth)
        return columns, counts

    def _array(self, tensor: Tensor) -> Any:
        return _as_numpy(tensor)

    def attend(self, layer: int, query: Tensor, scale: float) -> Tensor:
        queries = _as_heads(query)
        bias = _NO_BIAS if self.bias is None else self.bias.float().numpy()
        mixed = _compiled().attention(queries.shape[3], queries.dtype)(
            queries, *self.stored[layer], self.sample, *self._visible, self.own, bias, scale
        )
        return torch.from_numpy(mixed).to(query.dtype)

    def largest_products(self, query: Tensor) -> Tensor:
        arrays = query.contiguous().numpy(), self.stored[0, 0, :, 0], self.sample
        return torch.from_numpy(_compiled().largest_products(*arrays, *self._visible))


class _Masked(View):
    """For a GPU: all the rows of a sample meet all its columns in one product, under a mask."""

    @cached_property
    def _mask(self) -> Tensor:
        """[samples, heads or 1, width, tokens or 1, columns]: −inf where a column is hidden."""
        cache, paths, width = self.cache, self.paths, self.paths.width
        reach, tokens = paths.reach if cache.outputs else 0, max(1, self.tokens)
        used = cache.start + (width * (reach + tokens - 1) if reach else 0)
        columns = torch.arange(round_up(used, _ALIGNMENT), device=paths.rows.device)
        seen = (columns < cache.lengths[:, None, None, None]).repeat(1, width, tokens, 1)
        if reach:
            steps, branches = (torch.arange(n, device=seen.device) for n in (reach, width))
            written = (paths.ancestors[:, :reach, None] == branches) & (steps < paths.depth)[
                :, None
            ]
            by_row = seen.flatten(0, 1)
            by_row[..., cache.start : cache.start + reach * width] = written.flatten(1)[:, None]
            if self.tokens:
                by_row[paths.rows] |= columns == self.own[..., None]
        mask: Tensor = torch.zeros_like(seen, dtype=self.stored.dtype).masked_fill_(
            ~seen, -math.inf
        )
        if self.bias is None:
            return mask[:, None]
        return mask[:, None].add(self.bias[:, None, None, : len(columns)].to(mask.dtype))

    def _array(self, tensor: Tensor) -> Tensor:
        return tensor

    def _by_sample(self, vectors: Tensor) -> Tensor:
        """[rows, ...] as [samples, width, ...], with zeros for the rows that are left out."""
        blank = vectors.new_zeros(len(self.paths.ended), *vectors.shape[1:])
        blank.index_copy_(0, self.paths.rows, vectors)
        return blank.view(-1, self.paths.width, *vectors.shape[1:])

    def attend(self, layer: int, query: Tensor, scale: float) -> Tensor:
        keys, values = self.stored[layer, ..., : self._mask.size(-1), :]
        queries = self._by_sample(query).transpose(1, 2)  # [samples, heads, width, tokens, size]
        # Query heads that share keys become more queries of one head.
        sharing = query.size(1) // keys.size(1)
        # The mask follows: [samples, heads or 1, queries, columns].
        by_key = (1, 1) if self.bias is None else (-1, sharing)
        mask = (
            self._mask.unflatten(1, by_key)
            .expand(-1, -1, sharing, -1, query.size(2), -1)
            .flatten(2, 4)
        )
        folded = queries.reshape(*keys.shape[:2], -1, query.size(3))
        with nullcontext() if query.is_cpu else sdpa_kernel(_MASKED_KERNELS):
            mixed = functional.scaled_dot_product_attention(folded, keys, values, mask, scale=scale)
        by_row = mixed.reshape(queries.shape).permute(0, 2, 3, 1, 4)
        return by_row[self.sample, self.paths.branch]

    def largest_products(self, query: Tensor) -> Tensor:
        queries, stored = self._by_sample(query), self.stored[0, 0, :, 0, : self._mask.size(-1)]
        products: Tensor = (queries.flatten(1, 2) @ stored.mT).unflatten(1, queries.shape[1:3])
        return products.add_(self._mask[:, 0]).amax(3)[self.sample, self.paths.branch]
