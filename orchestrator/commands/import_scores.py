"""drgctl import-scores"""

from pathlib import Path
from typing import Any

import click

from orchestrator import options
from orchestrator.output import note


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--trial", metavar="TRIAL", help="The trial, if FILE has no column trial_id.")
@options.sweep_option
@click.option(
    "--split",
    metavar="NAME",
    help="The split, if FILE has no column split. Default: test.",
)
@click.option("--id-column", metavar="NAME", help="The samples' ids. Default: a usual name.")
@click.option(
    "--column",
    multiple=True,
    metavar="NAME",
    help="A column to import. Repeatable. Default: the numeric ones that are not drgctl's own.",
)
@click.option(
    "--lower-is-better", multiple=True, metavar="NAME", help="A column that ranks upwards."
)
@options.table_options
@options.db_option
def command(file: Path, db: str | None, **given: Any) -> None:
    """Import another tool's per-sample scores.

    FILE is a table with a row for each sample and a column for each metric.
    """
    from drg.data import read_table
    from orchestrator.results.importing import import_scores
    from orchestrator.store import open_store

    reading = options.file_options(given)
    with options.blaming_options(), open_store(db) as store:
        table = read_table(file, reading)
        reading.refuse_unused({table.kind})
        note(import_scores(store, table, columns=given.pop("column"), **given))
