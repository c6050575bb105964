"""drgctl findings"""

from typing import TYPE_CHECKING, Any

import click

from orchestrator import options
from orchestrator.commands import start_quickly
from orchestrator.output import DATA_STYLES, print_caption, print_passages, print_rows

if TYPE_CHECKING:
    from pandas import DataFrame

    from orchestrator.results.findings import Breakdown

SHOWN = 5


@click.command()
@click.argument("trial")
@click.option("--finding", metavar="NAME", help="Show the samples where this one is wrong.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"Show N misses and N inventions. Default: {SHOWN}, or all for csv and json.",
)
@click.option(
    "--labeller",
    type=click.Choice(["findings", "chexbert"]),
    default="findings",
    show_default=True,
    help="Whose labels: the rules', or CheXbert's stored ones.",
)
@options.sweep_option
@options.split_option
@options.signature_option
@options.format_option
@options.db_option
def command(trial: str, finding: str | None, style: str, db: str | None, **given: Any) -> None:
    """Show each finding's support, precision, recall, misses and inventions.

    TRIAL is the start of an id, `best`, a baseline's or imported system's name, or settings.
    """
    start_quickly()
    from orchestrator.results.display import print_frame
    from orchestrator.results.findings import breakdown
    from orchestrator.results.trials import Query
    from orchestrator.store import open_store

    limit, labeller = given.pop("limit"), given.pop("labeller")
    if limit and not finding:
        raise click.UsageError("--limit has no effect without --finding")
    with open_store(db) as store:
        found = breakdown(store, trial, Query(**given), labeller)
    if finding:
        mistakes = found.mistakes(finding)
        most = limit or (len(mistakes) if style in DATA_STYLES else SHOWN)
        shown = mistakes.groupby("mistake").head(most)
        if style == "table":
            _print_mistakes(shown, len(mistakes))
        else:
            print_frame(shown, style)
    elif style in DATA_STYLES:
        print_frame(found.table(), style)
    else:
        _print_table(found, labeller, style)


def _print_table(found: Breakdown, labeller: str, style: str) -> None:
    from drg.metrics.findings import abnormalities, f1_scores
    from orchestrator.results.findings import by_finding
    from orchestrator.results.flags import FLAGS, names_too_little
    from orchestrator.results.formatting import number

    table = by_finding(found.outcomes)
    rows = (
        [number(value) if isinstance(value, float) else value for value in row.values()]
        for row in table.to_dict("records")
    )
    print_rows(list(table.rename(columns={"f1": "F1"})), rows, style)
    first, (macro, micro) = found.samples.iloc[0], f1_scores(found.outcomes.sum(0))
    named, there = abnormalities(found.outcomes)
    caption = [
        f"trial {first.trial_id} on the {first.split} split, {len(found.samples):,} samples, "
        f"labelled by {'rules' if labeller == 'findings' else 'CheXbert'}",
        f"macro F1 {macro:.3f}, micro F1 {micro:.3f}; an uncertain finding counts as present",
        f"the outputs name {named:,} abnormalities, and the references {there:,}",
    ]
    if names_too_little(found.outcomes):
        caption.append(f"flagged: {FLAGS['no_abnormality'].meaning}")
    if style == "table":
        caption.append("--finding NAME shows the samples where one is missed or invented")
    print_caption(caption, style)


def _print_mistakes(shown: DataFrame, total: int) -> None:
    for row in shown.itertuples():
        texts = [("reference", row.reference), ("output", row.hypothesis)]
        print_passages(f"sample {row.sample_id}: {row.mistake}", texts)
    click.echo(f"{len(shown):,} of the {total:,} samples where it is missed or invented")
