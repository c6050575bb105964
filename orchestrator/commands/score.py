"""drgctl score"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from drg.errors import InputError
from orchestrator import options
from orchestrator.output import DATA_STYLES, Cell, note, print_caption, print_records, print_rows

NEW_SWEEP = "imported"


@click.command()
@click.option("--hypotheses", type=options.FILE, required=True, help="The system's outputs.")
@click.option("--references", type=options.FILE, required=True, help="The true reports.")
@click.option("--hypothesis-column", metavar="NAME", help="The outputs' column, in a table.")
@click.option("--reference-column", metavar="NAME", help="The references' column, in a table.")
@click.option("--id-column", metavar="NAME", help="The column that joins the two tables.")
@click.option("--group-column", metavar="NAME", help="The references' column of patients.")
@options.table_options
@options.scoring_options
@click.option("--name", metavar="NAME", help="Also store the outputs, as a leaderboard row.")
@click.option(
    "--sweep",
    metavar="NAME",
    help=f"The sweep that gets the row, new or not. Default: the latest, or else {NEW_SWEEP}.",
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
    from drg.data import read_pairs, read_targets
    from drg.metrics import ScoreSettings
    from orchestrator.results.outside import Outputs, check_name
    from orchestrator.store import open_store, queries

    if name is None and (given["sweep"] or given["replace"] or given["split"] != "test"):
        raise InputError("--sweep, --split and --replace say where a row is stored; add --name")
    reading = {key: given[key] for key in ("encoding", "delimiter", "sheet")}
    columns = {key: given[f"{key}_column"] for key in ("hypothesis", "reference", "id", "group")}
    scoring = {"preset": given["preset"] or "default", "cut_references": given["cut_references"]}
    with options.blaming_options(), ExitStack() as stack:
        outputs = Outputs(*read_pairs(hypotheses, references, **columns, **reading))
        if name is not None:
            check_name(name)
            store = stack.enter_context(open_store(given["db"], create=True))
            sweeps = {sweep.name: sweep for sweep in queries.all_sweeps(store)}
            sweep = given["sweep"] or next(iter(sweeps), NEW_SWEEP)
            if sweep in sweeps:
                outputs = outputs.aligned(store, sweeps[sweep], given["split"])
            if sweep in sweeps and not (given["preset"] or given["cut_references"]):
                scoring = {key: sweeps[sweep].scoring.get(key, False) for key in scoring}
        settings = ScoreSettings(**scoring, meteor=given["meteor"])
        if given["train"] and not settings.cut_references:
            raise InputError("--train has no effect without --cut-references")
        train = given["train"] and read_targets(
            given["train"], "train", target=columns["reference"], **reading
        )
        scores = outputs.score(settings, [sample.target for sample in train] if train else None)
        row = outputs.row(scores)
        if name is not None:
            key = outputs.save(store, scores, sweep, name, given["split"], replace=given["replace"])
            row = {"sweep": sweep, "trial_id": key, "split": given["split"], "decoder": name} | row
            kind = "sweep" if sweep in sweeps else "new sweep"
            note(f"Stored {name} as trial {key} of the {kind} {sweep}.")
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
