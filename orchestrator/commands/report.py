"""drgctl report"""

from pathlib import Path
from typing import Any

import click

from orchestrator import options


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    show_default=True,
    help="The page to write.",
)
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write each figure into this folder, as PDF and SVG.",
)
@click.option("--no-text", is_flag=True, help="Leave out all patient text, ids and images.")
@click.option(
    "--samples",
    type=click.IntRange(1),
    metavar="N",
    help="The most samples in the page's browser. Default: 500.",
)
@options.sweep_option
@options.metric_option
@options.split_option
@options.signature_option
@options.where_option
@options.db_option
def command(db: str | None, **given: Any) -> None:
    """Write a sweep's tables, figures and samples as one offline page."""
    from orchestrator.report import write_report
    from orchestrator.results.trials import Query
    from orchestrator.store import open_store

    page = {key: given.pop(key) for key in ("out", "figures", "no_text", "samples")}
    with open_store(db) as store:
        write_report(store, Query(**given), **page)
