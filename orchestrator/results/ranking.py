"""Ranking systems, choosing the best on validation, and flagging the suspect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from drg.errors import InputError
from drg.metrics import holm
from orchestrator.results.flags import FLAGS, health_flags
from orchestrator.results.outcomes import no_abnormality
from orchestrator.results.systems import Draws, summarise, system_ids
from orchestrator.results.trials import TRUNCATED, Query, lower_is_better, with_facts
from orchestrator.settings import varying
from orchestrator.store import Store, results

ALPHA = 0.05
_FINDINGS = "findings_macro_f1"
REPETITION = ["max_trr", "repeated_trigrams"]


@dataclass(frozen=True)
class Ranking:
    """Systems scored on the same samples under one signature.

    Beside a trial's parts, the frames have `val` and `shuffled`: the scores on validation, and
    those of the outputs given to other patients.
    """

    metric: str
    lower_is_better: frozenset[str]
    systems: pd.DataFrame  # the highest ranked first, with rank, best, tied, better, p_holm, flags
    baselines: pd.DataFrame  # the same, but whatever the filter
    trials: pd.DataFrame  # of both
    varied: list[str]  # the settings that tell the systems apart
    draws: Draws  # of the metric
    seen: int  # how many of the samples' sources are in the training split

    def merit(self, frame: pd.DataFrame, part: str = "value", name: str = "") -> pd.Series:
        """A metric, by default the ranking one, as a number that is higher when better."""
        name = name or self.metric
        return frame[part, name] * (-1 if name in self.lower_is_better else 1)

    def by_score(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.loc[self.merit(frame).sort_values(ascending=False, kind="stable").index]

    def by_validation(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The order in which systems are chosen. Ties go to the lowest id, never to the test."""
        merit = self.merit(frame, "val").sort_index()
        return frame.loc[merit.sort_values(ascending=False, kind="stable").index]

    def choose(self, frame: pd.DataFrame, name: str = "") -> str | None:
        """The best on validation, if any has a score there."""
        merit = self.merit(frame, "val", name).dropna().sort_index()
        return None if merit.empty else str(merit.idxmax())

    def members(self, systems: pd.DataFrame) -> pd.DataFrame:
        return self.trials.loc[[key for ids in systems["members"] for key in ids]]

    def with_baselines(self) -> Self:
        """Also those that the filter hides, without a rank or a mark."""
        hidden = self.baselines[~self.baselines.index.isin(self.systems.index)]
        unmarked = with_facts(
            hidden, rank=np.nan, best=False, tied=False, better=False, p_holm=np.nan
        )
        return replace(self, systems=self.by_score(pd.concat([self.systems, unmarked])))


def rank(
    store: Store, scored: pd.DataFrame, validation: pd.DataFrame, metric: str, query: Query
) -> Ranking:
    """`scored` has every trial on these samples; `scored["wanted"]` says which pass the filter."""
    draws = Draws(store, scored, metric)
    shuffled = scored[scored["kind"] == "shuffled"]
    shuffled = shuffled.set_axis(list(shuffled["parent_id"]))
    controls = {"val": validation["value"], "shuffled": shuffled["value"]}
    others = pd.concat({part: v.reindex(scored.index) for part, v in controls.items()}, axis=1)
    trials = with_facts(
        pd.concat([scored, others], axis=1),
        shuffled_id=shuffled["trial_id"],
        # Before the filter, which must not hide that another trial used other weights.
        rebuilt=scored["weights"].groupby(scored["model_id"]).transform("nunique") > 1,
    )[scored["wanted"] | (scored["kind"] == "baseline")]
    trials = with_facts(trials, system=system_ids(trials, query.group_by))

    systems = summarise(trials)
    if any(several := [len(ids) > 1 for ids in systems["members"]]):
        systems.loc[several, ["low", "high"]] = np.nan  # a mean of bounds is no bound of the mean
        bounds = list(map(draws.interval, systems["members"][several]))
        systems.loc[several, [("low", metric), ("high", metric)]] = bounds
    varied = varying(list(systems["settings"][systems["wanted"]]))
    if "slice" in trials:
        seen = trials["level"].iloc[0].seen
    else:
        seen = results.count_seen(store, trials["split_id"].iloc[0])
    lower = lower_is_better(store, trials)
    ranking = Ranking(metric, lower, systems, systems, trials, varied, draws, seen)

    systems = ranking.by_score(with_facts(systems, flags=_flags(store, ranking, scored)))
    shown = systems[systems["wanted"]]
    if query.best_per:
        shown = _best_per(ranking, shown, query.best_per)
    baselines = systems[systems["kind"] == "baseline"]
    return replace(ranking, systems=marked(ranking, shown), baselines=baselines)


def places(scores: pd.Series) -> pd.Series:
    """The rank of each of these ordered scores. A missing one has none."""
    return pd.Series(range(1, len(scores) + 1), scores.index, "Int64").where(scores.notna())


def _best_per(ranking: Ranking, systems: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Baselines and imported systems all stay."""
    ordered = ranking.by_validation(systems)
    rivals = pd.Series(system_ids(ordered, names), ordered.index)
    unscored = ordered["val", ranking.metric].isna()
    if (unscored & rivals.duplicated(keep=False) & ~rivals.duplicated()).any():
        raise InputError(f"--best-per needs {ranking.metric} on a validation split")
    return systems[systems.index.isin(rivals)]


def marked(ranking: Ranking, systems: pd.DataFrame, against: str | None = None) -> pd.DataFrame:
    """Each system is tested against this one, or else the best on validation."""
    best, members = ranking.choose(systems), systems["members"].to_dict()
    other = against or best
    tests = {
        key: test.p
        for key, ids in members.items()
        if other in members and other != key and (test := ranking.draws.test(ids, members[other]))
    }
    p = pd.Series(holm(list(tests.values())), list(tests), float).reindex(systems.index)
    merit = ranking.merit(systems)
    return with_facts(
        systems,
        rank=places(merit),
        best=systems.index == best,
        tied=p >= ALPHA,
        better=(p < ALPHA) & (merit > merit.get(other, np.nan)),
        p_holm=p,
    )


def _flags(store: Store, ranking: Ranking, scored: pd.DataFrame) -> list[list[str]]:
    trials, systems = ranking.trials, ranking.systems
    by_trial = health_flags(trials["value"]) | {
        "no_abnormality": no_abnormality(store, trials),
        "mixed_weights": trials["rebuilt"],
        "mixed_precision": _unusual_precision(trials),
        "truncated": pd.concat([trials[name] > 0 for name in TRUNCATED], axis=1).any(axis=1),
    }
    raised = pd.DataFrame(by_trial).groupby(trials["system"]).any()
    # A system that ignores its input can repeat itself less than any other.
    if ranking.metric not in REPETITION:
        merit, is_baseline = ranking.merit(systems), systems["kind"] == "baseline"
        raised["no_better_than_baseline"] = ~is_baseline & (merit <= merit[is_baseline].max())
        raised["ignores_input"] = _no_gain_on_shuffled(ranking, ranking.metric, ranking.draws)
    # Wording can follow an image's style, or the text beside it, while no finding does.
    if ("shuffled", _FINDINGS) in systems and trials["shuffled_id"].notna().any():
        no_gain = _no_gain_on_shuffled(ranking, _FINDINGS, Draws(store, scored, _FINDINGS))
        raised["ignores_input"] = no_gain | raised.get("ignores_input", False)
    raised = raised.reindex(index=systems.index, columns=list(FLAGS), fill_value=False)
    names = np.array(list(FLAGS))
    return [names[row].tolist() for row in raised.to_numpy(bool)]


def _no_gain_on_shuffled(ranking: Ranking, metric: str, draws: Draws) -> pd.Series:
    systems, controls = ranking.systems, ranking.trials["shuffled_id"].to_dict()
    tests = (draws.test(ids, [controls[key] for key in ids]) for ids in systems["members"])
    p = pd.Series([test and test.p for test in tests], systems.index, float)
    own, shuffled = (ranking.merit(systems, part, metric) for part in ("value", "shuffled"))
    return (p >= ALPHA) | (own <= shuffled)


def _unusual_precision(trials: pd.DataFrame) -> pd.Series:
    """Where `auto` became something else than in most trials, as on another kind of machine."""
    used = trials["precision_used"].dropna()
    asked = trials["settings"].map(lambda s: f"{s.get('precision')}/{s.get('decode_precision')}")
    usual = used.groupby(asked).transform(lambda each: each.mode().iloc[0])
    unusual = (used != usual) | used.map(lambda text: "+" in text)  # as an ensemble's members may
    return unusual.reindex(trials.index, fill_value=False).astype(bool)
