"""drgctl compare"""

from typing import Any

import click

from orchestrator import options
from orchestrator.commands import start_quickly
from orchestrator.output import DATA_STYLES, Cell, print_caption, print_passages, print_rows


@click.command()
@click.argument("a")
@click.argument("b")
@options.sweep_option
@options.where_option
@options.metric_option
@options.split_option
@options.slice_option
@options.signature_option
@click.option(
    "--samples",
    type=click.IntRange(0),
    metavar="N",
    help="How many of the samples that differ most to show. Default: 3 under a table. "
    "Other formats then print them instead of the metrics.",
)
@options.format_option
@options.db_option
def command(a: str, b: str, samples: int | None, style: str, db: str | None, **given: Any) -> None:
    """Test A minus B on every metric, pairing their samples.

    A and B are each a trial's id, settings that name one system across its seeds, the name of a
    baseline or an imported system, or `best`. B may also be `shuffled`.

    \b
      drgctl compare 3fa9c1 nearest
      drgctl compare beta=0.6 beta=0 --where decoder=dcs,rho=0.1
    """
    start_quickly()
    from orchestrator.results import formatting
    from orchestrator.results.comparison import compare
    from orchestrator.results.display import print_frame
    from orchestrator.results.trials import Query
    from orchestrator.store import open_store

    with open_store(db) as store:
        found = compare(store, a, b, Query(**given))
        if samples is None and style == "table" and found.metric in set(found.tests.metric):
            samples = 3
        differing = found.samples(store)[:samples] if samples else None
    if differing is not None and style != "table":
        return print_frame(differing, style)
    if style in DATA_STYLES:
        return print_frame(found.tests, style)

    rows = [
        [
            *([test.slice, test.n] if given["slice"] else []),
            formatting.title(test.metric),
            *(formatting.number(score, 4) for score in (test.a, test.b)),
            Cell(f"{test.delta:+z.4f}", number=True),
            Cell(f"{test.low:+z.4f} to {test.high:+z.4f}", number=True),
            Cell(formatting.p_value(test.p), number=True),
        ]
        for test in found.tests.itertuples()
    ]
    part = ["slice", "n"] if given["slice"] else []
    print_rows([*part, "metric", "A", "B", "difference", "95% CI", "p"], rows, style)
    caption = [
        f"A is {a}: {', '.join(key[:8] for key in found.a.index)}",
        f"B is {b}: {', '.join(key[:8] for key in found.b.index)}",
        formatting.describe_split(found.a),
        f"signature {found.a['signature'].iloc[0]}",
        "paired bootstrap, and p is not corrected for testing several metrics",
    ]
    print_caption(caption, style)
    shown = [] if differing is None else differing[differing.delta.abs() > 0].itertuples()
    for number, row in enumerate(shown):
        print(end="" if number else "\n")
        print_passages(
            f"sample {row.sample_id}: {formatting.title(found.metric)} {row.a:.3f} for A, "
            f"{row.b:.3f} for B",
            [("reference", row.reference), ("A", row.hypothesis_a), ("B", row.hypothesis_b)],
        )
    return None
