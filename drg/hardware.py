"""What this machine has, and which of it to use."""

import ctypes
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor

import drg
from drg import graphs
from drg.errors import InputError


def default_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    avoid_triton()
    return torch.device("cuda")


@cache
def avoid_triton() -> None:
    """Torch sends some plain products to Triton, which fails without a C compiler."""
    overrides: Any = getattr(torch.backends, "python_native", None)
    if overrides is not None and "triton" in overrides.all_dsls:
        overrides.triton.enabled = False


def has_bfloat16(device: torch.device) -> bool:
    """Native support only: emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def dtype_of(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        return torch.bfloat16 if has_bfloat16(device) else torch.float32
    if precision == "bfloat16" and device.type == "cuda" and not has_bfloat16(device):
        raise InputError(f"{device_name(device)} has no bfloat16; set precision to auto or float16")
    dtype: torch.dtype = getattr(torch, precision)
    return dtype


def precision_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def upload(arrays: Mapping[str, NDArray[Any] | Tensor], device: torch.device) -> dict[str, Tensor]:
    tensors = {name: torch.as_tensor(array) for name, array in arrays.items()}
    if device.type == "cuda":
        # From pinned memory the copy does not wait for the steps that are still running.
        tensors = {name: tensor.pin_memory() for name, tensor in tensors.items()}
    return {name: tensor.to(device, non_blocking=True) for name, tensor in tensors.items()}


def free_bytes(device: torch.device) -> int:
    """The memory that this process may still take on a device."""
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    index = torch.cuda.current_device() if device.index is None else device.index
    free, total = torch.cuda.mem_get_info(index)
    share = int(total * torch.cuda.get_per_process_memory_fraction(index))
    # What is free in a graph's pool is kept for its replays, and can serve nothing else.
    pooled = sum(
        segment["total_size"] - segment["allocated_size"]
        for segment in torch.cuda.memory_snapshot()
        if segment["device"] == index and any(segment["segment_pool_id"])
    )
    reach = min(share, free + torch.cuda.memory_reserved(index))
    return int(reach - torch.cuda.memory_allocated(index) - pooled)


@contextmanager
def deterministic(device: torch.device) -> Iterator[None]:
    """Kernels that add in a fixed order, so that a GPU rebuilds a checkpoint bit for bit."""
    if device.type != "cuda":
        yield
        return
    options: Any = torch.utils.deterministic
    mode, filling = torch.get_deterministic_debug_mode(), options.fill_uninitialized_memory
    torch.set_deterministic_debug_mode("error")
    options.fill_uninitialized_memory = False  # it would cost a kernel for every allocation
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        options.fill_uninitialized_memory = filling


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, only to fault them in again.

    This changes the whole process, so it is for processes that exist to run drg.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 2**30), (top_pad, 2**26), (mmap_threshold, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    )


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"


def describe() -> dict[str, str]:
    """Library versions and hardware, to be kept beside a result."""
    return {
        "drgctl": drg.__version__,
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "transformers", "tokenizers", "numpy")},
        "system": platform.platform(),
        "device": device_name(default_device()),
        "threads": str(torch.get_num_threads()),
        **({"warning": "\n".join(graphs.failures())} if graphs.failures() else {}),
    }
