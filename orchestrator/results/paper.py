"""The figures of a paper's table: systems of any sweeps, on the same references."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from drg.errors import InputError
from orchestrator.output import note
from orchestrator.results.flags import FLAGS, HEALTH, health_flags
from orchestrator.results.labels import system_labels
from orchestrator.results.leaderboard import leaderboard, unfinished_notes, validation_of
from orchestrator.results.naming import find_system
from orchestrator.results.outcomes import no_abnormality
from orchestrator.results.ranking import Ranking, marked
from orchestrator.results.slices import sliced
from orchestrator.results.systems import Draws, summarise
from orchestrator.results.trials import (
    Query,
    choose_scores,
    lower_is_better,
    metric_name,
    metrics_of,
    read_trials,
    version_warnings,
    with_facts,
)
from orchestrator.store import Store, queries
from orchestrator.store.queries import Sweep

COSTS = ("parameters", "train_seconds")
_LEFT_OUT = ("bleu_1", "bleu_2", "bleu_3", "rouge_1", "rouge_2", "max_trr", "repeated_trigrams")


class Row(NamedTuple):
    sweep: Sweep
    ids: list[str]  # a trial for each seed
    name: str = ""


@dataclass(frozen=True)
class PaperTable:
    figures: pd.DataFrame  # a row for each system, split and metric
    sets: list[tuple[str, str | None]]  # each split and slice, from left to right
    costs: list[str]  # those that were asked for
    against: str | None  # the name of the row that the others are tested against


def parse_row(text: str) -> tuple[str, str]:
    """The two parts of `TRIAL as NAME`. The name is optional."""
    trial, _, name = text.partition(" as ")
    return trial.strip(), name.strip()


def paper_table(
    store: Store,
    named: Sequence[tuple[str, str]],
    query: Query,
    *,
    sweeps: Sequence[str] = (),
    splits: Sequence[str] = (),
    columns: Sequence[str] = (),
    against: str | None = None,
) -> PaperTable:
    """`named` pairs each row's `[SWEEP:]TRIAL` with its name, if it is given one."""
    splits = list(dict.fromkeys(splits)) or ["test"]
    part, query = query.slice, replace(query, split=splits[0], slice=None)
    each_sweep = [replace(query, sweep=name) for name in sweeps] or [query]
    if named and (len(sweeps) > 1 or query.best_per):
        raise InputError("named rows take one --sweep and no --best-per; write them as SWEEP:TRIAL")
    rows = [_find(store, trial, each_sweep[0])._replace(name=name) for trial, name in named]
    if len({key for row in rows for key in row.ids}) < sum(len(row.ids) for row in rows):
        raise InputError("two of those rows are the same trial; leave one out")
    rows = rows or _all_rows(store, each_sweep)
    stored = read_trials(store, [key for row in rows for key in row.ids])
    by_split = {split: _scored(stored, rows, replace(query, split=split)) for split in splits}
    trials = pd.concat(by_split.values())
    for warning in version_warnings(store, trials):
        note(warning)
    if absent := [row.ids[0] for row in rows if row.ids[0] not in trials.index]:
        raise InputError(f"trial {absent[0]} has no scores on {' or '.join(splits)}")

    present = metrics_of(trials)
    usual = [name for name in present if name not in _LEFT_OUT]
    known = [*present, *COSTS, *([] if part else HEALTH)]
    chosen = list(dict.fromkeys(metric_name(name.strip(), known) for name in columns)) or usual
    if not (metrics := [name for name in chosen if name not in COSTS]):
        raise InputError(f"--columns needs a metric too, such as {usual[0]}")
    heads = _heads(rows, trials[~trials.index.duplicated()])
    flags = health_flags(trials["value"]) | {"no_abnormality": no_abnormality(store, trials)}
    for flag, raised in flags.items():
        for key in trials["system"][raised & (trials["kind"] != "baseline")].unique():
            note(f"{heads['name'][key]}: {FLAGS[flag].meaning}.")
    control = _find(store, against, each_sweep[0]).ids[0] if against else None
    if control and control not in heads.index:
        raise InputError(f"--against {against} is not a row of the table; add it")
    parts = (one for each in by_split.values() for one in sliced(store, each, part))
    scores = pd.concat(one for each in parts for one in _figures(store, each, metrics, control))
    figures = heads.join(scores).reset_index(drop=True)
    sets = list(dict.fromkeys(zip(scores["split"], scores["slice"], strict=True)))
    costs = [name for name in chosen if name in COSTS]
    return PaperTable(figures, sets, costs, heads["name"][control] if control else None)


def _find(store: Store, text: str, query: Query) -> Row:
    owners = (each.name for each in queries.all_sweeps(store) if text.startswith(f"{each.name}:"))
    if owner := max(owners, key=len, default=None):
        text, query = text[len(owner) + 1 :], replace(query, sweep=owner)
    elif ":" in text.partition("=")[0]:
        queries.find_sweep(store, text.partition(":")[0])  # which names the sweeps that there are
    ids = find_system(store, text, query)
    asked, having = queries.find_sweep(store, query.sweep), queries.trial_sweeps(store, ids[0])
    return Row(asked if asked in having else having[0], ids)


def _all_rows(store: Store, sweeps: Sequence[Query]) -> list[Row]:
    """Baselines, imported systems, then the models in their grids' order, each only once."""
    kinds: dict[str, list[Row]] = {"baseline": [], "imported": [], "model": []}
    taken: set[str] = set()
    for query in sweeps:
        board = leaderboard(store, query)
        if not board.rankings:
            raise InputError(board.notes[0])
        for line in unfinished_notes(store, board.sweep):
            note(line)
        for ranking in board.rankings:
            systems = ranking.with_baselines().systems
            for key in ranking.trials.index.intersection(systems.index, sort=False):
                kind, ids = systems["kind"][key], systems["members"][key]
                if taken.isdisjoint(ids):
                    kinds[kind].append(Row(board.sweep, ids))
                    taken.update(ids)
    return [row for rows in kinds.values() for row in rows]


def _scored(stored: pd.DataFrame, rows: Sequence[Row], query: Query) -> pd.DataFrame:
    """The trials on one split, with their `system` and their scores on validation."""
    parts = []
    for row in rows:
        own = choose_scores(stored[stored.index.isin(row.ids)], row.sweep, query)
        if set(own.index) == set(row.ids):  # a mean over some of the seeds would pass for all
            parts.append(with_facts(own.loc[row.ids], system=row.ids[0], sweep=row.sweep.name))
    if not parts:
        raise InputError(f"none of those rows has a {query.split} split")
    trials = pd.concat(parts)
    if trials["signature"].nunique() > 1 or trials["grouping_id"].nunique() > 1:
        kinds = dict.fromkeys(trials["sweep"] + " has " + trials["signature"])
        raise InputError(
            f"the rows are not scored alike on the same {query.split} samples and patients "
            f"({'; '.join(kinds)}); if only the presets differ, run `drgctl rescore --preset` "
            "and give --signature"
        )
    validation = validation_of(stored, trials)["value"].reindex(trials.index)
    return pd.concat([trials, pd.concat({"val": validation}, axis=1)], axis=1)


def _heads(rows: Sequence[Row], trials: pd.DataFrame) -> pd.DataFrame:
    systems = summarise(trials).loc[[row.ids[0] for row in rows]]
    labels = pd.Series(system_labels(list(systems["settings"])), systems.index)
    # Equal settings may have been trained on other data.
    for more in (systems["sweep"], systems["trial_id"].str[:6]):
        labels = labels.mask(labels.duplicated(keep=False), labels + ", " + more)
    costs = {name: trials[name].astype(float).groupby(trials["system"]).mean() for name in COSTS}
    return pd.DataFrame(
        {
            "name": [row.name or label for row, label in zip(rows, labels, strict=True)],
            **{name: systems[name] for name in ("sweep", "trial_id", "kind")},
            "trials": systems["members"].map(len),
            **costs | {"parameters": costs["parameters"].round().astype("Int64")},
            "device": systems["device"],
        },
        systems.index,
    )


def _figures(
    store: Store, trials: pd.DataFrame, metrics: Sequence[str], against: str | None
) -> Iterator[pd.DataFrame]:
    systems, lower = summarise(trials), lower_is_better(store, trials)
    for metric in metrics:
        draws = Draws(store, trials, metric)
        ranking = Ranking(metric, lower, systems, systems, trials, [], draws, 0)
        marks = marked(ranking, systems, against)
        bounds = pd.DataFrame(map(draws.interval, systems["members"]), systems.index)
        direction = "lower" if metric in lower else None if metric in HEALTH else "higher"
        yield pd.DataFrame(
            {
                **{name: systems[name] for name in ("split", "n", "signature")},
                "slice": systems.get("slice"),
                "metric": metric,
                "direction": direction,
                **{part: systems[part, metric] for part in ("value", "sd")},
                "low": bounds[0],
                "high": bounds[1],
                "best": marks["best"] & bool(direction),
                **{name: marks[name] for name in ("tied", "better", "p_holm")},
            }
        )
