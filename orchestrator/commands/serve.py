"""drgctl serve"""

from typing import Any

import click

from orchestrator import options
from orchestrator.commands import stop_cleanly
from orchestrator.sweep.options import resource_options


@click.command()
@click.option("--until-empty", is_flag=True, help="End when the queue is empty.")
@click.option(
    "--detached",
    is_flag=True,
    help="As `submit` starts one: run only what you submitted from this machine, and then end.",
)
@resource_options
@options.plugin_option
@options.db_option
def command(**given: Any) -> None:
    """Run the queue on one Ray, with its dashboard."""
    from orchestrator.server.serving import serve

    stop_cleanly()
    serve(**given)
