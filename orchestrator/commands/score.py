"""drgctl score"""

from pathlib import Path
from typing import Any

import click

from drg.errors import InputError
from orchestrator import options
from orchestrator.output import DATA_STYLES, Cell, note, print_caption, print_records, print_rows


@click.command()
@click.option("--hypotheses", type=options.FILE, required=True, help="The system's outputs.")
@click.option("--references", type=options.FILE, required=True, help="The true reports.")
@click.option("--hypothesis-column", metavar="NAME", help="The outputs' column, in a table.")
@click.option("--reference-column", metavar="NAME", help="The references' column, in a table.")
@click.option("--id-column", metavar="NAME", help="The column that joins the tables, or none.")
@click.option("--group-column", metavar="NAME", help="The references' column of patients, or none.")
@options.table_options
@options.scoring_options
@click.option("--metrics", metavar="NAMES", help="More metrics, such as findings,bertscore.")
@options.plugin_option
@click.option("--name", metavar="NAME", help="Also store the outputs, as a leaderboard row.")
@click.option(
    "--sweep",
    metavar="NAME",
    help="The sweep that gets the row, new or not. Default: the latest, or else imported.",
)
@options.split_option
@click.option("--replace", is_flag=True, help="Overwrite other outputs of the same name.")
@options.format_option
@options.db_option
def command(hypotheses: Path, references: Path, name: str | None, style: str, **given: Any) -> None:
    """Score any system's outputs.

    Each file has one text a line, or is a table. Tables with ids are joined by them. References
    may also be R2Gen's annotation.json, whose test split is then used.
    """
    from drg.data import read_pairs, read_reports
    from orchestrator.results.external import score_outputs, store_outputs
    from orchestrator.store import open_store

    place = {key: given[key] for key in ("sweep", "split", "replace")}
    if name is None and place != {"sweep": None, "split": "test", "replace": False}:
        raise InputError("--sweep, --split and --replace say where a row is stored; add --name")
    reading = options.file_options(given)
    columns = {key: value for key, value in given.items() if key.endswith("_column")}
    given["metrics"] = (given["metrics"] or "").replace(",", " ").split()
    scoring = {key: given[key] for key in ("preset", "cut_references", "metrics") if given[key]}
    scoring["meteor"], train = given["meteor"], None
    with options.blaming_options():
        pairs = read_pairs(hypotheses, references, reading, split=place["split"], **columns)
        note(pairs.summary)
        if given["train"]:
            train, said = read_reports(given["train"], reading, "train", given["reference_column"])
            note(said)
        if name is None:
            row = score_outputs(pairs, scoring, train)
        else:
            with open_store(given["db"], create=True) as store:
                row = store_outputs(store, pairs, scoring, train, name=name, **place)
    _print(row, style)


def _print(row: dict[str, Any], style: str) -> None:
    from orchestrator.results import formatting
    from orchestrator.results.flags import FLAGS

    if style in DATA_STYLES:
        print_records([row], style)
        return
    rows = []
    for name in (name for name in row if f"{name}_low" in row):
        low, high = row[f"{name}_low"], row[f"{name}_high"]
        interval = Cell("" if low is None else f"{low:.4f}–{high:.4f}", number=True)
        rows.append([formatting.title(name), formatting.number(row[name], 4), interval])
    print_rows(["metric", "score", "95% CI"], rows, style)
    caption = [
        f"{row['n']:,} outputs: {row['distinct']:,} distinct, {row['empty']:,} empty, "
        f"{row['length_ratio']:.2f} times the references' length",
        f"signature {row['signature']}",
        *(f"flagged: {FLAGS[flag].meaning}" for flag in row["flags"].split()),
    ]
    print_caption(caption, style)
