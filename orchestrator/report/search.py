"""The figure of a search: validation score against each searched setting."""

import pandas as pd

from orchestrator.report import selection
from orchestrator.report.drawing import GREY, Chart, Look, Panel, category
from orchestrator.results.search import COLUMNS, search_trials
from orchestrator.store import Store, queries

_FINALIST, _DONE, _STOPPED = "finalist", "trained to the end", "stopped early"
_LOOKS = {_FINALIST: category(1), _DONE: category(0), _STOPPED: Look(GREY, "X")}


def search(store: Store, sweep: queries.Sweep) -> Chart | None:
    trials = search_trials(store, sweep.name)
    shown = trials[trials["state"].isin(["done", "stopped"]) & trials["score"].notna()]
    series = shown["state"].map({"done": _DONE, "stopped": _STOPPED})
    series = series.mask(shown["trial_id"].notna(), _FINALIST)
    metric, panels = f"validation {selection.title(sweep.metric)}", []
    for name in trials.columns[len(COLUMNS) :]:
        points = pd.DataFrame({"series": series, "x": shown[name], "y": shown["score"]}).dropna()
        if points.empty:
            continue
        if pd.api.types.is_any_real_numeric_dtype(points.x):
            log = 0 < 10 * points.x.min() < points.x.max()
            panels.append(Panel(name, metric, points.astype({"x": float}), log_x=log))
        else:
            places, names = pd.factorize(points.x.astype(str), sort=True)
            panels.append(Panel(name, metric, points.assign(x=places), x_names=list(names)))
    caption = "The search. A stopped trial has the score of its greedy outputs when it stopped."
    if hidden := len(trials) - len(shown):
        caption += f" Trials without a score, such as those that diverged: {hidden:,}."
    return Chart(caption, panels, _LOOKS) if panels else None
