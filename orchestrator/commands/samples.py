"""drgctl samples"""

from collections.abc import Iterator
from typing import Any

import click

from drg.errors import InputError, suggest
from orchestrator import options
from orchestrator.output import DATA_STYLES, print_passages, print_records, print_rows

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

    Brackets mark each output's most repeated token. With --format json or csv, this exports the
    texts unmarked, with every score.
    """
    from drg.metrics import LOWER_IS_BETTER
    from orchestrator.results.naming import find_trial
    from orchestrator.results.samples import sample_rows
    from orchestrator.results.signatures import find_entry
    from orchestrator.store import open_store
    from orchestrator.store.entries import load_measures

    with open_store(db) as store:
        trial_id = find_trial(store, trial, given["sweep"]).id
        entry = find_entry(store, trial_id, given["split"], given["signature"])
        load_measures(store, [entry])
        rows = sample_rows(store, entry)
    known = [name for name in rows[0] if entry.measure(name).value is not None]
    usual = entry.scoring["metric"]
    metric = given["metric"] or (usual if usual in known else "rouge_l")
    if metric not in known:
        raise InputError(f"this trial has no {metric}; {suggest(metric, known)}")
    if unknown := set(given["ids"]).difference(row["sample_id"] for row in rows):
        raise InputError(f"the {entry.split} split has no sample {min(unknown)}")

    rows = [row for row in rows if not given["ids"] or row["sample_id"] in given["ids"]]
    if sort != "input":
        by = "max_trr" if sort == "repetitive" else metric
        lower_is_better = by in LOWER_IS_BETTER or (entry.imported or {}).get(by) == "lower"
        sign = 1 if (sort == "best") == lower_is_better else -1
        rows.sort(key=lambda row: (row[by] is None, sign * (row[by] or 0)))
    if style in DATA_STYLES:
        print_records(rows[: given["limit"]], style)
    else:
        limit = given["limit"] or len(given["ids"]) or SHOWN
        _print_marked(rows[:limit], metric, entry.scoring["preset"], style)


def _print_marked(rows: list[dict[str, Any]], metric: str, preset: str, style: str) -> None:
    from drg.metrics import PRESETS, max_trr
    from orchestrator.results import wording
    from orchestrator.results.samples import mark_repeats

    def texts(row: dict[str, Any]) -> Iterator[tuple[str, str, float | None]]:
        """Each text's role, the text, and its maxTRR if the model wrote it."""
        if row["source"]:
            yield "source", row["source"], None
        yield "reference", row["reference"], None
        yield "output", mark_repeats(row["hypothesis"], preset), row["max_trr"]
        if len(row["candidates"] or ()) > 1:
            for number, text in enumerate(row["candidates"], 1):
                ratio = max_trr(PRESETS[preset].tokenize(text))
                yield f"candidate {number}", mark_repeats(text, preset), ratio

    if style != "table":
        cells = [
            [row["sample_id"], role, text, wording.number(ratio), wording.number(score)]
            for row in rows
            for role, text, ratio in texts(row)
            for score in [row[metric] if role == "output" else None]
        ]
        print_rows(["sample", "role", "text", "maxTRR", wording.title(metric)], cells, style)
        return
    for row in rows:
        score = wording.number(row[metric]).text or "none"
        print_passages(
            f"sample {row['sample_id']}: {wording.title(metric)} {score}",
            [
                (role, text if ratio is None else f"{text} (maxTRR {ratio:.3f})")
                for role, text, ratio in texts(row)
            ],
        )
