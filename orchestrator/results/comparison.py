"""Paired comparison of two trials, or of two settings across their seeds."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from drg.errors import InputError
from drg.metrics import COLUMNS
from orchestrator.results import signatures
from orchestrator.results.leaderboard import Query
from orchestrator.results.naming import find_system
from orchestrator.results.samples import scores_by_sample
from orchestrator.results.systems import paired_test, read_draws
from orchestrator.store import Store, queries
from orchestrator.store.entries import Entry, sweep_entries

Side = Sequence[Entry]


def find_sides(store: Store, a: str, b: str, query: Query) -> tuple[Side, Side]:
    """Each is a trial's id, settings, a baseline's or system's name, or `best`.

    B may also be `shuffled`: A's outputs, given to other patients.
    """
    sweep = queries.find_sweep(store, query.sweep)
    on_split = [e for e in sweep_entries(store, sweep.name) if e.split == query.split]
    entries = signatures.under(on_split, sweep, query.signature)
    first = _find_side(store, a, entries, query)
    if b == "shuffled":
        parents = {(entry.trial_id, entry.signature) for entry in first}
        second: Side = [entry for entry in entries if (entry.parent_id, entry.signature) in parents]
        if len(second) != len(first):
            raise InputError(f"the sweep {sweep.name} has no shuffled outputs of {a}")
    else:
        second = _find_side(store, b, entries, query)
    if {entry.trial_id for entry in first} == {entry.trial_id for entry in second}:
        raise InputError(f"{a} and {b} are the same trial; `drgctl leaderboard` lists the others")
    if len({entry.footing for entry in (*first, *second)}) > 1:
        stored = " and ".join(dict.fromkeys(entry.signature for entry in (*first, *second)))
        raise InputError(
            f"{a} and {b} are not scored alike on the same samples and patients ({stored}); "
            "if only the presets differ, run `drgctl rescore --preset` and give --signature"
        )
    return first, second


def _find_side(store: Store, given: str, entries: list[Entry], query: Query) -> Side:
    ids = find_system(store, given, query)
    in_sweep = [entry for entry in entries if entry.trial_id in ids]
    return in_sweep or [signatures.find_entry(store, ids[0], query.split, query.signature)]


def differences(store: Store, a: Side, b: Side) -> list[dict[str, Any]]:
    """A row for each metric that both sides have: a, b, delta, its low and high, and p."""
    rows = []
    for metric in [*COLUMNS, *(a[0].imported or ())]:
        if test := paired_test(a, b, read_draws(store, [*a, *b], metric)):
            rows.append({"metric": metric, **asdict(test)})
    return rows


def differing_samples(store: Store, a: Side, b: Side, metric: str) -> list[dict[str, Any]]:
    """Those that differ most come first. Scores are means over seeds; texts are the first's."""
    first, second = (
        np.array([scores_by_sample(store, entry)[metric] for entry in side], float).mean(0)
        for side in (a, b)
    )
    samples = queries.split_samples(store, a[0].split_id)
    ours, theirs = (queries.stored_outputs(store, side[0].evaluation_id) for side in (a, b))
    return [
        {
            "sample_id": samples[i].id,
            "a": float(first[i]),
            "b": float(second[i]),
            "delta": float(first[i] - second[i]),
            "reference": samples[i].target,
            "hypothesis_a": ours[i],
            "hypothesis_b": theirs[i],
        }
        for i in np.argsort(-np.abs(first - second), kind="stable")
    ]
