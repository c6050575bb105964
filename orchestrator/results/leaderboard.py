"""A sweep's rankings, and the table of them that programs get."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from drg.errors import InputError, suggest
from orchestrator.results.flags import COUNTS, HEALTH
from orchestrator.results.ranking import REPETITION, Ranking, places, rank
from orchestrator.results.slices import sliced
from orchestrator.results.trials import (
    COST,
    TRUNCATED,
    Query,
    choose_scores,
    metric_name,
    metrics_of,
    own_name,
    read_trials,
    version_warnings,
    with_facts,
)
from orchestrator.settings import Settings, matching, setting_names, varying
from orchestrator.store import Store, queries
from orchestrator.store.queries import Sweep

# Every table has these columns, as the `leaderboard` view does.
USUAL_SETTINGS = ["beta", "decoder", "rho", "seed"]
USUAL_METRICS = ["bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider"]


@dataclass(frozen=True)
class Leaderboard:
    sweep: Sweep
    query: Query  # with its settings under their flat names
    rankings: list[Ranking]  # one for each signature and slice; none before a trial has finished
    notes: list[str]  # on what is missing from them

    def table(self, top: int | None = None) -> pd.DataFrame:
        """A row per trial, or per group where the query has `group_by`, in ranked order."""
        if not self.rankings:
            return pd.DataFrame()
        table = pd.concat([_table(self, each) for each in self.rankings], ignore_index=True)
        return table[(table["rank"] <= top).fillna(False)] if top else table


def leaderboard(store: Store, query: Query) -> Leaderboard:
    sweep = queries.find_sweep(store, query.sweep)
    stored = read_trials(store, sweep.name, [sweep.metric])
    if stored.empty:
        unfinished = f"The sweep {sweep.name} has no finished trials; see `drgctl status`."
        return Leaderboard(sweep, query, [], [unfinished])
    shown = choose_scores(stored, sweep, query)
    if shown.empty:
        choices = suggest(query.split, stored["split"].unique())
        raise InputError(f"the sweep {sweep.name} has no {query.split} split; {choices}")
    known = [name for name in stored["value"] if name not in HEALTH]
    metric = metric_name(query.metric or sweep.metric, known)
    settings = list(shown["settings"])
    query = replace(
        query,
        group_by=setting_names(query.group_by, settings),
        best_per=setting_names(query.best_per, settings),
    )
    shown = with_facts(shown, wanted=(shown["kind"] != "shuffled") & matching_rows(shown, query))

    rankings = []
    # Trials are ranked together, or tested against each other, only on the same samples.
    for _, scored in shown.groupby([shown["signature"], shown["grouping_id"]], sort=False):
        for part in sliced(store, scored, query.slice) if scored["wanted"].any() else ():
            rankings.append(rank(store, part, validation_of(stored, scored), metric, query))
    if not rankings:
        raise InputError("only shuffled outputs have those settings; see --columns shuffled")
    listed = pd.concat(ranking.members(ranking.systems) for ranking in rankings)
    notes = [*version_warnings(store, listed), *unfinished_notes(store, sweep)]
    if missing := listed["value", metric].isna().sum():
        notes.append(f"{missing:,} trials have no {metric} and are not ranked.")
    stored_under = set(stored["convention"][stored["split"] == query.split])
    if others := sorted(stored_under.difference(shown["convention"])):
        notes.append(f"Also scored under {', '.join(others)}; see --signature.")
    return Leaderboard(sweep, query, rankings, notes)


def unfinished_notes(store: Store, sweep: Sweep) -> list[str]:
    """A table of the trials that happened to finish can pass for the whole sweep."""
    trials = queries.all_trials(store, sweep.name).values()
    states = Counter(trial.state for trial in trials)
    if not (left := len(trials) - states["done"]):
        return []
    failed = f" ({states['failed']:,} failed)" if states["failed"] else ""
    return [
        f"In the sweep {sweep.name}, {left:,} of {len(trials):,} trials have not finished{failed}; "
        "see `drgctl status`."
    ]


def matching_rows(trials: pd.DataFrame, query: Query) -> pd.Series:
    return pd.Series(matching(list(trials["settings"]), query.where), trials.index)


def validation_of(stored: pd.DataFrame, scored: pd.DataFrame) -> pd.DataFrame:
    alike = (stored["split"] == "val") & (stored["convention"] == scored["convention"].iloc[0])
    found = stored[alike & stored.index.isin(scored.index)]
    # An imported system may keep the validation split of an earlier grid.
    return found[found["signature"].isin(found["signature"].value_counts().index[:1])]


def _table(board: Leaderboard, ranking: Ranking) -> pd.DataFrame:
    metric, trials, grouped = ranking.metric, ranking.members(ranking.systems), board.query.group_by
    rows = ranking.systems if grouped else ranking.by_score(trials)
    # What is said of a system as a whole is said of each of its seeds.
    systems = ranking.systems.loc[rows["system"]].set_axis(rows.index)

    def fact(name: str) -> pd.Series:
        """A group has one only if its trials agree."""
        agree = trials[name].groupby(trials["system"]).nunique() == 1 if grouped else True
        return plain(rows[name].where(pd.Series(agree, rows.index), None), rows.index)

    first = {"sweep": board.sweep.name, **{n: fact(n) for n in ("trial_id", "model_id", "split")}}
    health = rows["value"][HEALTH]
    last = {
        **{name: fact(name) for name in ("signature", "kind")},
        "trials": systems["members"].map(len),
        f"{metric}_mean": systems["value", metric],
        **{f"{metric}_{part}": systems[part, metric] for part in ("sd", "val", "shuffled")},
        **{name: systems[name] for name in ("best", "tied", "p_holm")},
        "flags": systems["flags"].map(" ".join),
        "rank": places(rows["value", metric]),
        "better": systems["better"],
        **{name: fact(name) for name in (*COST, "precision_used", *TRUNCATED)},
        "n_seen": ranking.seen,
        **({"slice": rows["slice"]} if "slice" in rows else {}),
    }
    names = dict.fromkeys([*USUAL_METRICS, "max_trr", *metrics_of(rows), *REPETITION, metric])
    labels = {name: own_name(name, ["n", *first, *last], "metric") for name in names}
    figures = {
        "n": fact("n"),
        **{label: rows["value", name] for name, label in labels.items()},
        **(health if grouped else health.astype(dict.fromkeys(COUNTS, "Int64"))),
        **{f"{v}_{end}": rows[end, k] for k, v in labels.items() for end in ("low", "high")},
        **{f"{metric}_{part}": rows[part, metric] for part in ("seen", "unseen")},
    }
    keys = list(dict.fromkeys([*USUAL_SETTINGS, *varying(list(trials["settings"]))]))
    settings = settings_table(rows["settings"], keys)
    settings.columns = [own_name(key, [*first, *figures, *last], "setting") for key in keys]
    return pd.DataFrame({**first, **settings, **figures, **last}, rows.index)


def settings_table(settings: pd.Series[Settings], names: Sequence[str]) -> pd.DataFrame:
    columns = {name: plain((each.get(name) for each in settings), settings.index) for name in names}
    return pd.DataFrame(columns, settings.index)


def plain(values: Iterable[object], index: pd.Index) -> pd.Series:
    """A column of the type that pandas infers, except that a gap leaves whole numbers whole."""
    column = pd.Series(list(values), index, object)
    whole = pd.api.types.infer_dtype(column) == "integer" and column.hasnans
    return column.astype("Int64") if whole else column.infer_objects()
