"""drgctl search"""

import click

from orchestrator import options


@click.command()
@click.option("--sweep", metavar="NAME", help="The sweep to show. Default: the latest.")
@options.format_option
@options.db_option
def command(sweep: str | None, style: str, db: str | None) -> None:
    """List what a sweep's search has tried, with the validation scores."""
    from orchestrator.results.search import print_search
    from orchestrator.store import open_store

    with open_store(db) as store:
        print_search(store, sweep, style)
