"""drgctl samples"""

from collections.abc import Iterator
from typing import Any

import click

from orchestrator import options
from orchestrator.commands import start_quickly
from orchestrator.output import DATA_STYLES, print_passages, print_rows

SHOWN = 10


@click.command()
@click.argument("trial")
@click.option(
    "--sort",
    type=click.Choice(["worst", "best", "repetitive", "input"]),
    default="worst",
    show_default=True,
    help="What comes first.",
)
@options.sweep_option
@options.metric_option
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"Show the first N. Default: {SHOWN}, or all for csv and json.",
)
@click.option("--id", "ids", multiple=True, metavar="ID", help="Show this sample. Repeatable.")
@options.split_option
@options.signature_option
@options.format_option
@options.db_option
def command(trial: str, sort: str, style: str, db: str | None, **given: Any) -> None:
    """Show a trial's outputs beside their references.

    TRIAL is the start of an id, `best`, a baseline's or imported system's name, or settings.
    Brackets mark each output's most repeated token. With --format json or csv, this exports the
    texts unmarked, with every score.
    """
    start_quickly()
    from orchestrator.results.display import print_frame
    from orchestrator.results.samples import samples
    from orchestrator.results.trials import Query
    from orchestrator.store import open_store

    limit, ids = given.pop("limit"), given.pop("ids")
    with open_store(db) as store:
        rows, metric, preset = samples(store, trial, Query(**given), sort, ids)
    if style in DATA_STYLES:
        print_frame(rows[:limit], style)
    else:
        _print_marked(rows[: limit or len(ids) or SHOWN].to_dict("records"), metric, preset, style)


def _print_marked(rows: list[dict[str, Any]], metric: str, preset: str, style: str) -> None:
    from drg.metrics import PRESETS, max_trr
    from orchestrator.results import formatting
    from orchestrator.results.repeats import mark_repeats

    tokenize = PRESETS[preset].tokenize

    def texts(row: dict[str, Any]) -> Iterator[tuple[str, str, float | None]]:
        """Each text's role, the text, and its maxTRR if the model wrote it."""
        if row["source"]:
            yield "source", row["source"], None
        yield "reference", row["reference"], None
        output = row["hypothesis"]
        yield "output", mark_repeats(output, preset), max_trr(tokenize(output))
        if len(row["candidates"] or ()) > 1:
            for number, text in enumerate(row["candidates"], 1):
                yield f"candidate {number}", mark_repeats(text, preset), max_trr(tokenize(text))

    if style != "table":
        cells = [
            [row["sample_id"], role, text, formatting.number(ratio), formatting.number(score)]
            for row in rows
            for role, text, ratio in texts(row)
            for score in [row[metric] if role == "output" else None]
        ]
        print_rows(["sample", "role", "text", "maxTRR", formatting.title(metric)], cells, style)
        return
    for row in rows:
        score = formatting.number(row[metric]).text or "none"
        print_passages(
            f"sample {row['sample_id']}: {formatting.title(metric)} {score}",
            [
                (role, text if ratio is None else f"{text} (maxTRR {ratio:.3f})")
                for role, text, ratio in texts(row)
            ],
        )
