"""Scored trials as a DataFrame: the one form that results have between the store and a table.

Its columns have two levels. A fact has only the first, as in `trials["kind"]`. A figure has a part
and a measure's name, as in `trials["value", "cider"]` or `trials["low", "cider"]`, so no metric's
name can hide a fact. `trials["settings"]` holds each trial's settings, under their flat names.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from drg.errors import InputError, suggest
from drg.metrics import COLUMNS, LOWER_IS_BETTER
from orchestrator.results.flags import HEALTH
from orchestrator.settings import Where, flatten
from orchestrator.store import Store, queries, results
from orchestrator.store.queries import Model, Sweep

COST = ["parameters", "train_seconds", "device"]
TRUNCATED = ["truncated_sources", "truncated_targets", "truncated_inputs"]


@dataclass(frozen=True, kw_only=True)
class Query:
    """Which of a store's results are meant."""

    sweep: str | None = None  # the latest
    metric: str | None = None  # the sweep's own
    split: str = "test"
    signature: str | None = None  # the sweep's own
    slice: str | None = None  # the whole split
    where: Where = field(default_factory=dict)
    group_by: Sequence[str] = ()  # average over all other settings
    best_per: Sequence[str] = ()  # keep validation's choice for each value of these


def read_trials(
    store: Store, among: str | Collection[str], metrics: Sequence[str] = ()
) -> pd.DataFrame:
    """A sweep's trials, or those with these ids: a row for each split and signature, by id.

    `metrics` get their columns even if no trial has them yet.
    """
    facts = pd.DataFrame(
        list(map(tuple, results.scored_trials(store, among))),
        columns=results.SCORED_COLUMNS,
        dtype=object,
    )
    models = queries.all_models(store)
    stages = training_stages(store, models)
    trained = {key: _training(models[key], stages[key]) for key in set(facts.model_id) - {None}}
    made = pd.DataFrame(
        [
            _run(models[key], trained[key], details or {}) if key else {}
            for key, details in zip(facts.model_id, facts.pop("details"), strict=True)
        ],
        columns=[*COST, *TRUNCATED, "precision_used"],
        dtype=object,
    )
    facts["settings"] = flatten(
        [
            {**(models[key].settings if key else {}), "decode": decode}
            for key, decode in zip(facts.model_id, facts.settings, strict=True)
        ]
    )
    # The part of the signature that a trial's splits share.
    facts["convention"] = [signature.partition("+refs:")[0] for signature in facts.signature]
    ids = pd.Index(list(facts.trial_id), object)  # far quicker to loop over than Arrow's strings
    named = facts.join(made)
    named.columns = pd.MultiIndex.from_product([named.columns, [""]])
    rows = results.stored_measures(store, {*facts.score_id, *facts.imported_id})
    return pd.concat([named, measures_frame(rows, facts, metrics)], axis=1).set_axis(ids)


def with_facts(frame: pd.DataFrame, **facts: object) -> pd.DataFrame:
    """Like `assign`, for columns that have only the first level."""
    frame = frame.copy(deep=False)
    for name, values in facts.items():
        frame[name, ""] = values
    return frame


def training_stages(store: Store, models: dict[str, Model]) -> dict[str, list[Model]]:
    """For each model, the trainings that made its weights: its base's and its members' too."""
    members = results.ensemble_members(store)
    return {
        key: [
            models[stage]
            for member in members.get(key, [key])
            for stage in filter(None, (models[member].base_id, member))
        ]
        for key in models
    }


def _training(model: Model, stages: list[Model]) -> dict[str, Any]:
    """Its cost is as in the `costs` view."""
    details = [stage.details for stage in stages if stage.details]
    cuts = [each.get("truncated", {}) for each in details]
    return {
        "parameters": (model.details or {}).get("parameters"),
        "train_seconds": sum(stage.seconds or 0 for stage in stages) if details else None,
        "device": max((each["device"] for each in details), default=None),
        "precision_used": "+".join(sorted({each["precision"] for each in details})),
        "truncated_sources": max((cut.get("sources", 0) for cut in cuts), default=0),
        "truncated_targets": max((cut.get("targets", 0) for cut in cuts), default=0),
    }


def _run(model: Model, training: dict[str, Any], decoding: dict[str, Any]) -> dict[str, Any]:
    """How a trial's model was trained and decoded."""
    used = dict.fromkeys(filter(None, [training["precision_used"], decoding.get("precision")]))
    run = training | {
        "precision_used": "/".join(used) or None,
        "truncated_inputs": decoding.get("truncated", 0),
    }
    # A model of images alone has no text to cut: its counts can only be of spare views.
    settings = model.settings["model"]
    only_images = "views" in settings and "max_source_tokens" not in settings
    return run | {"truncated_sources": 0, "truncated_inputs": 0} if only_images else run


def measures_frame(
    rows: Sequence[Sequence[Any]], facts: pd.DataFrame, metrics: Sequence[str]
) -> pd.DataFrame:
    """Each row's metrics, imported ones included, and its health figures."""
    parts = results.MEASURE_PARTS
    long = pd.DataFrame(rows, columns=["score_id", "name", *parts], dtype=object)
    names = list(dict.fromkeys([*COLUMNS, *HEALTH, *sorted({*metrics, *long["name"].unique()})]))
    wide = long.set_index(["score_id", "name"]).astype(float).unstack()
    wide = wide.reindex(columns=pd.MultiIndex.from_product([parts, names]))
    own, imported = (
        wide.reindex(facts[key]).set_axis(facts.index) for key in ("score_id", "imported_id")
    )
    return own.mask(own.isna(), imported)


def metrics_of(frame: pd.DataFrame) -> list[str]:
    """Those that any row has, the built-in ones first."""
    present = frame["value"].notna().any()
    return [name for name in present.index[present] if name not in HEALTH]


def metric_name(given: str, known: Collection[str]) -> str:
    """A metric's stored name, from one typed in any case, such as BLEU-4."""
    for name in [given, *known] if given in known else known:
        if name.lower().replace("-", "_") == given.lower().replace("-", "_"):
            return name
    raise InputError(f"{given} is not a metric here; {suggest(given, known)}")


def lower_is_better(store: Store, trials: pd.DataFrame) -> frozenset[str]:
    ways = (way for stored in filter(None, trials["imported"]) for way in stored.items())
    imported = {name for name, way in ways if way == "lower"}
    versions = results.stored_versions(store, trials["score_id"])
    return LOWER_IS_BETTER.union(imported, *(names for names, _, lower in versions if lower))


def version_warnings(store: Store, trials: pd.DataFrame) -> list[str]:
    """A plugin's metric may have been edited after some of these trials were scored."""
    versions = results.stored_versions(store, trials["score_id"])
    counts = Counter(name for names, _, _ in versions for name in names)
    return [
        f"{count} versions of {name} scored these trials; `drgctl rescore` makes them comparable."
        for name, count in counts.items()
        if count > 1
    ]


def choose_scores(trials: pd.DataFrame, sweep: Sweep, query: Query) -> pd.DataFrame:
    """The rows of the query's split, under its signature or else the one the sweep asked for."""
    trials = trials[trials["split"] == query.split]
    if query.signature == "all" or trials.empty:
        return trials
    if query.signature is None:
        keys = ("preset", "cut_references")
        asked = [all(s.get(k) == sweep.scoring.get(k) for k in keys) for s in trials["scoring"]]
        return trials[asked] if any(asked) else trials
    # A whole part wins over a piece of one, so that r2gen does not also mean r2gen-cut.
    for text in (f"{query.signature}+", query.signature):
        if any(found := [text in f"{signature}+" for signature in trials["signature"]]):
            return trials[found]
    raise InputError(
        f"no signature contains {query.signature}; the store has "
        f"{', '.join(trials['convention'].unique())}. `drgctl rescore --preset` adds one"
    )


def require_one_signature(signatures: Collection[str]) -> None:
    if len(distinct := dict.fromkeys(signatures)) > 1:
        raise InputError(f"choose one signature with --signature: {', '.join(distinct)}")


def own_name(name: str, taken: Collection[str], kind: str) -> str:
    """A plugin's setting or metric may be named like another column, and must not replace it."""
    return f"{kind}_{name}" if name in taken else name
