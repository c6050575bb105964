"""drgctl sweeps"""

import click

from orchestrator import options
from orchestrator.output import print_rows


@click.command()
@options.format_option
@options.db_option
def command(style: str, db: str | None) -> None:
    """List the sweeps in the store, the latest first."""
    from orchestrator.store import open_store
    from orchestrator.store.status import statuses

    with open_store(db) as store:
        rows = [list(status.summary().values()) for status in statuses(store)]
    print_rows(["sweep", "started", "state", "models", "trials", "metric"], rows, style)
