"""The functions of the queue."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from drg.errors import DrgError
from drg.registry import load_plugins
from drgctl.arguments import PathLike, address, opened
from drgctl.reading import leaderboard
from drgctl.running import Plugins
from orchestrator.server import following


def submit(
    grid: PathLike | Mapping[str, Any] = "grid.yaml",
    *,
    priority: int = 0,
    serve: bool = True,
    plugins: Plugins = (),
    db: PathLike | None = None,
    **options: Any,
) -> str:
    """Check a grid, queue it, and give its sweep's name. `options` are those of `sweep`."""
    from orchestrator.server import submitting

    load_plugins(plugins)
    source = grid if isinstance(grid, Mapping) else Path(grid)
    return submitting.submit([source], address(db), priority, serve, **options)[0]


def serve(
    *, until_empty: bool = False, plugins: Plugins = (), db: PathLike | None = None, **options: Any
) -> None:
    """Run the queue in this process. `options` are those of `sweep`."""
    from orchestrator.server import serving

    load_plugins(plugins)
    serving.serve(address(db), until_empty, **options)


def wait(sweep: str | None = None, *, db: PathLike | None = None) -> pd.DataFrame:
    """A submitted sweep's leaderboard, once it has ended; or the queue's, indexed by sweep."""
    with opened(db) as store:
        ended = following.wait(store, address(db), sweep)
    following.raise_failures(ended)
    boards = {name: leaderboard(name, db=db) for name in following.with_results(ended)}
    if not sweep:
        return pd.concat(boards, names=["sweep", None]) if boards else pd.DataFrame()
    if not boards:
        raise DrgError(f"{sweep} was cancelled")
    return boards[sweep]


def logs(sweep: str | None = None, *, db: PathLike | None = None) -> str:
    """A submitted sweep's log so far."""
    with opened(db) as store:
        return "\n".join(following.read_log(store, sweep, follow=False))


def cancel(sweep: str | None = None, *, db: PathLike | None = None) -> None:
    """Stop a submitted sweep, by default your latest, and keep what it has finished."""
    with opened(db) as store:
        following.cancel(store, sweep)
