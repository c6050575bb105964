"""drgctl review"""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from drg.errors import InputError
from orchestrator import options
from orchestrator.output import DATA_STYLES, Cell, print_caption, print_rows

_READING = {"read", "style", "encoding", "delimiter", "sheet"}


@click.command()
@click.argument("trials", nargs=-1, metavar="[A B]")
@click.option(
    "--cases", type=click.IntRange(1), default=50, show_default=True, help="How many to draw."
)
@click.option("--seed", type=int, help="Repeats a draw. Default: a new one, noted in the key.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="review.xlsx",
    show_default=True,
    help="The sheet for the reader: a new .xlsx or .csv file.",
)
@click.option(
    "--key",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Which side is which. Default: beside the sheet, as review-key.csv.",
)
@options.sweep_option
@options.split_option
@click.option("--read", type=options.FILE, help="A filled sheet, to turn into preference rates.")
@options.table_options
@options.format_option
@options.db_option
def command(trials: tuple[str, ...], key: Path | None, db: str | None, **given: Any) -> None:
    """Write a blinded sheet of two systems' reports, or read a filled one.

    \b
      drgctl review best nearest --cases 100
      drgctl review --read review.xlsx
    """
    context, reading = click.get_current_context(), bool(given["read"])
    if len(trials) != (0 if reading else 2):
        raise InputError("give two trials to write a sheet, or else --read and a filled one")
    for option in context.command.params:
        typed = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if typed and option.name in given and (option.name in _READING) != reading:
            raise InputError(
                f"{option.opts[0]} has no effect with{'' if reading else 'out'} --read"
            )
    if reading:
        return _read(given["read"], key, given)

    from orchestrator.results.trials import Query
    from orchestrator.review.drawing import write_review
    from orchestrator.store import open_store

    query = Query(sweep=given["sweep"], split=given["split"])
    drawing = {name: given[name] for name in ("out", "cases", "seed")}
    with open_store(db) as store:
        return write_review(store, (trials[0], trials[1]), query, key=key, **drawing)


def _read(path: Path, key: Path | None, given: dict[str, Any]) -> None:
    from orchestrator.results.display import print_frame
    from orchestrator.results.formatting import p_value
    from orchestrator.review.reading import read_review

    with options.blaming_options():
        rates, a, b = read_review(path, key, options.file_options(given))
    if (style := given["style"]) in DATA_STYLES:
        return print_frame(rates, style)
    rows = [
        [name, *(Cell(text, number=True) for text in figures)]
        for name, count, cases, rate, low, high, _ in rates.itertuples(index=False)
        for figures in [(f"{count} of {cases}", f"{rate:.1%}", f"{low:.1%}–{high:.1%}")]
    ]
    print_rows(["preferred", "cases", "rate", "95% CI"], rows, style)
    tests = [f"sign test without ties: p {p_value(p)}" for p in rates["p"].dropna()]
    return print_caption([f"A is {a}, and B is {b}", "Wilson intervals", *tests], style)
