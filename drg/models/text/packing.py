"""Sequences of many lengths in one forward pass.

Every dense layer sees one stream of tokens with no padding between the sequences, and so does a
CPU's attention. A GPU's needs rectangles, as does a learnt bias: the sequences are gathered into
a few groups of similar length, padded on the right.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drg.decoding.workspace import round_up
from drg.graphs import static
from drg.models.text import ragged
from drg.models.text.attention import Heads

Indices = NDArray[np.int64]
Groups = tuple[tuple[int, int], ...]  # the rows and padded length of each

# A CPU compiles a kernel for each new shape, so it rounds these sizes up a little.
_CPU_TOKENS, _CPU_LENGTH, _CPU_ROWS = 64, 16, 8
# The ranks at which a GPU's groups start. They double, so that a long sequence pads few others.
_GPU_RANKS = np.array([0, 8, 16, 32, 64, 128])
_GPU_LENGTH = 8  # attention kernels want aligned rows


class Shape(NamedTuple):
    """A stream's size, padding included. Its last token and its last slot are always padding."""

    tokens: int
    groups: Groups

    @classmethod
    def fitting(cls, lengths: Indices, device: torch.device) -> "Shape":
        """The shape for sequences of these lengths, in the order in which they fill the groups."""
        if static(device):
            return cls.of(cls.sizes(lengths))
        parts = [lengths[at : at + _CPU_ROWS] for at in range(0, len(lengths), _CPU_ROWS)]
        groups = [(len(part), round_up(int(part.max()) + 1, _CPU_LENGTH)) for part in parts]
        return cls(round_up(int(lengths.sum()) + 1, _CPU_TOKENS), tuple(groups))

    @staticmethod
    def sizes(lengths: Indices) -> Indices:
        """Tokens, rows and each group's length. Any sizes that are no smaller will also do."""
        longest = np.zeros_like(_GPU_RANKS)
        ranks = _GPU_RANKS[: np.searchsorted(_GPU_RANKS, len(lengths))]
        longest[: len(ranks)] = np.maximum.reduceat(lengths, ranks) + 1
        longest += -longest % _GPU_LENGTH
        return np.concatenate([[lengths.sum() + 1, len(lengths)], longest])

    @classmethod
    def of(cls, sizes: Sequence[int] | Indices) -> "Shape":
        tokens, rows, *longest = map(int, sizes)
        counts = np.diff(_GPU_RANKS.clip(max=rows), append=rows).tolist()
        return cls(tokens, tuple(pair for pair in zip(counts, longest, strict=True) if pair[0]))


# What each of `Shape.sizes` costs, in tokens. A slot in a group is far cheaper than a token.
SIZE_COSTS = np.array([1, 0, *0.02 * np.diff(_GPU_RANKS, append=256)])


@dataclass(frozen=True)
class Stream:
    arrays: dict[str, NDArray[Any]]  # tokens, positions, and the maps between stream and groups
    layout: tuple[Groups, ...]  # of each stack that reads the stream
    starts: Indices  # of each prompt
    firsts: Indices  # the tokens that predict each output's first one
    padding: int  # the first token that is padding

    def padded(self, indices: Indices, size: int | None = None) -> Indices:
        """Stream indices, filled up with padding to `size` or else to a round size."""
        size = round_up(len(indices), _CPU_TOKENS) if size is None else size
        return padded(indices, size, self.padding)


def padded(values: Indices, size: int, value: int) -> Indices:
    return np.concatenate([values, np.full(size - len(values), value)])


def spans(starts: Indices, lengths: Indices) -> Indices:
    """The indices of several runs, one after another."""
    shifts = starts - (lengths.cumsum() - lengths)
    indices: Indices = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
    return indices


def lengths_of(sequences: Sequence[Sequence[int]]) -> Indices:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))


def pack(sequences: Sequence[Sequence[int]], order: Indices, shape: Shape) -> Stream:
    """The sequences fill the groups' rows in `order`. Rows that are left over stay empty."""
    lengths = lengths_of(sequences)
    used = int(lengths.sum())
    tokens, positions = np.zeros((2, shape.tokens), np.int64)
    tokens[:used] = np.fromiter(chain.from_iterable(sequences), np.int64, used)
    positions[:used] = spans(np.zeros_like(lengths), lengths)

    counts, longest = zip(*shape.groups, strict=True)
    widths, rows = np.repeat(longest, counts), np.empty_like(lengths)
    rows[order] = (widths.cumsum() - widths)[: len(order)]
    # Padding in the stream and padding in the groups point at each other.
    to_stream = padded(spans(rows, lengths), shape.tokens, widths.sum() - 1)
    to_groups = np.full(widths.sum(), used)
    to_groups[to_stream[:used]] = np.arange(used)

    starts = lengths.cumsum() - lengths
    arrays = {"tokens": tokens, "positions": positions, "to_groups": to_groups}
    arrays |= {"to_stream": to_stream, "bounds": padded(starts, len(widths) + 1, used)}
    return Stream(arrays, (shape.groups,), starts, starts, used)


class _Rearrange(torch.autograd.Function):
    """A gather that is one to one but for padding, so its gradient is a gather too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, inverse: Tensor) -> Tensor:
        ctx.save_for_backward(inverse)
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, ctx.saved_tensors[0]), None, None


_rearrange: Callable[[Tensor, Tensor, Tensor], Tensor] = _Rearrange.apply


@dataclass(frozen=True)
class Grouping:
    """A stream's tokens as attention sees them."""

    MAPS: ClassVar = ("to_groups", "to_stream", "bounds")

    to_groups: Tensor
    to_stream: Tensor
    bounds: Tensor  # each sequence's first token, and last the first that is padding
    groups: Groups

    @classmethod
    def of(cls, stream: Mapping[str, Tensor], groups: Groups, prefix: str = "") -> Self:
        to_groups, to_stream, bounds = (stream[prefix + name] for name in cls.MAPS)
        return cls(to_groups, to_stream, bounds, groups)

    @cached_property
    def masks(self) -> list[Tensor]:
        """For each group, the bias [rows, 1, 1, length] that hides its padding."""
        masks = self._rectangles(torch.where(self.to_groups == self.bounds[-1], -math.inf, 0.0))
        for mask in masks:
            mask[:, 0].zero_()  # even an empty row must attend to something, or it gets NaN
        return [mask[:, None, None] for mask in masks]

    def attend(
        self, heads: Heads, keys: "Grouping | None" = None, biases: Sequence[Tensor] | None = None
    ) -> Tensor:
        """Causal attention within each sequence or, given `keys`, to all its partner's there.

        `biases` replace each group's mask.
        """
        causal, keys = keys is None, keys or self
        if biases is None and not static(heads.query.device):
            return ragged.attend(heads, self.bounds, keys.bounds, causal)
        inputs = self._split(heads.query), keys._split(heads.key), keys._split(heads.value)
        unmasked: Sequence[Tensor | None] = [None] * len(self.groups)
        each = biases or (unmasked if causal else keys.masks)
        outputs = [
            heads._replace(query=query, key=key, value=value).attend(bias)
            for query, key, value, bias in zip(*inputs, each, strict=True)
        ]
        slots = torch.cat([output.flatten(0, 1) for output in outputs])
        return _rearrange(slots, self.to_stream, self.to_groups)[None]

    def _split(self, x: Tensor) -> list[Tensor]:
        slots = _rearrange(x.squeeze(0).transpose(0, 1), self.to_groups, self.to_stream)
        return [part.transpose(1, 2) for part in self._rectangles(slots)]

    def _rectangles(self, slots: Tensor) -> list[Tensor]:
        parts = slots.split([rows * length for rows, length in self.groups])
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.groups, strict=True)]
