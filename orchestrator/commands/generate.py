"""drgctl generate"""

import signal
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import click

from orchestrator import options
from orchestrator.output import STYLES, note, print_rows


@click.command()
@click.option("--trial", required=True, metavar="TRIAL", help="The trial: its id, or a name.")
@options.sweep_option
@click.option(
    "--input",
    "path",
    required=True,
    type=options.FILE,
    help="A table, a GAIIC file, an annotation.json, or a text file with one input on each line.",
)
@click.option(
    "--source-column",
    multiple=True,
    metavar="NAME",
    help="The column of text to read. Repeatable. Default: the grid's.",
)
@click.option(
    "--image-column",
    multiple=True,
    metavar="NAME",
    help="The column of image files, frontal view first. Repeatable. Default: the grid's.",
)
@click.option(
    "--images",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that image paths start from. Default: the input's.",
)
@click.option("--id-column", metavar="NAME", help="The column of ids. Default: the grid's.")
@options.table_options
@click.option(
    "--format",
    "style",
    type=click.Choice([*STYLES, "rexrank"]),
    default="table",
    show_default=True,
    help="How rows are printed.",
)
@options.plugin_option
@options.db_option
def command(trial: str, sweep: str | None, style: str, db: str | None, **given: Any) -> None:
    """Write reports for new inputs, with a trial's model and decoder.

    The rows keep the input's ids and order. After Ctrl-C, those that were finished are out.
    """
    from drg.data.rexrank import to_rexrank
    from orchestrator.results.generating import generate
    from orchestrator.results.trained import find_trained
    from orchestrator.store import open_store

    with open_store(db) as store:
        model = find_trained(store, trial, sweep)
    reading = options.file_options(given)
    rows = generate(model, options=reading, **given)
    with options.blaming_options():
        first = next(rows)  # so that nothing is printed for bad input
    stopped: list[BaseException] = []

    def finished() -> Iterator[tuple[str, str]]:
        """Ends early instead of failing, so that what is printed is a whole document."""
        count = 0
        try:
            for count, row in enumerate(chain([first], rows), 1):  # noqa: B007
                yield row
                sys.stdout.flush()
        except (KeyboardInterrupt, Exception) as error:
            stopped.append(error)
            note(f"Stopped after the first {count:,} rows.")

    # A scheduler's time limit stops it as cleanly as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if style == "rexrank":
            print(to_rexrank(given["path"], reading, finished()))
        else:
            print_rows(["sample_id", "hypothesis"], finished(), style)
    finally:
        signal.signal(signal.SIGTERM, before)
    if stopped:
        raise stopped[0]
