"""drgctl leaderboard"""

from collections.abc import Iterable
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
@options.signature_option
@options.where_option
@click.option(
    "--group-by",
    multiple=True,
    metavar="KEYS",
    help="A row for each value of these settings, averaged over all others.",
)
@click.option(
    "--best-per",
    multiple=True,
    metavar="KEYS",
    help="For each value of these settings, keep only the row that is best on validation.",
)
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

    columns, axes, top = (
        _names([given.pop("columns")]),
        _names([given.pop("pivot")]),
        given.pop("top"),
    )
    if axes and top:
        raise InputError("--top has no effect on a pivot; choose its rows with --where")
    group_by, best_per = _names(given.pop("group_by")), _names(given.pop("best_per"))
    query = Query(group_by=group_by, best_per=best_per, **given)
    with open_store(db) as store:
        if query.sweep or queries.all_sweeps(store):
            show(store, leaderboard(store, query), style, columns=columns, axes=axes, top=top)
        else:
            print_records([], style)
            note("The store has no sweeps yet.")


def _names(lists: Iterable[str | None]) -> list[str]:
    """Read an option that may be repeated, or hold names between commas."""
    return [name for names in filter(None, lists) for name in names.split(",")]
