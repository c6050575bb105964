"""Scoring the outputs of any system, and storing them beside a sweep's."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from drg.data import PairedTexts
from drg.decoding import Decoder
from drg.errors import InputError
from drg.metrics import (
    EncodingCache,
    References,
    ScoreSettings,
    corpus_scores,
    health,
    intervals,
    tokenize,
)
from orchestrator.output import note
from orchestrator.results.flags import names_too_little, raised_flags
from orchestrator.store import Store, files, imported, queries, writing
from orchestrator.store.records import SplitResult
from workers.jobs.score import Scores

NEW_SWEEP = "imported"
_TAKEN_NAMES = {
    *Decoder.registered(),
    "direct",
    "constant",
    "nearest",
    "text-only",
    "shuffled",
    "best",
}


def score_outputs(
    pairs: PairedTexts, scoring: Mapping[str, Any], train: Sequence[str] | None = None
) -> dict[str, Any]:
    """A row like the leaderboard's. `scoring` is like a grid's `score` section."""
    return _row(pairs, _scores(pairs, scoring, train))


def store_outputs(
    store: Store,
    pairs: PairedTexts,
    scoring: Mapping[str, Any],
    train: Sequence[str] | None = None,
    *,
    name: str,
    sweep: str | None = None,
    split: str = "test",
    replace: bool = False,
) -> dict[str, Any]:
    """Also add the row to a sweep, whose scoring fills in what `scoring` leaves open."""
    if name in _TAKEN_NAMES or "=" in name or not name.strip():
        raise InputError(f"--name cannot be {name!r}, which would pass for one of drgctl's own")
    sweeps = {sweep.name: sweep for sweep in queries.all_sweeps(store)}
    sweep = sweep or next(iter(sweeps), NEW_SWEEP)
    split_id = None
    if sweep in sweeps:
        scoring = _inherited(scoring, sweeps[sweep].scoring)
        if split_id := imported.sweep_split(store, sweep, split):
            pairs = _aligned(store, pairs, split_id, f"the {split} split of the sweep {sweep}")
        elif sweeps[sweep].grid:
            raise InputError(f"the sweep {sweep} has no finished trial on a {split} split")
    scores = _scores(pairs, scoring, train, files.encodings(store))
    result = SplitResult(split_id or writing.add_split(store, pairs.samples), pairs.outputs, scores)
    key = imported.save_system(store, sweep, name, split, result, replace)
    note(f"Stored {name} as trial {key} of the {'' if sweep in sweeps else 'new '}sweep {sweep}.")
    return {"sweep": sweep, "trial_id": key, "split": split, "decoder": name} | _row(pairs, scores)


def _inherited(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    own = {"metric", "meteor"} | ({"cut_references"} if "preset" in given else set())
    metrics = [*stored.get("metrics", ()), *given.get("metrics", ())]
    return {k: v for k, v in stored.items() if k not in own} | dict(given) | {"metrics": metrics}


def _aligned(store: Store, pairs: PairedTexts, split_id: str, where: str) -> PairedTexts:
    """In the order of a stored split, with its patients."""
    given, stored = pairs.samples, tuple(queries.split_samples(store, split_id))
    by_id = {sample.id: i for i, sample in enumerate(given)}
    orders = [[by_id.get(sample.id, -1) for sample in stored], range(len(stored))]
    for order in orders if len(stored) == len(given) else ():
        texts = ((given[i].target, s.target) for i, s in zip(order, stored, strict=True))
        if -1 not in order and all(tokenize(a) == tokenize(b) for a, b in texts):
            if any(
                given[i].group not in (None, s.group) for i, s in zip(order, stored, strict=True)
            ):
                note(f"Intervals follow the patients of {where}, and not the references' own.")
            return replace(pairs, outputs=[pairs.outputs[i] for i in order], samples=stored)
    raise InputError(
        f"these {len(given)} references are not the {len(stored)} of {where}, by id or in order; "
        "export those with `drgctl samples`, or name a new sweep with --sweep"
    )


def _scores(
    pairs: PairedTexts,
    scoring: Mapping[str, Any],
    train: Sequence[str] | None,
    cache: EncodingCache | None = None,
) -> Scores:
    """A score that cannot be had is left out, with a note."""
    settings = ScoreSettings.build(scoring)
    if train and not settings.cut_references:
        raise InputError("--train has no effect without --cut-references")
    references = References([sample.target for sample in pairs.samples], settings, train)
    statistics, missing = references.available(pairs.outputs, cache)
    for column, reason in missing.items():
        note(f"No {column} score: {reason}.")
    return Scores(references.signature, settings, statistics, health(references, pairs.outputs))


def _row(pairs: PairedTexts, scores: Scores) -> dict[str, Any]:
    values = corpus_scores(scores.statistics)
    metrics = replace(scores.settings, meteor=True).chosen
    row: dict[str, Any] = {"n": len(pairs.outputs)}
    row |= {column: values.get(column) for metric in metrics for column in metric.headings}
    bounds = intervals(scores.statistics, [sample.group for sample in pairs.samples])
    for column in list(row)[1:]:
        row[f"{column}_low"], row[f"{column}_high"] = bounds.get(column) or (None, None)
    row |= asdict(scores.health) if scores.health else {}
    flags = raised_flags(row)
    if "findings" in scores.statistics and names_too_little(scores.statistics["findings"]):
        flags.append("no_abnormality")
    return row | {"flags": " ".join(flags), "signature": scores.signature}
