"""A CUDA graph's rules on the CPU. Use it as `with graphs.using(Recorder): ...`."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default)


class Trace(TorchDispatchMode):
    """The operations that would launch a kernel on a GPU, and those that would wait for it."""

    def __init__(self):
        super().__init__()
        self.operations = []
        self.waits = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # In inference mode, composite operations such as `item` arrive whole.
        if not func.has_kernel_for_dispatch_key(torch.DispatchKey.CPU):
            with self:
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        if _waits(func, args, kwargs):
            self.waits.append(str(func))
        # Aliases keep the present shapes and strides, whatever later happens to the tensors.
        inputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs))
        result = func(*args, **kwargs)
        read = {_memory(x) for x in _tensors(inputs)}
        made = [None if _memory(x) in read else x.detach() for x in _tensors(result)]
        writes = func._schema.is_mutable and torch.Tag.inplace_view not in func.tags
        if writes or any(x is not None for x in made):
            self.operations.append((func, inputs, made))
        return result

    def replay(self):
        """Run the operations again in the same memory, and nothing else."""
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            for func, (args, kwargs), made in self.operations:
                for buffer, value in zip(made, _tensors(func(*args, **kwargs)), strict=True):
                    if buffer is not None:
                        buffer.copy_(value)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _memory(tensor):
    return id(tensor) if tensor.is_mkldnn else tensor.untyped_storage().data_ptr()


def _waits(func, args, kwargs):
    if func in _INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if func is aten.lift_fresh.default:  # an upload of Python values
        return args[0].ndim > 0
    if kwargs.get("output_size") is not None:
        return False
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags})


class _Downloads(TorchFunctionMode):
    """These never reach the dispatcher on a CPU."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (Tensor.tolist, Tensor.numpy, Tensor.cpu):
            self.waits.append(func.__name__)
        return func(*args, **(kwargs or {}))


@contextmanager
def traced():
    with Trace() as trace, _Downloads(trace.waits):
        yield trace


class Recorder:
    """A backend for `drg.graphs`. A Python value that a step freezes stays frozen here too."""

    def warm_up(self, step):
        step()

    def capture(self, step):
        with traced() as trace:
            step()
        assert not trace.waits, f"a captured step waits for the device: {trace.waits}"
        return trace.replay
