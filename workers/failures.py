"""Errors as they may leave a job. Ray writes them to its logs, and the store keeps them."""

import dis
import errno
import os
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from drg.errors import DrgError, first_line
from drg.registry.component import plugin_packages
from workers.checkpoints import DamagedCheckpointError

# These describe files, memory and tensors. Others, such as KeyError, often quote their input.
_QUOTABLE = (OSError, ImportError, RuntimeError)
# And these describe a slip in new code.
_SLIPS = (ArithmeticError, AttributeError, IndexError, NameError, TypeError)
_LIBRARIES = ("drg", "numpy", "torch")  # whose messages are about arrays


@dataclass(frozen=True)
class Failure:
    message: str  # free of report text
    damaged: bool = False  # a checkpoint that the job needed cannot be used

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls(describe(error), isinstance(error, DamagedCheckpointError))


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
    if account := plugin_traceback(error):
        return account
    stack = traceback.extract_tb(error.__traceback__)
    places = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in reversed(stack[-3:]))
    cause = first_line(error) if isinstance(error, _QUOTABLE) else ""
    return f"{type(error).__name__}{cause and ': '}{cause} (at {places})"


def plugin_traceback(error: BaseException) -> str | None:
    """The error from where it entered a plugin's code, if it did."""
    plugins = plugin_packages()
    modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__))
    packages = [module.partition(".")[0] for module in modules]
    if not (inside := [index for index, package in enumerate(packages) if package in plugins]):
        return None
    lines = traceback.format_list(traceback.extract_tb(error.__traceback__)[inside[0] :])
    return f"{_plugin_error(error, packages[-1])}\n{''.join(lines).rstrip()}"


def _plugin_error(error: BaseException, package: str) -> str:
    """A message that the plugin wrote, or a file name that it made up, may hold a report."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    raised = last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    if isinstance(error, (*_QUOTABLE, *_SLIPS)) and (not raised or package in _LIBRARIES):
        cause = error.strerror if isinstance(error, OSError) else first_line(error)
        return f"{type(error).__name__} in a plugin: {cause}"
    return f"{type(error).__name__} in a plugin (its message is left out, as it may quote a report)"


def _is_allocation_failure(error: BaseException) -> bool:
    """Torch's CUDA and CPU allocators both raise a RuntimeError."""
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
