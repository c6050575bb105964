"""The page's tables, as columns of worded cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from orchestrator.output import Cell
from orchestrator.report import selection
from orchestrator.report.decoders import Decoders
from orchestrator.report.selection import title
from orchestrator.results import formatting
from orchestrator.results.display import COLUMN_SETS
from orchestrator.results.ranking import REPETITION, Ranking
from orchestrator.results.trials import metrics_of

ROWS = 200
_HEALTH = [name for name in COLUMN_SETS["health"] if name != "reference_max_trr"]


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[Cell]
    values: Sequence[object] = ()  # of a column of numbers, unrounded, to sort by
    style: str = ""  # "name", "id", or the tab that shows it


def leaderboard_columns(
    ranking: Ranking, systems: pd.DataFrame, ids: list[str]
) -> tuple[list[Column], list[Column]]:
    """Those before the marks and flags, which are never scrolled away, and those after."""
    metric = ranking.metric

    def other(part: str, words: str, tab: str) -> Column:
        return _numbers(f"{title(metric)} {words}", systems[part, metric], 3, tab)

    names = selection.system_names(ranking.systems, ranking.varied)[systems.index]
    best = ranking.choose(ranking.systems[ranking.systems["best"]])
    first = [
        _texts("system", names, "name"),
        _numbers("#", systems["rank"], 0),
        _texts("trial", formatting.short_ids(systems, ids), "id"),
        Column(
            title(metric),
            formatting.scores(systems, metric, bold=best),
            _values(systems["value", metric]),
        ),
        Column(
            "95% interval", formatting.intervals(systems, metric), _values(systems["low", metric])
        ),
    ]
    rest = [
        other("val", "on validation", "scores"),
        *(
            _scores(systems, n, "scores")
            for n in metrics_of(systems)
            if n not in (metric, *_HEALTH)
        ),
        *(_scores(systems, name, "health") for name in _HEALTH if name != metric),
        *(other(part, part, "health") for part in ("seen", "unseen", "shuffled")),
        *_settings(systems, dict.fromkeys(["decoder", *ranking.varied]), "setup"),
        _numbers("parameters", systems["parameters"], 0, "setup"),
        _numbers("training seconds", systems["train_seconds"], 1, "setup"),
        _texts("device", systems["device"].fillna(""), "setup"),
        _texts("precision used", formatting.precisions(ranking, systems), "setup"),
    ]
    return _filled(first), _filled(rest)


def decoder_columns(ranking: Ranking, decoders: Decoders) -> list[Column]:
    systems = decoders.systems
    means = systems["value", "max_trr"]
    spread = [
        formatting.number(mean) if pd.isna(sd) else Cell(f"{mean:.3f}±{sd:.3f}", number=True)
        for mean, sd in zip(means, systems["trr_sd"], strict=True)
    ]
    columns = [
        _texts("decoder", selection.system_names(systems, decoders.varied), "name"),
        _numbers("candidates", systems["candidates"], 2),
        Column("maxTRR±SD", spread, _values(means)),
        _scores(systems, "repeated_trigrams"),
        *(_scores(systems, name) for name in metrics_of(ranking.systems) if name not in REPETITION),
    ]
    return _filled(columns)


def _texts(heading: str, texts: Iterable[str], style: str) -> Column:
    return Column(heading, list(map(Cell, texts)), style=style)


def _numbers(heading: str, numbers: pd.Series, places: int, style: str = "") -> Column:
    values = _values(numbers)
    return Column(heading, [formatting.number(value, places) for value in values], values, style)


def _scores(systems: pd.DataFrame, name: str, style: str = "") -> Column:
    cells = formatting.scores(systems, name, spread=False)
    return Column(title(name), cells, _values(systems["value", name]), style)


def _values(numbers: pd.Series) -> list[float | None]:
    return [None if pd.isna(value) else float(value) for value in numbers]


def _settings(systems: pd.DataFrame, keys: Iterable[str], style: str) -> Iterable[Column]:
    for key in keys:
        values = [each.get(key) for each in systems["settings"]]
        numeric = all(type(value) in (int, float) for value in values if value is not None)
        cells = [Cell(selection.spell_value(value), number=numeric) for value in values]
        yield Column(title(key), cells, values if numeric else (), style)


def _filled(columns: list[Column]) -> list[Column]:
    return [column for column in columns if any(cell.text for cell in column.cells)]
