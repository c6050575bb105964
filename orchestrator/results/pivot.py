"""A leaderboard laid out by its settings, as papers print it."""

from collections.abc import Callable, Sequence

import pandas as pd

from drg.errors import InputError
from orchestrator.results.leaderboard import Leaderboard, settings_table
from orchestrator.results.ranking import Ranking
from orchestrator.results.trials import require_one_signature
from orchestrator.settings import setting_names, sort_key


def pivot(
    board: Leaderboard,
    ranking: Ranking,
    axes: Sequence[str],
    figures: pd.DataFrame,
    title: Callable[[str], str] = str,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The settings that head each line, and the lines. `figures` has a row for each system.

    One column of figures fills a matrix. With several, they go across and all settings go down.
    """
    require_one_signature([each.systems["signature"].iloc[0] for each in board.rankings])
    settings, trained = ranking.systems["settings"], ranking.systems["kind"] == "model"
    axes = setting_names(axes, settings)
    if len(axes) != 2 or axes[0] == axes[1]:
        raise InputError("--pivot takes two settings, such as decoder,beta")
    down, across = axes
    unsettled = [*board.query.best_per, *([] if trained.all() else ["decoder"])]
    others = (n for n in ranking.varied if n in unsettled or not board.query.best_per)
    labels = [down, *(name for name in others if name not in axes)]

    def ordered(names: list[str]) -> pd.Series:
        """Trained models come first."""
        keys = {k: (not trained[k], sort_key(each, names)) for k, each in settings.items()}
        return settings[sorted(keys, key=keys.__getitem__)]

    systems = ordered([*labels, across])
    if len(figures.columns) > 1:
        return settings_table(systems, [*labels, across]), figures.loc[systems.index]

    def heading(value: object) -> str:
        return f"no {title(across)}" if value is None else f"{title(across)}={value}"

    tops = ordered([across]).map(lambda each: heading(each.get(across)))
    lines = systems.map(lambda each: tuple(map(each.get, labels))).factorize()[0]
    cells = pd.DataFrame({"line": lines, "top": tops, "figure": figures.iloc[:, 0]}, systems.index)
    # Rows with equal settings, such as the baselines of two backbones, get a line each.
    cells["copy"] = cells.groupby(["line", "top"]).cumcount()
    matrix = cells.pivot(index=["line", "copy"], columns="top", values="figure")[tops.unique()]
    heads = cells.drop_duplicates(["line", "copy"]).sort_values(["line", "copy"]).index
    return settings_table(systems[heads], labels), matrix.set_axis(heads).rename_axis(columns=None)
