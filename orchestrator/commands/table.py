"""drgctl table"""

from typing import Any

import click

from orchestrator import options
from orchestrator.commands import start_quickly
from orchestrator.output import DATA_STYLES


@click.command()
@click.argument("rows", nargs=-1)
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    metavar="NAME",
    help="Take this sweep's rows. Repeatable. Default: the latest.",
)
@click.option(
    "--split",
    "splits",
    multiple=True,
    metavar="NAMES",
    callback=options.names,
    help="The test sets to show side by side. Default: test.",
)
@click.option(
    "--columns",
    multiple=True,
    metavar="NAMES",
    callback=options.names,
    help="Metrics, parameters and train_seconds, between commas.",
)
@click.option(
    "--against", metavar="ROW", help="Test the rows against this one, not the best on validation."
)
@click.option("--intervals/--no-intervals", default=True, help="Whether to show 95% intervals.")
@click.option("--label", default="tab:scores", show_default=True, help="LaTeX's label for it.")
@options.slice_option
@options.best_per_option
@options.where_option
@options.metric_option
@options.signature_option
@options.format_option
@options.db_option
def command(rows: list[str], style: str, db: str | None, **given: Any) -> None:
    """Print a paper's table, with rows from any sweeps on the same references.

    Each of ROWS is a trial, optionally with its sweep and a name. Without any, the table has
    every row of the sweeps.

    \b
      drgctl table --sweep small --sweep large --best-per pretrained
      drgctl table nearest 'large:best as Ours' --columns bleu_4,parameters --format latex
    """
    start_quickly()
    from orchestrator.results.display import print_frame
    from orchestrator.results.paper import paper_table, parse_row
    from orchestrator.results.trials import Query
    from orchestrator.results.typesetting import typeset
    from orchestrator.store import open_store

    layout = {key: given.pop(key) for key in ("sweeps", "splits", "columns", "against")}
    wording = {key: given.pop(key) for key in ("intervals", "label")}
    with open_store(db) as store:
        table = paper_table(store, list(map(parse_row, rows)), Query(**given), **layout)
    if style in DATA_STYLES:
        print_frame(table.figures, style)
    else:
        typeset(table, style, **wording).print(style)
