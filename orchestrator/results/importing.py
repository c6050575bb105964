"""Importing per-sample scores from other tools."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from drg.data import Table
from drg.errors import InputError
from drg.metrics import COLUMNS, METRICS, Statistics, mean_statistics
from orchestrator.results.flags import HEALTH
from orchestrator.settings import NAMES
from orchestrator.store import Store, queries
from orchestrator.store.queries import Evaluation
from orchestrator.store.scores import save_imported

# What `drgctl samples` exports, so that a file can come back with columns added.
_EXPORTED = {
    *("trial_id", "split", "signature", "sample_id", "id", "source", "reference", "hypothesis"),
    *("candidates", "position", "group_id", "seen", *COLUMNS),
}
_TAKEN = {
    *(*_EXPORTED, *METRICS, *HEALTH, *NAMES),
    *("sweep", "model_id", "n", "kind", "trial", "trials", "best", "tied", "p_holm", "flags"),
    *("rank", "val", "unseen", "shuffled", "metrics", "health", "overlap"),
}
_DERIVED = re.compile(rf"({'|'.join(COLUMNS)})_(low|high|seen|unseen|mean|sd|val|shuffled)")
_INDEX = re.compile(r"|index|unnamed_0")  # as pandas saves it
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Imported:
    metrics: list[str]
    samples: int


def metric_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def import_scores(
    store: Store,
    table: Table,
    *,
    trial: str | None,
    split: str | None,
    id_column: str | None,
    columns: Sequence[str],
    lower_is_better: Collection[str],
) -> Imported:
    """Store all of the table's scores, or none. Every sample of a trial's split needs one."""
    ids = table.require("id", *([id_column] if id_column else ["sample_id", "id"]))
    chosen = _score_columns(table, columns, ids)
    lower = set(map(metric_name, lower_is_better))
    if unknown := lower - chosen.keys():
        raise InputError(f"--lower-is-better names {min(unknown)}, which is not being imported")
    found = {
        evaluation: _statistics(store, table, evaluation, rows, ids, chosen)
        for evaluation, rows in _by_evaluation(store, table, trial, split).items()
    }
    save_imported(store, found, lower)
    return Imported(list(chosen), len(table.rows))


def _score_columns(table: Table, asked: Sequence[str], ids: int) -> dict[str, int]:
    names = list(map(metric_name, table.names))
    new = (
        i for i, name in enumerate(names) if name not in _EXPORTED and not _INDEX.fullmatch(name)
    )
    # A column of remarks is passed over; one that has any number in it must be all numbers.
    numeric = [i for i in new if i != ids and any(_NUMBER.match(cells[i]) for cells in table.rows)]
    places = [table.require("column", name) for name in dict.fromkeys(asked)] or numeric
    if not places or not table.rows:
        raise InputError(
            f"{table.path} has no new scores; give a row per sample and a column per metric, "
            "named unlike drgctl's own"
        )
    for name in (names[i] for i in places):
        if name in _TAKEN or _DERIVED.fullmatch(name) or names.count(name) > 1:
            raise InputError(f"{table.path} has a column {name}, a name that is taken; rename it")
    return {names[i]: i for i in places}


def _by_evaluation(
    store: Store, table: Table, trial: str | None, split: str | None
) -> dict[Evaluation, list[int]]:
    """Row numbers, by the trial and split that their columns or else the options name."""
    trial_column, split_column = table.find("trial_id"), table.find("split")
    if trial is None and trial_column is None:
        raise InputError(f"{table.path} has no column trial_id; name the trial with --trial")
    named = defaultdict(list)
    for number, cells in enumerate(table.rows):
        row_trial = trial if trial_column is None else cells[trial_column]
        named[row_trial, (split or "test") if split_column is None else cells[split_column]].append(
            number
        )
    wanted = trial and queries.find_trial(store, trial).id
    found: dict[Evaluation, list[int]] = defaultdict(list)
    for (row_trial, row_split), numbers in named.items():
        line = table.lines[numbers[0]]
        if not re.fullmatch("[0-9a-fA-F]+", row_trial or "") and trial_column is not None:
            raise table.error(line, "has no trial's id under trial_id; fill it in")
        trial_id = queries.find_trial(store, row_trial or "").id
        if row_split not in ("val", "test"):
            raise table.error(line, "has a split that is neither val nor test")
        if wanted not in (None, trial_id) or split not in (None, row_split):
            raise table.error(line, "has another trial or split than the options; leave them out")
        found[queries.find_evaluation(store, trial_id, row_split)] += numbers
    return found


def _statistics(
    store: Store,
    table: Table,
    evaluation: Evaluation,
    numbers: list[int],
    ids: int,
    columns: dict[str, int],
) -> Statistics:
    order = [sample.id for sample in queries.split_samples(store, evaluation.split_id)]
    known, lines = set(order), table.lines
    scores: dict[str, list[float]] = {}
    for number in numbers:
        cells, line = table.rows[number], lines[number]
        if cells[ids] not in known:
            raise table.error(
                line,
                f"has an id that is not in the {evaluation.split} split; "
                "keep ids as text, leading zeros included",
            )
        if cells[ids] in scores:
            raise table.error(line, "repeats a sample's id; keep one row for each")
        for name, i in columns.items():
            if not _NUMBER.fullmatch(cells[i]) or not math.isfinite(float(cells[i])):
                raise table.error(
                    line,
                    f"has no number under {name}; write every score like 0.25, "
                    "or choose the columns with --column",
                )
        scores[cells[ids]] = [float(cells[i]) for i in columns.values()]
    if missing := [key for key in order if key not in scores]:
        raise InputError(
            f"{table.path} lacks {len(missing)} of the samples of trial {evaluation.trial_id}, "
            f"first {missing[0]}; a mean over some samples cannot be ranked, so score them all"
        )
    by_metric = zip(*(scores[key] for key in order), strict=True)
    return dict(zip(columns, map(mean_statistics, by_metric), strict=True))
