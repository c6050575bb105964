"""Printing a leaderboard."""

import shutil
from collections.abc import Sequence

import pandas as pd

from drg.errors import InputError, suggest
from orchestrator.output import DATA_STYLES, Cell, note, print_caption, print_rows
from orchestrator.results import formatting
from orchestrator.results.flags import FLAGS, HEALTH, MARKS
from orchestrator.results.leaderboard import USUAL_METRICS, Leaderboard, leaderboard
from orchestrator.results.pivot import pivot
from orchestrator.results.ranking import REPETITION, Ranking
from orchestrator.results.trials import Query, metrics_of
from orchestrator.settings import spell, spell_where
from orchestrator.store import Store, queries

_PARTS = ["val", "seen", "unseen", "shuffled"]  # other views of the ranking metric
COLUMN_SETS = {
    "metrics": USUAL_METRICS,
    "health": [
        *("distinct", "commonest_share", "empty", "length_ratio"),
        *("repeated_trigrams", "max_trr", "reference_max_trr"),
    ],
    "overlap": ["seen", "unseen"],
}
# In the order in which they claim the terminal's width, after any metric that the user has added.
_DEFAULT_COLUMNS = [
    *("shuffled", "bleu_4", "max_trr", "rouge_l", "meteor", "cider"),
    *("distinct", "length_ratio", "val", "seen", "unseen"),
]
_ON_REQUEST = [*USUAL_METRICS, *REPETITION, "rouge_1", "rouge_2", "gaiic"]
_TERSE = {
    **{f"bleu_{n}": f"B-{n}" for n in (1, 2, 3, 4)},
    **{f"rouge_{n}": f"R-{n.upper()}" for n in "12l"},
    "meteor": "MTR",
    "cider": "CIDEr",
    "findings_macro_f1": "macroF1",
    "findings_micro_f1": "microF1",
    "bertscore": "BERT",
    "max_trr": "TRR",
    "repeated_trigrams": "rep-3",
    "distinct": "uniq",
    "commonest_share": "same",
    "length_ratio": "len",
    "reference_max_trr": "refTRR",
}


def print_frame(frame: pd.DataFrame, style: str) -> None:
    print_rows(list(frame), frame.astype(object).where(frame.notna(), None).to_numpy(), style)


def print_leaderboard(store: Store, sweep: str | None, style: str = "table") -> None:
    """A sweep's leaderboard, with every default."""
    show(store, leaderboard(store, Query(sweep=sweep)), style)


def show(
    store: Store,
    board: Leaderboard,
    style: str,
    *,
    columns: Sequence[str] = (),
    axes: Sequence[str] = (),
    top: int | None = None,
) -> None:
    """`axes` are the settings of a pivot: the one down, and the one across."""
    if style in DATA_STYLES:
        if columns and not axes:
            raise InputError(f"--columns has no effect: {style} has every column")
        print_frame(pivot_table(board, axes, columns) if axes else board.table(top), style)
    else:
        for number, ranking in enumerate(board.rankings):
            print(end="\n" if number else "")
            names = _column_names(columns, ranking, [] if axes else _PARTS)
            if axes:
                legend = _print_pivot(board, ranking, axes, names or [ranking.metric], style)
            else:
                legend = _print_table(store, ranking, ranking.systems[:top], names, style)
            print_caption([*_caption(board, ranking, len(names) < 2), *legend], style)
    for line in board.notes:
        note(line)


def pivot_table(board: Leaderboard, axes: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """A pivot for programs, at full precision."""
    if not board.rankings:
        return pd.DataFrame()
    tables = []
    for ranking in board.rankings:
        figures = ranking.systems["value"][_column_names(columns, ranking) or [ranking.metric]]
        part = {"slice": ranking.systems["slice"].iloc[0]} if board.query.slice else {}
        tables.append(pd.concat(pivot(board, ranking, axes, figures), axis=1).assign(**part))
    return pd.concat(tables, ignore_index=True)


def _added(systems: pd.DataFrame) -> list[str]:
    """The metrics that a grid has asked for, beyond those that every one gets."""
    return [name for name in metrics_of(systems) if name not in _ON_REQUEST]


def _column_names(given: Sequence[str], ranking: Ranking, parts: Sequence[str] = ()) -> list[str]:
    sets = COLUMN_SETS | {"metrics": [*USUAL_METRICS, *_added(ranking.systems)]}
    names = [name for each in given for name in sets.get(each, [each])]
    known = [*ranking.systems["value"], *parts]
    for name in names:
        if name not in known:
            raise InputError(f"{name} is not a column; {suggest(name, [*COLUMN_SETS, *known])}")
    return list(dict.fromkeys(names))


def _caption(board: Leaderboard, ranking: Ranking, one_metric: bool) -> list[str]:
    subject = f"{formatting.title(ranking.metric)} on " if one_metric else ""
    lines = [
        f"{board.sweep.name}: {subject}{formatting.describe_split(ranking.systems)}",
        f"signature {ranking.systems['signature'].iloc[0]}",
    ]
    if board.query.where:
        lines.append(f"only trials with {spell_where(board.query.where)}")
    if board.query.slice:
        lines.append("health figures and the choice on validation are those of the whole splits")
    if ranking.seen:
        lines.append(formatting.describe_overlap(ranking))
    if any(len(members) > 1 for members in ranking.systems["members"]):
        over = "each group's trials" if board.query.group_by else "seeds"
        lines.append(f"± is the standard deviation over {over}")
    return lines


def _heading(name: str, style: str) -> str:
    return _TERSE.get(name, name) if style == "table" else formatting.title(name)


def _print_pivot(
    board: Leaderboard, ranking: Ranking, axes: Sequence[str], names: list[str], style: str
) -> list[str]:
    """Returns its legend."""
    systems = ranking.systems
    cells = {
        _heading(name, style): formatting.scores(
            systems, name, bold=None if name in HEALTH else ranking.choose(systems, name)
        )
        for name in names
    }
    labels, lines = pivot(
        board, ranking, axes, pd.DataFrame(cells, systems.index), formatting.title
    )
    labels = labels.astype(object).map(lambda value: Cell("" if pd.isna(value) else str(value)))
    labels.columns = [_heading(name, style) for name in labels]
    print_frame(pd.concat([labels, lines], axis=1), style)

    legend = ["other settings are chosen on validation"] if board.query.best_per else []
    if systems["best"].any():
        legend.append(f"{'*' if style == 'table' else 'bold'} is the best on validation")
    # Its cells have no room for flags, and a paper's table must not hide them.
    rivals = systems[systems["kind"] != "baseline"]
    counts = rivals["flags"].explode().value_counts()
    return legend + [
        f"{flag.meaning}: {counts[name]} of {len(rivals)} systems"
        + formatting.flag_detail(ranking, rivals, name)
        for name, flag in FLAGS.items()
        if name in counts
    ]


def _print_table(
    store: Store, ranking: Ranking, systems: pd.DataFrame, asked: list[str], style: str
) -> list[str]:
    """Returns its legend."""
    metric, settings = ranking.metric, list(systems["settings"])
    table = [("trial", list(map(Cell, formatting.short_ids(systems, queries.trial_ids(store)))))]
    for name in dict.fromkeys([*ranking.varied, "decoder"]):
        if name in ranking.varied or any(name in each for each in settings):
            table.append((name, [Cell(spell(each.get(name))) for each in settings]))
    if any("mixed_precision" in flags for flags in systems["flags"]):
        table.append(("precision used", list(map(Cell, formatting.precisions(ranking, systems)))))
    if not asked or metric in asked or style != "table":
        bold = None if style == "table" else ranking.choose(ranking.systems)
        table.append((metric, formatting.scores(systems, metric, bold=bold)))
    if not asked:  # CIDEr's scale is ten times the others'
        table.append(
            ("95% CI", formatting.intervals(systems, metric, 2 if metric == "cider" else 3))
        )

    signs = {name: mark.sign if style == "table" else mark.printed for name, mark in MARKS.items()}
    letters = systems["flags"].map(lambda flags: "".join(FLAGS[flag].letter for flag in flags))
    for name, sign in signs.items():
        letters = letters.mask(systems[name], sign + letters)
    marks = ("", list(map(Cell, letters)))

    def width(name: str, cells: list[Cell]) -> int:
        return 2 + max(len(_heading(name, style)), *(len(cell.text) for cell in cells))

    room = shutil.get_terminal_size().columns + 2 - sum(width(*each) for each in [*table, marks])
    metrics = metrics_of(systems)
    extra = {}
    for name in asked or [*_added(systems), *_DEFAULT_COLUMNS]:
        if name in _PARTS and name not in metrics:
            cells = list(map(formatting.number, systems[name, metric]))
        else:
            cells = formatting.scores(systems, name, spread=style != "table")
        if name == metric or not (asked or any(cell.text for cell in cells)):
            continue
        room -= width(name, cells)
        if not asked and room < 0 and style == "table":
            break
        extra[name] = cells
    order = asked or [*metrics, *HEALTH, *_PARTS]
    names, cells_by_column = zip(
        *table, *((n, extra[n]) for n in order if n in extra), marks, strict=True
    )
    print_rows([_heading(name, style) for name in names], zip(*cells_by_column, strict=True), style)

    if not ranking.systems["best"].any():
        legend = ["no validation scores, so no row is marked best"]
    else:
        legend = [
            f"{signs[n]} {MARKS[n].meaning}" for n in MARKS if n == "best" or systems[n].any()
        ]
    raised = set(systems["flags"].explode())
    return legend + [
        f"{flag.letter} {flag.meaning}{formatting.flag_detail(ranking, systems, name)}"
        for name, flag in FLAGS.items()
        if name in raised
    ]
