"""Steps that are captured once as a CUDA graph and then replayed, in training and in decoding.

A replay launches the same kernels on the same memory, and runs no Python. So a step
- reads only its inputs and tensors that outlive its `Graphs`, and writes its results in place;
- never reads a value back from the device, or makes a tensor from Python values;
- depends on no Python value that changes, unless that value is in its key.
"""

import gc
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Protocol

import torch
from torch import Tensor

from drg.errors import first_line

type Call = Callable[[], object]


class Backend(Protocol):
    def warm_up(self, step: Call) -> None:
        """Run a step as it is, so that whatever it sets up on first use exists."""

    def capture(self, step: Call) -> Call:
        """Run a step once, and return its replay. After a RuntimeError, none of it has run."""


class EagerWarning(RuntimeWarning):
    """A capture failed. The results are the same, and come more slowly."""


_backend: Callable[[], Backend] | None = None
_failures: dict[str, str] = {}


@contextmanager
def using(backend: Callable[[], Backend]) -> Iterator[None]:
    """Take the GPU's path on every device, with `backend` in place of CUDA graphs."""
    global _backend
    before, _backend = _backend, backend
    try:
        yield
    finally:
        _backend = before


def static(device: torch.device) -> bool:
    """Whether steps on this device are replayed, and so must keep to a few fixed shapes."""
    return device.type == "cuda" or _backend is not None


def failures() -> list[str]:
    """A sentence for each kind of step that this process has failed to capture."""
    return list(_failures.values())


class Graphs:
    """The graphs of one kind of step, at most `limit`. They share a memory pool."""

    def __init__(self, name: str, device: torch.device, limit: int = 8) -> None:
        self.name = name
        self.limit = limit
        self._backend = (_backend or partial(Cuda, device))() if static(device) else None
        # By key, the least recently used first: the input buffers, and the replay once captured.
        self._steps: OrderedDict[Hashable, tuple[dict[str, Tensor], Call | None]] = OrderedDict()

    def __len__(self) -> int:
        return sum(replay is not None for _, replay in self._steps.values())

    def run(
        self, key: Hashable, step: Callable[..., object], inputs: Mapping[str, Tensor] | None = None
    ) -> None:
        """Do `step(**inputs)`: eagerly for a new key or new input shapes, and then from a graph."""
        inputs = inputs or {}
        if self._backend is None:
            step(**inputs)
            return
        key = key, *((name, tensor.shape, tensor.dtype) for name, tensor in inputs.items())
        if key not in self._steps:
            self._steps[key] = {name: tensor.clone() for name, tensor in inputs.items()}, None
            if len(self._steps) > self.limit:
                self._steps.popitem(last=False)
            self._backend.warm_up(partial(step, **inputs))
            return
        self._steps.move_to_end(key)
        buffers, replay = self._steps[key]
        for name, tensor in inputs.items():
            buffers[name].copy_(tensor)
        if replay is not None:
            replay()
            return
        try:
            self._steps[key] = buffers, self._backend.capture(partial(step, **buffers))
        except RuntimeError as error:
            self._give_up(error)
        if self._backend is None:
            # Out here, the traceback no longer holds the failed capture's memory.
            step(**inputs)

    def _give_up(self, error: RuntimeError) -> None:
        self._backend = None
        self._steps.clear()
        if self.name not in _failures:
            _failures[self.name] = (
                f"the {self.name} step could not be captured as a CUDA graph, "
                f"so it runs eagerly and more slowly: {first_line(error)}"
            )
            warnings.warn(_failures[self.name], EagerWarning, stacklevel=3)


class Eager:
    """The GPU's shapes and buffers without graphs, to compare a replay with."""

    def warm_up(self, step: Call) -> None:
        step()

    def capture(self, step: Call) -> Call:
        step()
        return step


class Cuda:
    def __init__(self, device: torch.device) -> None:
        self._index = torch.cuda.current_device() if device.index is None else device.index
        # A pool lasts only while one of its graphs does.
        self._latest: torch.cuda.CUDAGraph | None = None

    def warm_up(self, step: Call) -> None:
        with self._on_side_stream():
            step()

    def capture(self, step: Call) -> Call:
        # The pool cannot use the allocator's cache, which cannot be emptied during a capture.
        if torch.cuda.mem_get_info(self._index)[0] < torch.cuda.memory_reserved(self._index):
            torch.cuda.empty_cache()
        with self._on_side_stream(), _strictly():
            try:
                self._latest = _captured(step, self._latest)
            except RuntimeError:
                # A broken capture leaves the random generator capturing; a whole one resets it.
                with suppress(RuntimeError):
                    _captured(lambda: torch.zeros(1, device=f"cuda:{self._index}"), None)
                raise
        self._latest.replay()
        return self._latest.replay

    @contextmanager
    def _on_side_stream(self) -> Iterator[None]:
        """CUDA cannot capture on the default stream, and libraries warm up for each stream."""
        side, main = _side_stream(self._index), torch.cuda.current_stream(self._index)
        side.wait_stream(main)
        try:
            with torch.cuda.stream(side):
                yield
        finally:
            main.wait_stream(side)


@cache
def _side_stream(index: int) -> torch.cuda.Stream:
    # One for the process, since cuBLAS keeps a workspace for every stream that it has met.
    return torch.cuda.Stream(index)


def _captured(step: Call, sharing: torch.cuda.CUDAGraph | None) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    pool = torch.cuda.graph_pool_handle() if sharing is None else sharing.pool()
    # This makes the generator's state for all graphs, which training must be able to update.
    with torch.inference_mode(False):
        graph.capture_begin(pool, "thread_local")
    try:
        step()
    finally:
        try:
            graph.capture_end()
        except RuntimeError:
            # Some releases of torch go on allocating from the pool of a broken capture.
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
            raise
    return graph


@contextmanager
def _strictly() -> Iterator[None]:
    """Keep a capture whole: torch refuses a wait before CUDA sees it, and no graph is collected."""
    with ExitStack() as undo, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode|The CUDA Graph is empty")
        undo.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
        torch.cuda.set_sync_debug_mode("error")
        if gc.isenabled():
            undo.callback(gc.enable)
            gc.disable()
        yield
