"""Importing per-sample scores from other tools."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from drg.data import TableFile, names
from drg.errors import InputError
from drg.metrics import COLUMNS, METRICS, Statistics, mean_statistics
from orchestrator.results.flags import HEALTH
from orchestrator.results.naming import find_scores, find_trial
from orchestrator.results.trials import Query
from orchestrator.settings import NAMES
from orchestrator.store import Store, queries, results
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
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def metric_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def import_scores(
    store: Store,
    table: TableFile,
    *,
    trial: str | None = None,
    sweep: str | None = None,
    split: str | None = None,
    id_column: str | None = None,
    columns: Sequence[str] = (),
    lower_is_better: Collection[str] = (),
) -> str:
    """Store all of the table's scores, or none, and say which. Every sample needs one."""
    if sweep and not trial:
        raise InputError("--sweep has no effect without --trial, whose name it explains")
    ids = table.require("id", *([id_column] if id_column else ["sample_id", *names.IDS]))
    trial_id = find_trial(store, trial, sweep).id if trial else None
    evaluations = _by_evaluation(store, table, trial_id, split)
    own, lower = _stored_metrics(store, evaluations)
    chosen, passed_over = _score_columns(table, columns, ids, own)
    asked = set(map(metric_name, lower_is_better))
    if unknown := asked - chosen.keys():
        raise InputError(f"--lower-is-better names {min(unknown)}, which is not being imported")
    # An export brings earlier imports back, which must not then rank the other way.
    lower = asked | (lower - set(map(metric_name, columns)))
    found = {
        to: _statistics(store, table, to, rows, ids, chosen) for to, rows in evaluations.items()
    }
    save_imported(store, found, lower)
    said = f"Imported {', '.join(chosen)} for {len(table.rows):,} outputs, by {table.names[ids]}."
    return f"{said} Not imported: {', '.join(passed_over)}." if passed_over else said


def _stored_metrics(store: Store, evaluations: Collection[Evaluation]) -> tuple[set[str], set[str]]:
    """The scores that drgctl measured on these outputs, and imported ones where lower is better."""
    own, lower = set(COLUMNS), set[str]()
    for to in evaluations:
        scored = find_scores(store, [to.trial_id], Query(split=to.split))
        for headings, _, _ in results.stored_versions(store, scored["score_id"]):
            own.update(map(metric_name, headings))
        imported = scored["imported"][to.trial_id] or {}
        lower.update(name for name, better in imported.items() if better == "lower")
    return own, lower


def _score_columns(
    table: TableFile, asked: Sequence[str], ids: int, own: set[str]
) -> tuple[dict[str, int], list[str]]:
    """The columns to import, by metric; and the headings of others that might have been."""
    metrics = list(map(metric_name, table.names))
    others = [
        i
        for i, heading in enumerate(table.names)
        # Only a first column without a name is pandas' index.
        if i != ids and not (names.is_index(heading) and (heading or i == 0))
        if not (names.is_usual(heading) or metrics[i] in _EXPORTED.difference(COLUMNS))
        if heading or any(table.values(i))
    ]
    # A column of remarks is passed over; one that has any number in it must be all numbers.
    numeric = [
        i for i in others if metrics[i] not in own and any(map(_NUMBER.match, table.values(i)))
    ]
    chosen = [table.require("column", name) for name in dict.fromkeys(asked)] or numeric
    if not chosen or not table.rows:
        raise InputError(
            f"{table.path} has no new scores; give a row per sample and a column per metric, "
            "named unlike drgctl's own"
        )
    for i, name in ((i, metrics[i]) for i in chosen):
        if not name:
            raise InputError(
                f"{table.path} has numbers in column {i + 1}, whose heading {table.names[i]!r} "
                "cannot name a metric; give it letters or digits"
            )
        if name in _TAKEN | own or _DERIVED.fullmatch(name) or metrics.count(name) > 1:
            raise InputError(f"{table.path} has a column {name}, a name that is taken; rename it")
    ours = own if table.find("signature") is not None else ()  # as `drgctl samples` wrote them
    passed_over = [table.names[i] for i in others if i not in chosen and metrics[i] not in ours]
    return {metrics[i]: i for i in chosen}, passed_over


def _by_evaluation(
    store: Store, table: TableFile, trial: str | None, split: str | None
) -> dict[Evaluation, list[int]]:
    """Row numbers, by the trial and split that their columns or else the options name."""
    trials, splits = table.find("trial_id"), table.find("split")
    if trial is None and trials is None:
        raise InputError(f"{table.path} has no column trial_id; name the trial with --trial")
    named = defaultdict(list)
    for number, cells in enumerate(table.rows):
        row_split = (split or "test") if splits is None else cells[splits]
        named[trial if trials is None else cells[trials], row_split].append(number)
    found: dict[Evaluation, list[int]] = defaultdict(list)
    for (row_trial, row_split), numbers in named.items():
        place = table.places[numbers[0]]
        if not (row_trial and re.fullmatch("[0-9a-fA-F]+", row_trial)):
            raise table.error(place, "has no trial's id under trial_id; fill it in")
        trial_id = queries.find_trial(store, row_trial).id
        known = {"val", "test", *queries.trial_evaluations(store, trial_id)}
        if splits is not None and row_split not in known:
            raise table.error(place, "has a split that is neither val, test nor an external set")
        if trial not in (None, trial_id) or split not in (None, row_split):
            raise table.error(place, "has another trial or split than the options; leave them out")
        found[queries.find_evaluation(store, trial_id, row_split)] += numbers
    return found


def _statistics(
    store: Store,
    table: TableFile,
    evaluation: Evaluation,
    numbers: list[int],
    ids: int,
    columns: dict[str, int],
) -> Statistics:
    order = [sample.id for sample in queries.split_samples(store, evaluation.split_id)]
    known = set(order)
    scores: dict[str, list[float]] = {}
    for number in numbers:
        cells, place = table.rows[number], table.places[number]
        if cells[ids] not in known:
            raise table.error(
                place,
                f"has an id that is not in the {evaluation.split} split; "
                "keep ids as text, leading zeros included",
            )
        if cells[ids] in scores:
            raise table.error(place, "repeats a sample's id; keep one row for each")
        for name, i in columns.items():
            if not _NUMBER.fullmatch(cells[i]) or not math.isfinite(float(cells[i])):
                raise table.error(
                    place,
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
