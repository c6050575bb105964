"""drgctl report"""

from pathlib import Path
from typing import Any

import click

from drg.errors import InputError
from orchestrator import options
from orchestrator.output import note

SAMPLES = 500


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
    help=f"The most samples in the page's browser. Default: {SAMPLES}.",
)
@options.sweep_option
@options.metric_option
@options.split_option
@options.signature_option
@options.where_option
@options.db_option
def command(out: Path, figures: Path | None, no_text: bool, db: str | None, **given: Any) -> None:
    """Write a sweep's tables, figures and samples as one offline page."""
    from orchestrator.report import build
    from orchestrator.results.trials import Query
    from orchestrator.store import open_store

    samples = given.pop("samples")
    if no_text and samples:
        raise InputError("--samples has no effect with --no-text")
    with open_store(db) as store:
        report = build(store, Query(**given), samples=0 if no_text else samples or SAMPLES)
    report.save(out)
    for line in report.left_out:
        note(line)
    if no_text:
        note(f"Wrote {out}, with no patient text, ids or images.")
    else:
        note(f"Wrote {out}. It quotes the data; --no-text leaves out patient text, ids and images.")
    if figures:
        report.save_figures(figures)
        note(f"Wrote {', '.join(report.figures)} to {figures}, as PDF and SVG.")
