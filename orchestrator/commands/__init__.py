"""One module per command, holding a Click command named `command`.

`drgctl --help` imports them all, so each imports anything heavy inside its function.
"""

import gc
import os
import signal

import click

_THREADS = "OPENBLAS_NUM_THREADS"


def stop_cleanly() -> None:
    """Let a scheduler's SIGTERM, or a closed terminal, stop the command as Ctrl-C does."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)


def start_quickly() -> None:
    """Before the imports of a short command that only reads results.

    It keeps all that it builds, so there is no garbage to collect; and it multiplies no matrices,
    so NumPy and SciPy need not each start a thread for every core.
    """
    context = click.get_current_context()
    gc.disable()
    context.call_on_close(gc.enable)
    if _THREADS not in os.environ:
        os.environ[_THREADS] = "1"
        context.call_on_close(lambda: os.environ.pop(_THREADS))
