"""One module per command, holding a Click command named `command`.

`drgctl --help` imports them all, so each imports anything heavy inside its function.
"""

import gc

import click


def pause_garbage_collection() -> None:
    """For a short command, which keeps all that it imports and builds until it ends."""
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
