"""The figure of loss curves."""

import numpy as np
import pandas as pd

from drg.decoding import Consensus
from drg.training.records import LOSS, TOKEN_CIDER, VALIDATION
from orchestrator.report import selection
from orchestrator.report.drawing import Chart, Panel, shades
from orchestrator.results.ranking import Ranking
from orchestrator.results.trials import training_stages
from orchestrator.settings import flatten, sort_key, varying
from orchestrator.store import Store, queries

MOST = 12
_DIVERGED = 4  # times the highest loss of a typical run
_LOSSES = {
    "ce": "cross-entropy",
    "cl": "contrastive loss",
    "source": "cross-entropy of the source",
    LOSS: "validation cross-entropy",
}
_SCORES = {
    TOKEN_CIDER: "validation CIDEr-D over tokens, greedy",
    "reward": "SCST reward, sampled",
    "baseline": "SCST reward, greedy",
}


def losses(store: Store, ranking: Ranking) -> Chart | None:
    """A panel for each part of the loss, since totals under different β cannot be compared."""
    trained = selection.trained(ranking)
    own = trained["settings"].map(lambda settings: settings["decoder"] != Consensus.name)
    rivals = trained[~trained["model_id"].duplicated() & own.astype(bool)]
    shown, models = rivals[:MOST], queries.all_models(store)
    stages = training_stages(store, models)
    ids = list(shown["model_id"])
    settings = dict(zip(ids, flatten([models[key].settings for key in ids]), strict=True))
    keys = [key for key in varying(settings.values()) if key != "seed"]
    labels = {
        key: selection.spell_settings(settings[key], keys) or "the model"
        for key in sorted(settings, key=lambda key: sort_key(settings[key], keys))
    }
    rows = []
    for key, label in labels.items():
        # An ensemble's stages are its members', each with its base first.
        for stage in stages[key][: 1 if stages[key][-1].base_id is None else 2]:
            curve = queries.loss_curve(store, stage.id)
            rows += [
                (part, label, point["step"] * curve[-1]["epoch"] / curve[-1]["step"], value)
                for point in curve
                for part, value in point["parts"].items()
            ]
    points = pd.DataFrame(rows, columns=["part", "series", "x", "y"]).replace(np.inf, np.nan)

    panels, diverged = [], []
    for part, curves in points.groupby("part", sort=False):
        name = (_LOSSES | _SCORES).get(part, part)
        if is_metric := name.startswith(VALIDATION):
            name = f"validation {selection.title(name.removeprefix(VALIDATION))}, greedy"
        is_loss = not is_metric and part not in _SCORES
        peaks = curves.groupby("series", sort=False).y.max()
        typical = peaks.quantile(0.5, interpolation="lower")
        wild = peaks[(peaks > _DIVERGED * typical) & (typical > 0) & is_loss]
        diverged += list(wild.index)
        calm = curves.y[~curves.series.isin(wild.index)]
        limits = None if wild.empty else (min(calm.min(), curves.y.min()), calm.max())
        panels.append(Panel("epoch", name, curves, joined=True, y_range=limits))

    caption = "Training, by part of the loss."
    if (points.part == LOSS).any():
        caption += " Unless validation steers a training, its curves are of a few of its samples."
    if any(len(ids) > 1 for ids in shown["members"]) or any(
        key != stages[key][-1].id for key in labels
    ):
        caption += " Each curve is the first seed's."
    if any(stages[key][-1].base_id for key in labels):
        caption += " Models that share their cross-entropy stage share its curve."
    if diverged:
        caption += f" Far above the others, and cut off: {'; '.join(dict.fromkeys(diverged))}."
    if len(rivals) > MOST:
        caption += f" Shown are {MOST} of {len(rivals):,} models, starting from "
        caption += f"{selection.how_chosen(ranking)}."
    looks = dict(zip(labels.values(), shades(len(labels)), strict=True))
    return Chart(caption, panels, looks) if panels else None
