"""drgctl sql"""

import click

from orchestrator import options
from orchestrator.output import print_rows


@click.command()
@click.argument("query")
@options.format_option
@options.db_option
def command(query: str, style: str, db: str | None) -> None:
    """Run one read-only SQL query.

    The views are leaderboard, sample_results, metrics, settings and costs. For example:

    \b
      drgctl sql "SELECT decoder, MAX(cider) FROM leaderboard WHERE split = 'val' GROUP BY 1"
    """
    from orchestrator.store import open_store
    from orchestrator.store.user_sql import read_only

    with open_store(db) as store, read_only(store, query) as (columns, rows):
        print_rows(columns, rows, style)
