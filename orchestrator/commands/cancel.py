"""drgctl cancel"""

import click

from orchestrator import options


@click.command()
@click.argument("sweep", required=False)
@options.db_option
def command(sweep: str | None, db: str | None) -> None:
    """Stop a submitted sweep, and keep what it has finished. Default: your latest."""
    from orchestrator.server.following import cancel
    from orchestrator.store import open_store

    with open_store(db) as store:
        cancel(store, sweep)
