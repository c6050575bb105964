"""drgctl logs"""

import click

from orchestrator import options
from orchestrator.output import for_terminal


@click.command()
@click.argument("sweep", required=False)
@click.option(
    "--follow/--no-follow",
    default=True,
    help="Whether to go on until the sweep ends. It does by default.",
)
@options.db_option
def command(sweep: str | None, follow: bool, db: str | None) -> None:
    """Follow a submitted sweep's log. Default: the running one, or else the latest."""
    from orchestrator.server.following import read_log
    from orchestrator.store import open_store

    with open_store(db) as store:
        for message in read_log(store, sweep, follow):
            print(*map(for_terminal, message.split("\n")), sep="\n", flush=True)
