"""Errors as they may leave a worker. Ray writes them to its logs, and the store keeps them."""

import errno
import os
import traceback
from pathlib import Path

from drg.errors import DrgError, first_line

# These describe files, memory and tensors. Others, such as KeyError, often quote their input.
_QUOTABLE = (OSError, ImportError, RuntimeError)


def describe(error: BaseException) -> str:
    if isinstance(error, DrgError):
        return str(error)
    if isinstance(error, MemoryError) or _is_allocation_failure(error):
        return (
            "out of memory; lower train.batch_size or the model's size, "
            "or run fewer trials at once with --gpus-per-trial or --cpus-per-trial"
        )
    # safetensors has its own type for this, so only the words tell.
    if os.strerror(errno.ENOSPC) in str(error) or os.strerror(errno.EDQUOT) in str(error):
        return "the disk is full; free some space under --storage, and run the sweep again"
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in reversed(frames))
    cause = f": {first_line(error)}" if isinstance(error, _QUOTABLE) and error.args else ""
    return f"{type(error).__name__}{cause} (at {places})"


def _is_allocation_failure(error: BaseException) -> bool:
    """Torch's CUDA and CPU allocators both raise a RuntimeError."""
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
