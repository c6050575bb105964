"""Paired comparison of two trials, or of two settings across their seeds."""

from dataclasses import asdict, dataclass

import pandas as pd

from drg.errors import InputError
from orchestrator.output import note
from orchestrator.results.naming import find_scores, find_system
from orchestrator.results.samples import read_samples, sample_scores
from orchestrator.results.slices import sliced
from orchestrator.results.systems import Draws
from orchestrator.results.trials import Query, metric_name, metrics_of, version_warnings
from orchestrator.store import Store, queries


@dataclass(frozen=True)
class Comparison:
    a: pd.DataFrame  # its trials
    b: pd.DataFrame
    tests: pd.DataFrame  # for each metric that both have: a, b, delta, its low and high, and p
    metric: str  # by which samples differ
    positions: list[int] | None  # of the samples in the slices

    def samples(self, store: Store) -> pd.DataFrame:
        """Those that differ most come first. Scores are means over seeds; texts are the first's."""
        metric = metric_name(self.metric, list(self.tests["metric"].unique()))
        a, b = (
            sum(sample_scores(store, side, key)[metric] for key in side.index) / len(side)
            for side in (self.a, self.b)
        )
        ours = read_samples(store, self.a, self.a.index[0])
        theirs = queries.stored_outputs(store, self.b["evaluation_id"].iloc[0])
        scores = {"sample_id": ours.sample_id, "a": a, "b": b, "delta": a - b}
        texts = {"reference": ours.reference, "hypothesis_a": ours.hypothesis}
        rows = pd.DataFrame({**scores, **texts, "hypothesis_b": theirs})
        rows = rows if self.positions is None else rows.iloc[self.positions]
        return rows.sort_values("delta", key=abs, ascending=False, kind="stable", ignore_index=True)


def compare(store: Store, a: str, b: str, query: Query) -> Comparison:
    """A minus B. B may also be `shuffled`: A's outputs, given to other patients."""
    ids = find_system(store, a, query)
    scored = find_scores(store, ids, query)
    first, second = scored[: len(ids)], scored[len(ids) :]
    if b != "shuffled":
        others = find_system(store, b, query)
        second = find_scores(store, others, query)[: len(others)]
    elif len(second) != len(first):
        raise InputError(f"the store has no shuffled outputs of {a}")
    if set(first.index) == set(second.index):
        raise InputError(f"{a} and {b} are the same trial; `drgctl leaderboard` lists the others")
    both = pd.concat([first, second])
    if both["signature"].nunique() > 1 or both["grouping_id"].nunique() > 1:
        raise InputError(
            f"{a} and {b} are not scored alike on the same samples and patients "
            f"({' and '.join(both['signature'].unique())}); "
            "if only the presets differ, run `drgctl rescore --preset` and give --signature"
        )
    for warning in version_warnings(store, both):
        note(warning)
    if len(used := both["precision_used"].dropna().unique()) > 1:
        note(f"These trials did not all run in one precision: {', '.join(used)}.")
    parts = list(sliced(store, both, query.slice))
    tests = [
        {"metric": name, **asdict(test)}
        | {k: part[k].iloc[0] for k in ("slice", "n") if query.slice}
        for part in parts
        for name in metrics_of(part)
        if (test := Draws(store, part, name).test(list(first.index), list(second.index)))
    ]
    usual = queries.find_sweep(store, query.sweep).metric
    metric = metric_name(query.metric, metrics_of(both)) if query.metric else usual
    within = [i for part in parts for i in part["level"].iloc[0].positions] if query.slice else None
    return Comparison(first, second, pd.DataFrame(tests), metric, within)
