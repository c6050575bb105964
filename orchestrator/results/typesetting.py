"""A paper's table in words: its headings, cells and caption."""

import re
from typing import Any

import pandas as pd

from drg.data.slices import REFERENCE
from drg.errors import InputError
from orchestrator.output.paper import Figure, Line, Typeset
from orchestrator.results.flags import COUNTS, MARKS
from orchestrator.results.formatting import title
from orchestrator.results.paper import PaperTable

_ARROWS = {"higher": " ↑", "lower": " ↓"}
_SPLITS = {"val": "Validation", "test": "Test"}
# Each cost's heading, and its units from the smallest.
_COSTS: dict[str, tuple[str, dict[str, float]]] = {
    "parameters": ("Parameters", {"": 1, "K": 1e3, "M": 1e6, "B": 1e9}),
    "train_seconds": ("Training", {" s": 1, " min": 60, " h": 3600}),
}
_MISSING = Figure("–")


def typeset(table: PaperTable, style: str, *, intervals: bool, label: str) -> Typeset:
    if not re.fullmatch(r"[\w:.-]+", label, re.ASCII):
        raise InputError("--label takes letters, digits and : . - _, as in tab:scores")
    figures = table.figures
    splits = figures.drop_duplicates("split")
    directions = dict(zip(figures["metric"], figures["direction"], strict=True))
    columns = [(each, metric) for each in table.sets for metric in directions]
    cells = {
        (f.trial_id, (f.split, f.slice), f.metric): _figure(f, intervals)
        for f in figures.itertuples()
    }
    lines = [
        Line(
            system["kind"],
            system["name"],
            [cells.get((system["trial_id"], *column), _MISSING) for column in columns]
            + [_cost(name, system[name]) for name in table.costs],
        )
        for system in figures.drop_duplicates("trial_id").to_dict("records")
    ]
    over = {
        (split, part): ", ".join(
            filter(None, [_SPLITS.get(split, split) * (len(splits) > 1), _part(part)])
        )
        for split, part in table.sets
    }
    headings = [(over[s], _heading(m) + _ARROWS.get(directions[m], "")) for s, m in columns]
    headings += [("", _COSTS[name][0]) for name in table.costs]
    signatures = [f"{each.split} signature {each.signature}" for each in splits.itertuples()]
    return Typeset(headings, lines, _caption(table, style, intervals), signatures, label)


def _part(name: str | None) -> str:
    return (name or "").removeprefix(f"{REFERENCE}=")


def _heading(metric: str) -> str:
    """One that has no title, such as a plugin's, is still shown as words."""
    if (known := title(metric)) != metric:
        return known
    return metric.capitalize().replace("_", " ").replace(" f1", " F1")


def _figure(row: Any, intervals: bool) -> Figure:
    if pd.isna(row.value):
        return _MISSING
    places = 0 if row.metric in COUNTS else 3
    spread = "" if pd.isna(row.sd) else f"±{row.sd:.{places}f}"
    bounds = f"[{row.low:.3f}, {row.high:.3f}]" if intervals and pd.notna(row.low) else ""
    mark = "".join(MARKS[name].printed for name in ("tied", "better") if getattr(row, name))
    return Figure(f"{row.value:.{places}f}{spread}", mark, bounds, row.best)


def _cost(name: str, value: float | None) -> Figure:
    if value is None or pd.isna(value):
        return _MISSING
    units = list(_COSTS[name][1].items())
    unit, size = next((each for each in reversed(units) if value >= each[1]), units[0])
    return Figure(f"{value / size:.{1 if 0 < value < 100 * size else 0}f}{unit}")


def _caption(table: PaperTable, style: str, intervals: bool) -> list[str]:
    figures = table.figures
    sizes = {(each.split, each.slice): each.n for each in figures.itertuples()}
    counts: dict[str, list[str]] = {}
    for split, part in table.sets:
        size = f"{sizes[split, part]:,} {_part(part) or 'samples'}"
        counts.setdefault("validation" if split == "val" else split, []).append(size)
    sets = (f"the {name} set ({', '.join(parts)})" for name, parts in counts.items())
    lines = [f"scores on {' and '.join(sets)}"]
    if intervals and figures["low"].notna().any():
        lines.append("brackets hold 95% bootstrap intervals")
    if seeds := sorted(set(figures["trials"]) - {1}):
        lines.append(f"± is the standard deviation over {' or '.join(map(str, seeds))} seeds")
    if figures["best"].any():
        lines.append(f"{'*' if style == 'table' else 'bold'} is the best on validation")
    if figures["p_holm"].notna().any():
        other = table.against or "it"
        lines.append(
            f"† is not significantly different from {other}, and ‡ is significantly better "
            "(paired bootstrap at 5%, Holm-corrected in each column)"
        )
    if "train_seconds" in table.costs and (devices := set(figures["device"].dropna())):
        lines.append(f"training ran on {' or '.join(sorted(devices))}")
    return lines
