"""drgctl sweep"""

import signal
from functools import partial
from pathlib import Path
from typing import Any

import click

from drg.errors import DrgError
from orchestrator import options


@click.command()
@click.option(
    "--grid",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    default=["grid.yaml"],
    show_default=True,
    help="The grid to run. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Print the plan and what is stored; run nothing.")
@click.option(
    "--gpus",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many GPUs to use; 0 for none. Default: all that are visible.",
)
@click.option(
    "--gpus-per-trial",
    type=float,
    metavar="SHARE",
    help="A trial's share of one GPU and of its memory. Default: 1 if there are GPUs.",
)
@click.option(
    "--cpus-per-trial",
    type=float,
    metavar="N",
    help="A trial's cores: a whole number, or a fraction of one. Default: an even share.",
)
@click.option(
    "--storage",
    metavar="PATH",
    help="A folder or an s3:// URI for checkpoints and image features. Default: the run folder.",
)
@click.option("--address", metavar="RAY", help="Join the Ray cluster at HOST:PORT, or `auto`.")
@click.option(
    "--dashboard/--no-dashboard",
    default=True,
    help="Whether a local Ray serves its dashboard. It does by default.",
)
@click.option(
    "--tensorboard",
    type=click.Path(file_okay=False),
    metavar="FOLDER",
    help="Also write each trial's settings and numbers here, for TensorBoard.",
)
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
    # A scheduler's SIGTERM, or a closed terminal, stops the sweep as cleanly as Ctrl-C does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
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
