"""The one way to name a trial, in every command."""

from dataclasses import replace

import pandas as pd

from drg.errors import InputError
from orchestrator.results.leaderboard import leaderboard, matching_rows
from orchestrator.results.systems import system_ids
from orchestrator.results.trials import Query, choose_scores, read_trials, require_one_signature
from orchestrator.settings import SEEDS, parse_where, varying
from orchestrator.store import Store, queries, results


def find_trial(store: Store, name: str, sweep: str | None = None) -> queries.Trial:
    """Of several seeds, the one whose id the leaderboard shows."""
    return queries.find_trial(store, find_system(store, name, Query(sweep=sweep))[0])


def find_system(store: Store, name: str, query: Query) -> list[str]:
    """The ids of the trials, one for each seed, that a name stands for.

    It is `best`, a baseline's or imported system's name, settings, or the start of a trial's id.
    """
    sweep = queries.find_sweep(store, query.sweep)
    if name == "best":
        for ranking in leaderboard(store, replace(query, slice=None)).rankings:
            for members in ranking.systems["members"][ranking.systems["best"]]:
                return list(members)
        raise InputError(f"no row of {sweep.name} has validation scores to be best; name a trial")
    named = results.named_trials(store, sweep.name, name)
    if len(named) > 1:
        raise InputError(f"several trials are named {name} ({', '.join(named[:5])}); give an id")
    if named or "=" not in name:
        return named or [queries.find_trial(store, name).id]

    trials = choose_scores(read_trials(store, sweep.name), sweep, query)
    found = trials[
        matching_rows(trials, replace(query, where={**query.where, **parse_where([name])}))
    ]
    require_one_signature(found["signature"])
    if len(set(system_ids(found))) > 1:
        names = [name for name in varying(list(found["settings"])) if name not in SEEDS]
        raise InputError(
            f"the trials with {name} differ in more than their seeds; "
            f"also give {', '.join(names) or 'a trial id'}"
        )
    return list(found.index)


def find_scores(store: Store, ids: list[str], query: Query) -> pd.DataFrame:
    """A row for each of a system's trials, followed by those of their shuffled outputs."""
    for key in ids:
        queries.find_evaluation(store, key, query.split)
    asked, having = queries.find_sweep(store, query.sweep), queries.trial_sweeps(store, ids[0])
    trials = choose_scores(read_trials(store, ids), asked if asked in having else having[0], query)
    require_one_signature(trials["signature"])
    if lacking := set(ids).difference(trials.index):
        raise InputError(f"trial {min(lacking)} lacks that signature; run `drgctl rescore`")
    return trials.loc[[*ids, *trials.index.difference(ids)]]
