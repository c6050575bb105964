"""The memory of a batch, which the next batch of the same shape takes over with its graphs."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from drg import graphs

_COLUMN_GRAIN = 16


def round_up(count: int, grain: int) -> int:
    return -(-count // grain) * grain


class Workspace:
    """Holds every tensor that outlives a step.

    Batches for one purpose ask for the same tensors in the same order, and get the same memory.
    So a CUDA graph that was captured for one of them can be replayed for the next.
    """

    def __init__(self, device: torch.device, *, may_wait: bool = False) -> None:
        """`may_wait` gives up static steps, so that a step can read values from the device."""
        self.device = device
        # Static steps have a few fixed shapes, and never wait for the device.
        self.static = graphs.static(device) and not may_wait
        self.clear()

    def clear(self) -> None:
        self._purpose: object = None
        self._columns = 0
        self.capturable = True  # a model whose step no graph can hold says so here
        self._graphs: graphs.Graphs | None = None
        self._tensors: list[Tensor] = []
        self._taken = 0

    @property
    def bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._tensors)

    @property
    def replays(self) -> bool:
        """Whether steps may be replayed, in which case their Python does not run."""
        return self.static and self.capturable and not torch.is_grad_enabled()

    def begin(self, purpose: object, longest: int) -> int:
        """Start a batch, and return how many columns to set aside for its longest prompt."""
        if purpose != self._purpose or longest > self._columns:
            self.clear()
            self._purpose, self._columns = purpose, round_up(longest, _COLUMN_GRAIN)
        self._taken = 0
        return self._columns

    def empty(self, *shape: int, dtype: torch.dtype) -> Tensor:
        if self._taken == len(self._tensors):
            self._tensors.append(torch.empty(shape, dtype=dtype, device=self.device))
        self._taken += 1
        return self._tensors[self._taken - 1]

    def full(self, *shape: int, value: float, dtype: torch.dtype) -> Tensor:
        return self.empty(*shape, dtype=dtype).fill_(value)

    def copy(self, tensor: Tensor) -> Tensor:
        return self.empty(*tensor.shape, dtype=tensor.dtype).copy_(tensor)

    def run(self, key: Hashable, step: Callable[..., None], **inputs: Tensor) -> None:
        """Do `step(**inputs)`, from a graph if there is one for this key and these shapes."""
        if not self.replays:
            step(**inputs)
            return
        if self._graphs is None:
            self._graphs = graphs.Graphs("decoding", self.device, limit=16)
        self._graphs.run(key, step, inputs)
