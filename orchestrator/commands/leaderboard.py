"""drgctl leaderboard"""

from typing import Any

import click

from drg.errors import InputError
from orchestrator import options
from orchestrator.commands import start_quickly
from orchestrator.output import note, print_records


@click.command()
@options.sweep_option
@options.metric_option
@options.split_option
@options.slice_option
@options.signature_option
@options.where_option
@click.option(
    "--group-by",
    multiple=True,
    metavar="KEYS",
    callback=options.names,
    help="A row for each value of these settings, averaged over all others.",
)
@options.best_per_option
@click.option(
    "--columns",
    metavar="NAMES",
    help="Show these, between commas. The sets are metrics, health and overlap.",
)
@click.option(
    "--pivot",
    is_flag=False,
    flag_value="decoder,beta",
    metavar="[DOWN,ACROSS]",
    help="Lay the scores out by two settings; alone, it means decoder,beta.",
)
@click.option("--top", type=click.IntRange(1), metavar="N", help="Show only the first N rows.")
@options.format_option
@options.db_option
def command(db: str | None, style: str, **given: Any) -> None:
    """Rank a sweep's trials, with the best chosen on validation."""
    start_quickly()
    from orchestrator.results.display import show
    from orchestrator.results.leaderboard import leaderboard
    from orchestrator.results.trials import Query
    from orchestrator.store import open_store, queries

    columns, pivot, top = map(given.pop, ("columns", "pivot", "top"))
    columns, axes = columns.split(",") if columns else [], pivot.split(",") if pivot else []
    if axes and top:
        raise InputError("--top has no effect on a pivot; choose its rows with --where")
    query = Query(**given)
    with open_store(db) as store:
        if query.sweep or queries.all_sweeps(store):
            show(store, leaderboard(store, query), style, columns=columns, axes=axes, top=top)
        else:
            print_records([], style)
            note("The store has no sweeps yet.")
