"""Sequences of many lengths in one forward pass.

Every dense layer sees one stream of tokens with no padding between the sequences. Only attention
needs rectangles: it gathers the sequences into a few groups of similar length, padded on the
right, where the causal mask alone keeps the padding out of sight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drg.graphs import static
from drg.models.kernels import round_up
from drg.models.text.attention import Heads

Indices = NDArray[np.int64]
Groups = tuple[tuple[int, int], ...]  # the rows and padded length of each

# A CPU compiles a kernel for each new shape, so it rounds these sizes up a little.
_CPU_TOKENS, _CPU_LENGTH, _CPU_ROWS = 64, 16, 8
# The calls that one more group makes cost a CPU as much as this many scores times their width.
_CPU_GROUP_COST = 2_000_000
# The ranks at which a GPU's groups start. They double, so that a long sequence pads few others.
_GPU_RANKS = np.array([0, 8, 16, 32, 64, 128])
_GPU_LENGTH = 8  # attention kernels want aligned rows


class Shape(NamedTuple):
    """A stream's size, padding included. Its last token and its last slot are always padding."""

    tokens: int
    groups: Groups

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

    @property
    def slots(self) -> int:
        return sum(rows * length for rows, length in self.groups)

    def row_starts(self) -> Indices:
        """The first slot of every row."""
        rows, lengths = zip(*self.groups, strict=True)
        widths = np.repeat(lengths, rows)
        starts: Indices = widths.cumsum() - widths
        return starts


# What each of `Shape.sizes` costs, in tokens. A slot in a group is far cheaper than a token.
SIZE_COSTS = np.array([1, 0, *0.02 * np.diff(_GPU_RANKS, append=256)])


def fitting(stacks: Sequence[Indices], width: int, device: torch.device) -> list[Shape]:
    """The least shapes for each stack's lengths, in the order in which they fill the groups."""
    if static(device):
        return [Shape.of(Shape.sizes(lengths)) for lengths in stacks]
    lengths = np.stack(stacks, 1)
    groups: list[tuple[int, Indices]] = []
    for first in range(0, len(lengths), _CPU_ROWS):
        members = lengths[first : first + _CPU_ROWS]
        rows, longest = len(members), (members.max(0) // _CPU_LENGTH + 1) * _CPU_LENGTH
        if groups:
            joined = groups[-1][0] + rows, np.maximum(groups[-1][1], longest)
            added = _scores(*joined) - _scores(*groups[-1]) - _scores(rows, longest)
            if added * width < _CPU_GROUP_COST:
                groups[-1] = joined
                continue
        groups.append((rows, longest))
    return [
        Shape(round_up(total + 1, _CPU_TOKENS), tuple((n, int(each[i])) for n, each in groups))
        for i, total in enumerate(lengths.sum(0).tolist())
    ]


def _scores(rows: int, lengths: Indices) -> int:
    """About how many attention scores a group has, on average over its kinds of attention."""
    return int(rows * lengths.mean() ** 2)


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

    rows = np.empty_like(lengths)
    rows[order] = shape.row_starts()[: len(order)]
    # Padding in the stream and padding in the groups point at each other.
    to_stream = padded(spans(rows, lengths), shape.tokens, shape.slots - 1)
    to_groups = np.full(shape.slots, used)
    to_groups[to_stream[:used]] = np.arange(used)

    arrays = {"tokens": tokens, "positions": positions}
    arrays |= {"to_groups": to_groups, "to_stream": to_stream}
    starts = lengths.cumsum() - lengths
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

    MAPS: ClassVar = ("to_groups", "to_stream")

    to_groups: Tensor
    to_stream: Tensor
    groups: Groups
    _maps: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def rectangles(self, slots: Tensor) -> list[Tensor]:
        parts = slots.split([rows * length for rows, length in self.groups])
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.groups, strict=True)]

    def attend(
        self, heads: Heads, biases: Sequence[Tensor] | None = None, keys: "Grouping | None" = None
    ) -> Tensor:
        """Attention within each sequence, or from it to its partner in the stream of `keys`."""
        keys = keys or self
        inputs = self._split(heads.query), keys._split(heads.key), keys._split(heads.value)
        each: Sequence[Tensor | None] = [None] * len(self.groups) if biases is None else biases
        outputs = [
            heads._replace(query=query, key=key, value=value).attend(bias)
            for query, key, value, bias in zip(*inputs, each, strict=True)
        ]
        return self._join(outputs)

    def _split(self, x: Tensor) -> list[Tensor]:
        """From [1, heads, tokens, width] to each group's [rows, heads, length, width]."""
        _, heads, _, width = x.shape
        tokens = x.transpose(1, 2)
        if static(x.device):
            slots = _rearrange(tokens.squeeze(0), self.to_groups, self.to_stream)
            return [part.transpose(1, 2) for part in self.rectangles(slots)]
        slots = _rearrange(tokens.reshape(-1, width), *self._by_head(heads))
        parts = slots.split([rows * heads * length for rows, length in self.groups])
        shapes = [(rows, heads, length, width) for rows, length in self.groups]
        return list(map(Tensor.view, parts, shapes))

    def _join(self, parts: list[Tensor]) -> Tensor:
        """From each group's [rows, length, heads, width] to [1, tokens, heads, width]."""
        _, _, heads, width = parts[0].shape
        if static(parts[0].device):
            slots = torch.cat([part.flatten(0, 1) for part in parts])
            return _rearrange(slots, self.to_stream, self.to_groups)[None]
        to_groups, to_stream = self._by_head(heads)
        slots = torch.cat([part.transpose(1, 2).reshape(-1, width) for part in parts])
        return _rearrange(slots, to_stream, to_groups).view(1, -1, heads, width)

    def _by_head(self, heads: int) -> tuple[Tensor, Tensor]:
        """The two maps for single heads, as a CPU's products want a head's tokens together."""
        if heads not in self._maps:
            each = torch.arange(heads)
            slots = self.rectangles(torch.arange(len(self.to_groups)))
            order = torch.cat([(rows[:, None] * heads + each[:, None]).flatten() for rows in slots])
            places = torch.empty_like(order).index_copy_(0, order, torch.arange(len(order)))
            to_groups = (self.to_groups[:, None] * heads + each).flatten()[order]
            self._maps[heads] = to_groups, places.view(-1, heads)[self.to_stream].flatten()
        return self._maps[heads]
