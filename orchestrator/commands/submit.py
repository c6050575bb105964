"""drgctl submit"""

from pathlib import Path
from typing import Any

import click

from orchestrator import options
from orchestrator.sweep.options import grid_option, resource_options


@click.command()
@grid_option
@click.option("--priority", default=0, metavar="N", help="A higher one runs first. Default: 0.")
@click.option(
    "--serve/--no-serve",
    default=True,
    help="Whether to start a server, with the options below, if none serves. It does by default.",
)
@resource_options
@options.plugin_option
@options.db_option
def command(paths: list[Path], **given: Any) -> None:
    """Check grids, queue them, and return."""
    from orchestrator.server.submitting import submit

    submit(paths, **given)
