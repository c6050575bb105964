"""What the figures of a ranking show. One that the sweep gives no data for is None."""

import numpy as np
import pandas as pd

from orchestrator.report import selection
from orchestrator.report.decoders import Decoders
from orchestrator.report.drawing import GREY, Chart, Look, Panel, Rule, category
from orchestrator.report.selection import setting, title
from orchestrator.results.ranking import REPETITION, Ranking
from orchestrator.results.systems import Draws
from orchestrator.results.trials import metrics_of
from orchestrator.store import Store

_SCORE_ROWS = 16
_BETA_METRICS = ["bleu_1", "bleu_4", "meteor", "rouge_l", "cider", "max_trr"]
_BARS = "Bars are 95% bootstrap intervals."


def scores(ranking: Ranking) -> Chart | None:
    metric = ranking.metric
    systems = selection.leading(ranking, _SCORE_ROWS)
    systems = systems[systems["value", metric].notna()]
    if systems.empty:
        return None
    bounds = {end: systems[end, metric] for end in ("low", "high")}
    points = _points(systems, x=systems["value", metric], y=range(len(systems)), **bounds)
    names = selection.system_names(ranking.systems, ranking.varied)[systems.index]
    rows = list(names.mask(systems["best"], "★ " + names))
    caption = f"{title(metric)} by system. {_BARS}"
    if systems["best"].any():
        caption += " ★ is the best on validation."
    if len(systems) < len(ranking.systems):
        caption += f" Shown are {len(systems)} of {len(ranking.systems):,} systems."
    return Chart(caption, [Panel(title(metric), "", points, rows=rows)], _looks(ranking))


def beta(store: Store, ranking: Ranking) -> Chart | None:
    if "beta" not in ranking.varied:
        return None
    trained = selection.trained(ranking)
    shown = selection.first_of_each(trained, "decoder", "beta")
    betas = setting(shown, "beta").fillna(0)
    levels = np.unique(betas)
    # The bars must neither hide each other nor stray towards the next β.
    nudge = min([np.ptp(levels) / 100, *np.diff(levels) / 12])
    number, decoders = setting(shown, "decoder").factorize(sort=True)
    x = betas + nudge * (number - (len(decoders) - 1) / 2)
    present = metrics_of(trained)
    metrics = [name for name in dict.fromkeys([*_BETA_METRICS, ranking.metric]) if name in present]
    caption = f"Metrics against β, the weight of the contrastive loss, for each decoder. {_BARS}"
    if len(decoders) > 1:
        caption += " The decoders are drawn slightly apart."
    if len(shown) < len(trained):
        caption += f" Where other settings vary, a point is {selection.how_chosen(ranking)}."
    panels = [_against(store, ranking, shown, "β", x, name) for name in metrics]
    return Chart(caption, panels, _looks(ranking))


def rho(store: Store, ranking: Ranking, decoders: Decoders | None) -> Chart | None:
    if decoders is None or len(shown := decoders.systems[decoders.systems["along_rho"]]) < 2:
        return None
    x = setting(shown, "rho")
    counts = _points(shown, x=x, y=shown["candidates"])
    panels = [] if counts.empty else [Panel("ρ", "candidates per sample", counts, joined=True)]
    panels.append(_against(store, ranking, shown, "ρ", x, "max_trr"))
    fixed = [key for key in ranking.varied if key not in ("rho", "decoder")]
    at = selection.spell_settings(shown["settings"][decoders.chosen], fixed)
    caption = "Diverse contrastive search against its threshold ρ"
    return Chart(f"{caption}{f', at {at}' if at else ''}. {_BARS}", panels, _looks(ranking))


def repetition(ranking: Ranking) -> Chart | None:
    metric, systems = ranking.metric, ranking.systems
    panels = []
    for name in REPETITION:
        points = _points(systems, x=systems["value", name], y=systems["value", metric])
        if name != metric and not points.empty:
            rules = [rule._replace(axis="x") for rule in _levels(ranking, name)]
            panels.append(Panel(title(name), title(metric), points, rules))
    caption = (
        "Accuracy against repetition, a point for each system. maxTRR is the share of an output "
        "that its commonest token takes. DCS minimises it, so repeated trigrams are a second "
        "measure."
    )
    return Chart(caption, panels, _looks(ranking)) if panels else None


def _against(
    store: Store, ranking: Ranking, systems: pd.DataFrame, label: str, x: pd.Series, metric: str
) -> Panel:
    """A metric against a setting, with its intervals."""
    draws = Draws(store, ranking.members(systems), metric)
    low, high = zip(*map(draws.interval, systems["members"]), strict=True)
    points = _points(systems, x=x, y=systems["value", metric], low=low, high=high)
    return Panel(label, title(metric), points, _levels(ranking, metric), joined=True)


def _points(systems: pd.DataFrame, **columns: object) -> pd.DataFrame:
    points = pd.DataFrame({"series": _series(systems), **columns}, systems.index)
    return points.dropna(subset=["x", "y"]).sort_values("x")


def _series(systems: pd.DataFrame) -> pd.Series:
    return setting(systems, "decoder").where(systems["kind"] == "model", systems["kind"])


def _looks(ranking: Ranking) -> dict[str, Look]:
    """A decoder looks the same in every figure."""
    order = sorted(set(_series(ranking.systems)) - {"baseline"})
    return {name: category(n) for n, name in enumerate(order)} | {"baseline": Look(GREY, "X")}


def _levels(ranking: Ranking, metric: str) -> list[Rule]:
    """What a score is judged against."""
    if metric == "max_trr":
        return [Rule("references", "y", ranking.systems["value", "reference_max_trr"].iloc[0], ":")]
    levels = ranking.baselines["value", metric].dropna()
    if metric in REPETITION or levels.empty:
        return []
    strongest = levels.min() if metric in ranking.lower_is_better else levels.max()
    return [Rule("strongest baseline", "y", strongest)]
