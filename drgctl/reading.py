"""The functions that only read a store."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from drg.errors import InputError
from drgctl.arguments import Conditions, Names, PathLike, conditions, listed, names, opened
from orchestrator.output import note
from orchestrator.results import comparison
from orchestrator.results.display import pivot_table
from orchestrator.results.findings import breakdown
from orchestrator.results.leaderboard import leaderboard as read_leaderboard
from orchestrator.results.paper import paper_table, parse_row
from orchestrator.results.samples import samples as read_samples
from orchestrator.results.search import find_search
from orchestrator.results.trials import Query
from orchestrator.results.typesetting import typeset
from orchestrator.store.status import overview, statuses
from orchestrator.store.user_sql import read_only


def leaderboard(
    sweep: str | None = None,
    *,
    metric: str | None = None,
    split: str = "test",
    slice: str | None = None,  # noqa: A002
    signature: str | None = None,
    where: Conditions = (),
    group_by: Names = (),
    best_per: Names = (),
    pivot: Names | bool = False,
    columns: Names = (),
    top: int | None = None,
    db: PathLike | None = None,
) -> pd.DataFrame:
    """A sweep's trials in ranked order, by default the latest sweep's."""
    axes = ["decoder", "beta"] if pivot is True else names(pivot or ())
    if (top and axes) or (columns and not axes):
        raise InputError("columns applies only to a pivot, and top only without one")
    query = Query(
        sweep=sweep,
        metric=metric,
        split=split,
        slice=slice,
        signature=signature,
        where=conditions(where),
        group_by=names(group_by),
        best_per=names(best_per),
    )
    with opened(db) as store:
        board = read_leaderboard(store, query)
    for line in board.notes:
        note(line)
    return pivot_table(board, axes, names(columns)) if axes else board.table(top)


def samples(
    trial: str = "best",
    *,
    sort: str = "worst",
    limit: int | None = None,
    ids: Names = (),
    sweep: str | None = None,
    metric: str | None = None,
    split: str = "test",
    signature: str | None = None,
    db: PathLike | None = None,
) -> pd.DataFrame:
    """A trial's outputs beside their references, with each sample's own scores."""
    query = Query(sweep=sweep, metric=metric, split=split, signature=signature)
    with opened(db) as store:
        return read_samples(store, trial, query, sort, listed(ids)).rows[:limit]


def findings(
    trial: str = "best",
    *,
    finding: str | None = None,
    labeller: str = "findings",
    sweep: str | None = None,
    split: str = "test",
    signature: str | None = None,
    db: PathLike | None = None,
) -> pd.DataFrame:
    """Each finding's support, precision and recall; or with `finding`, where that one is wrong."""
    with opened(db) as store:
        found = breakdown(
            store, trial, Query(sweep=sweep, split=split, signature=signature), labeller
        )
    return found.mistakes(finding) if finding else found.table()


def compare(
    a: str,
    b: str,
    *,
    samples: int = 0,
    sweep: str | None = None,
    metric: str | None = None,
    split: str = "test",
    slice: str | None = None,  # noqa: A002
    signature: str | None = None,
    where: Conditions = (),
    db: PathLike | None = None,
) -> pd.DataFrame:
    """A minus B, tested on every metric; or with `samples`, that many which differ most."""
    query = Query(
        sweep=sweep,
        metric=metric,
        split=split,
        slice=slice,
        signature=signature,
        where=conditions(where),
    )
    with opened(db) as store:
        found = comparison.compare(store, a, b, query)
        return found.samples(store)[:samples] if samples else found.tests


def table(
    rows: Mapping[str, str] | Names = (),
    *,
    latex: PathLike | None = None,
    sweep: Names = (),
    split: Names = (),
    slice: str | None = None,  # noqa: A002
    columns: Names = (),
    against: str | None = None,
    intervals: bool = True,
    label: str = "tab:scores",
    best_per: Names = (),
    where: Conditions = (),
    metric: str | None = None,
    signature: str | None = None,
    db: PathLike | None = None,
) -> pd.DataFrame:
    """A paper's table, also written to the file `latex`. `rows` may map names to trials."""
    if isinstance(rows, Mapping):
        named = [(trial, name) for name, trial in rows.items()]
    else:
        named = list(map(parse_row, listed(rows)))
    if latex and Path(latex).suffix != ".tex":
        raise InputError(f"latex must end in .tex, and {latex} does not")
    query = Query(
        metric=metric,
        slice=slice,
        signature=signature,
        where=conditions(where),
        best_per=names(best_per),
    )
    with opened(db) as store:
        found = paper_table(
            store,
            named,
            query,
            sweeps=listed(sweep),
            splits=names(split),
            columns=names(columns),
            against=against,
        )
    if latex:
        worded = typeset(found, "latex", intervals=intervals, label=label)
        Path(latex).write_text(worded.latex(), "utf-8")
    return found.figures


def sql(query: str, *, db: PathLike | None = None) -> pd.DataFrame:
    """One query of the store's views. It cannot write."""
    with opened(db) as store, read_only(store, query) as (columns, rows):
        return pd.DataFrame(list(rows), columns=columns)


def search(sweep: str | None = None, *, db: PathLike | None = None) -> pd.DataFrame:
    """What a sweep's search has tried, with the validation scores."""
    with opened(db) as store:
        return find_search(store, sweep)


def sweeps(*, db: PathLike | None = None) -> pd.DataFrame:
    """The store's sweeps, the latest first."""
    with opened(db) as store:
        return pd.DataFrame([each.summary() for each in statuses(store)])


def status(sweep: str | None = None, *, db: PathLike | None = None) -> pd.DataFrame:
    """The queue, and each sweep's queued, running, done and failed work."""
    with opened(db) as store:
        return pd.DataFrame([each.counts() for each in overview(store, sweep)])


def report(
    out: PathLike = "report.html",
    *,
    figures: PathLike | None = None,
    no_text: bool = False,
    samples: int | None = None,
    sweep: str | None = None,
    metric: str | None = None,
    split: str = "test",
    signature: str | None = None,
    where: Conditions = (),
    db: PathLike | None = None,
) -> Path:
    """Write a sweep's tables, figures and samples as one offline page."""
    from orchestrator.report import write_report  # matplotlib is slow to import

    query = Query(
        sweep=sweep, metric=metric, split=split, signature=signature, where=conditions(where)
    )
    folder = Path(figures) if figures else None
    with opened(db) as store:
        write_report(store, query, Path(out), figures=folder, no_text=no_text, samples=samples)
    return Path(out)
