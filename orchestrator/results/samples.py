"""A trial's outputs beside their references, with each sample's own scores."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from drg import metrics
from drg.errors import InputError, suggest
from orchestrator.results.naming import find_scores, find_system
from orchestrator.results.trials import Query, lower_is_better, metric_name, own_name
from orchestrator.store import Store, queries, results

ORDERS = ("worst", "best", "repetitive", "input")


class Samples(NamedTuple):
    rows: pd.DataFrame  # keyed like the `sample_results` view
    metric: str  # the column that orders them
    preset: str


def samples(store: Store, name: str, query: Query, sort: str, ids: Collection[str]) -> Samples:
    """The query's metric only sorts: `best` is the same trial whatever it is."""
    if sort not in ORDERS:
        raise InputError(f"sort cannot be {sort!r}; {suggest(sort, ORDERS)}")
    key = find_system(store, name, replace(query, metric=None))[0]
    trials = find_scores(store, [key], query)
    rows, scores = read_samples(store, trials, key), sample_scores(store, trials, key)
    scoring = trials["scoring"][key]
    known = list(scores.dropna(axis=1, how="all"))
    metric = metric_name(query.metric or sample_metric(scoring["metric"], scores), known)
    if unknown := set(ids).difference(rows.sample_id):
        raise InputError(f"the {query.split} split has no sample {min(unknown)}")

    order = sample_order(scores, sort, metric, lower_is_better(store, trials))
    labels = {name: own_name(name, rows.columns, "metric") for name in scores}
    texts, rest = rows.loc[:, :"hypothesis"], rows.loc[:, "candidates":]
    rows = pd.concat([texts, scores.rename(columns=labels), rest], axis=1).loc[order]
    chosen = rows[rows.sample_id.isin(ids)] if ids else rows
    return Samples(chosen.reset_index(drop=True), labels[metric], scoring["preset"])


def read_samples(store: Store, trials: pd.DataFrame, key: str) -> pd.DataFrame:
    """The texts of one of these trials, in the order of the data."""
    split_id, evaluation_id = trials["split_id"][key], trials["evaluation_id"][key]
    split = queries.split_samples(store, split_id)
    return pd.DataFrame(
        {
            **{name: trials[name][key] for name in ("trial_id", "split", "signature")},
            "sample_id": [sample.id for sample in split],
            "source": [sample.source for sample in split],
            "reference": [sample.target for sample in split],
            "hypothesis": queries.stored_outputs(store, evaluation_id),
            "candidates": queries.stored_candidates(store, evaluation_id),
            "position": range(len(split)),
            "group_id": [sample.group for sample in split],
            "seen": queries.seen_flags(store, split_id),
        }
    )


def sample_scores(store: Store, trials: pd.DataFrame, key: str) -> pd.DataFrame:
    """A column for each metric of one of these trials, imported ones included."""
    stored = results.stored_statistics(store, {trials["score_id"][key], trials["imported_id"][key]})
    own = {name: metrics.unpack(data) for name, data, _, by_sample in stored if not by_sample}
    scores: dict[str, Any] = metrics.sample_scores(own)
    for _, _, headings, by_sample in stored:
        scores |= dict(zip(headings, metrics.unpack(by_sample), strict=True)) if by_sample else {}
    return pd.DataFrame(scores, dtype=float)


def sample_metric(wanted: str, scores: pd.DataFrame) -> str:
    """A split of one sample has no CIDEr, but every split has ROUGE-L."""
    return wanted if wanted in scores and scores[wanted].notna().any() else "rouge_l"


def sample_order(scores: pd.DataFrame, sort: str, metric: str, lower: Collection[str]) -> pd.Index:
    """The samples' positions in one of the `ORDERS`. Those without the score come last."""
    if sort == "input":
        return scores.index
    by = "max_trr" if sort == "repetitive" else metric
    return scores[by].sort_values(ascending=(sort == "best") == (by in lower), kind="stable").index
