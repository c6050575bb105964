"""drgctl sweep"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from drg.errors import DrgError
from orchestrator import options
from orchestrator.commands import stop_cleanly
from orchestrator.sweep.options import grid_option, resource_options


@click.command()
@grid_option
@click.option("--dry-run", is_flag=True, help="Print the plan and what is stored; run nothing.")
@resource_options
@options.plugin_option
@options.db_option
@options.format_option
def command(
    paths: list[Path],
    dry_run: bool,
    storage: str | None,
    db: str | None,
    style: str,
    **resources: Any,
) -> None:
    """Run what the store lacks of a grid, and print its leaderboard."""
    from orchestrator.cluster.resources import ResourceOptions
    from orchestrator.grid import load_grid
    from orchestrator.results.display import print_leaderboard
    from orchestrator.store import open_store
    from orchestrator.sweep.naming import check_names
    from orchestrator.sweep.plan import make_plan
    from orchestrator.sweep.preview import preview
    from orchestrator.sweep.run import ray_workers, run_sweep
    from workers.storage import Location

    wanted = ResourceOptions(**resources)
    location = Location.parse(storage) if storage else None
    plans = [make_plan(load_grid(path)) for path in paths]
    if dry_run:
        for plan in plans:
            preview(plan, db, style)
        return
    stop_cleanly()
    with open_store(db, create=True) as store:
        check_names(plans, store)
        unfinished = 0
        for plan in plans:
            unfinished += run_sweep(plan, store, partial(ray_workers, wanted), location).unfinished
            print_leaderboard(store, plan.grid.name, style)
    if unfinished:
        raise DrgError(
            f"{unfinished:,} of the sweep's trials did not finish. The lines above and "
            "`drgctl status` show why, and running the sweep again retries them."
        )
