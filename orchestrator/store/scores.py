"""Storing scores, with all that is derived from their per-sample statistics.

Deriving takes far longer than writing, so it is done before the store is locked.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import count, repeat
from typing import Any

import numpy as np
from sqlalchemy import Connection, and_, delete, func, insert, select, update

from drg import metrics
from drg.metrics import Metric, Statistics
from orchestrator.store import schema
from orchestrator.store.database import Store, insert_many, reads
from orchestrator.store.queries import Evaluation
from orchestrator.store.records import Settings
from orchestrator.store.schema import IMPORTED, evaluations, samples, scores
from orchestrator.store.schema import metric_versions as versions
from orchestrator.store.slices import score_slices
from workers.jobs.score import Scores

# By trial, then by split's name and id, then by signature and metric.
type Revisions = dict[str, dict[tuple[str, str], dict[tuple[str, str], str]]]

_BY_SAMPLE = schema.sample_scores.c.keys()[2:]
_REVISION = func.coalesce(versions.c.revision, "1").label("revision")
_SAME_METRIC = and_(*(versions.c[key] == schema.statistics.c[key] for key in ("score_id", "name")))


@dataclass(frozen=True)
class _MetricRows:
    statistics: bytes
    measures: dict[str, tuple[float | None, ...]]  # by column
    draws: dict[str, bytes]


@dataclass(frozen=True)
class ScoreRows:
    scores: Scores
    by_metric: dict[str, _MetricRows]
    by_sample: Mapping[str, Any]


def score_rows(store: Store, split_id: str, scored: Scores) -> ScoreRows:
    by_metric = _metric_rows(store, split_id, scored.statistics)
    return ScoreRows(scored, by_metric, metrics.sample_scores(scored.statistics))


def write_scores(db: Connection, evaluation_id: int, rows: ScoreRows) -> None:
    """Add what the evaluation lacks under this signature, and replace other revisions' scores."""
    scored = rows.scores
    score_id = _find(db, evaluation_id, scored.signature)
    if score_id is None:
        score_id = _create(db, evaluation_id, scored.signature, scored.settings.resolved())
    query = select(schema.statistics.c.name, _REVISION).outerjoin(versions, _SAME_METRIC)
    stored = dict(db.execute(query.where(schema.statistics.c.score_id == score_id)).all())
    measured = (metric for metric in scored.settings.chosen if metric.key in rows.by_metric)
    new = [metric for metric in measured if stored.get(metric.key) != metric.revision]
    for metric in (metric for metric in new if metric.key in stored):
        headings = select(versions.c.headings).filter_by(score_id=score_id, name=metric.key)
        _delete(db, score_id, [metric.key], db.scalar(headings) or metric.headings)
    _insert(db, score_id, {metric.key: rows.by_metric[metric.key] for metric in new})
    insert_many(db, versions, ((score_id, *_version_row(metric, rows)) for metric in new))
    if scored.health and new:
        health = asdict(scored.health)
        if stored:
            _delete(db, score_id, (), health)
            db.execute(delete(schema.sample_scores).filter_by(score_id=score_id))
        insert_many(db, schema.measures, ((score_id, *one, *[None] * 4) for one in health.items()))
        columns = [rows.by_sample[name] for name in _BY_SAMPLE]
        insert_many(db, schema.sample_scores, zip(repeat(score_id), count(), *columns))


def _version_row(metric: Metric, rows: ScoreRows) -> tuple[object, ...]:
    """Only a plugin can turn its statistics into each sample's scores, so those are kept too."""
    by_sample = np.array([rows.by_sample[name] for name in metric.headings], np.float64)
    kept = None if metric.is_built_in() else metrics.pack(by_sample)
    return metric.key, metric.revision, json.dumps(metric.headings), metric.lower_is_better, kept


@reads
def stored_revisions(db: Connection, trial_id: str | None = None) -> Revisions:
    """What every trial's outputs, or one trial's, have been scored with."""
    measured = evaluations.outerjoin(scores).outerjoin(schema.statistics)
    keys = (
        *evaluations.c["trial_id", "split", "split_id"],
        scores.c.signature,
        schema.statistics.c.name,
    )
    query = select(*keys, _REVISION).select_from(measured.outerjoin(versions, _SAME_METRIC))
    if trial_id:
        query = query.where(evaluations.c.trial_id == trial_id)
    found: Revisions = {}
    for row in db.execute(query):
        of_split = found.setdefault(row.trial_id, {}).setdefault((row.split, row.split_id), {})
        of_split[row.signature, row.name] = row.revision
    return found


@reads
def conventions(db: Connection) -> dict[str, set[tuple[str, bool]]]:
    """By trial, the presets that it has been scored under, each with its `cut_references`."""
    query = select(evaluations.c.trial_id, scores.c.scoring).join(scores)
    found: dict[str, set[tuple[str, bool]]] = {}
    for trial_id, scoring in db.execute(query.where(scores.c.signature != IMPORTED)):
        found.setdefault(trial_id, set()).add((scoring["preset"], "cut_references" in scoring))
    return found


def save_scores(store: Store, scored: Mapping[tuple[int, str], Scores]) -> None:
    """By the ids of an evaluation and its split. One that has since been replaced is skipped."""
    rows = {key: score_rows(store, split_id, each) for (key, split_id), each in scored.items()}

    def work(db: Connection) -> None:
        for key in db.scalars(select(evaluations.c.id).where(evaluations.c.id.in_(rows))).all():
            write_scores(db, key, rows[key])

    store.write(work)
    score_slices(store, evaluations.c.id.in_(rows))


def save_imported(
    store: Store, imported: Mapping[Evaluation, Statistics], lower_is_better: Collection[str]
) -> None:
    """Store another tool's metrics, all or none, replacing any of the same names."""
    rows = {to.id: _metric_rows(store, to.split_id, each) for to, each in imported.items()}

    def work(db: Connection) -> None:
        for evaluation_id, new in rows.items():
            key = _find(db, evaluation_id, IMPORTED) or _create(db, evaluation_id, IMPORTED, {})
            _delete(db, key, new, new)
            better = db.execute(select(scores.c.scoring).filter_by(id=key)).scalar_one()
            better |= {name: "lower" if name in lower_is_better else "higher" for name in new}
            db.execute(update(scores).filter_by(id=key).values(scoring=better))
            _insert(db, key, new)

    store.write(work)
    score_slices(store, evaluations.c.id.in_(rows))


def _metric_rows(store: Store, split_id: str, statistics: Statistics) -> dict[str, _MetricRows]:
    query = select(samples.c.group_id, samples.c.seen).filter_by(split_id=split_id)
    found = store.read(lambda db: db.execute(query.order_by(samples.c.position)).all())
    groups, flags = zip(*found, strict=True)
    draws = metrics.bootstrap(statistics, groups)
    seen, unseen = (
        metrics.corpus_scores(statistics, [flag is side for flag in flags])
        for side in (True, False)
    )
    rows = {}
    for name, values in statistics.items():
        whole = metrics.corpus_scores({name: values})
        bounds = {column: metrics.interval(draws[column]) or (None, None) for column in whole}
        rows[name] = _MetricRows(
            metrics.pack(values),
            {k: (value, *bounds[k], seen[k], unseen[k]) for k, value in whole.items()},
            {column: np.asarray(draws[column], "<f8").tobytes() for column in whole},
        )
    return rows


def _find(db: Connection, evaluation_id: int, signature: str) -> int | None:
    found: int | None = db.scalar(
        select(scores.c.id).filter_by(evaluation_id=evaluation_id, signature=signature)
    )
    return found


def _create(db: Connection, evaluation_id: int, signature: str, scoring: Settings) -> int:
    row = insert(scores).values(evaluation_id=evaluation_id, signature=signature, scoring=scoring)
    return int(db.execute(row.returning(scores.c.id)).scalar_one())


def _delete(db: Connection, score_id: int, keys: Iterable[str], headings: Iterable[str]) -> None:
    by_key = schema.statistics, versions
    by_heading = schema.measures, schema.draws, schema.slice_measures
    for tables, names in ((by_key, list(keys)), (by_heading, list(headings))):
        for table in tables:
            db.execute(delete(table).where(table.c.score_id == score_id, table.c.name.in_(names)))


def _insert(db: Connection, score_id: int, by_metric: Mapping[str, _MetricRows]) -> None:
    rows = by_metric.values()
    measures = ((score_id, k, *values) for one in rows for k, values in one.measures.items())
    insert_many(db, schema.measures, measures)
    insert_many(db, schema.statistics, ((score_id, k, v.statistics) for k, v in by_metric.items()))
    insert_many(db, schema.draws, ((score_id, *pair) for one in rows for pair in one.draws.items()))
