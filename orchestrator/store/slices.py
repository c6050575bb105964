"""Slices of a split, and their scores, which are summed from the stored statistics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select, update

from drg import metrics
from drg.data.slices import REFERENCE
from drg.metrics import COLUMNS, METRICS, Statistics
from drg.metrics.findings import Findings, normality
from drg.metrics.ngrams import Floats
from orchestrator.store import queries, results
from orchestrator.store.database import Store, insert_many, reads, storable
from orchestrator.store.schema import draws, evaluations, samples, scores, splits, statistics
from orchestrator.store.schema import slice_levels as levels
from orchestrator.store.schema import slice_measures as measures


class Level(NamedTuple):
    """The samples that have one value of a slice."""

    id: int
    name: str
    level: str
    positions: list[int]
    groups: list[str | None]
    seen: int  # inputs that are also in the training split

    def bootstrap(self, whole: Statistics) -> dict[str, Floats]:
        own = {key: values[self.positions] for key, values in whole.items()}
        return metrics.bootstrap(own, self.groups)


def set_slices(store: Store, split_id: str, columns: Mapping[str, Sequence[str]] = {}) -> None:
    """Store each sample's value in these columns and its reference's kind, and score them."""
    wanted, revision = dict(columns), Findings().revision
    labeller = select(splits.c.labeller).filter_by(id=split_id)
    if store.read(lambda db: db.scalar(labeller)) != revision:
        kinds = normality(sample.target for sample in queries.split_samples(store, split_id))
        # Where the rules find nothing at all, these are no chest X-ray reports.
        wanted[REFERENCE] = kinds if "abnormal" in kinds else []

    def work(db: Connection) -> None:
        db.execute(update(splits).filter_by(id=split_id).values(labeller=revision))
        for name, values in wanted.items():
            members = defaultdict(list)
            for position, value in enumerate(values):
                members[storable(value)].append(position)
            own = {"split_id": split_id, "name": name}
            stored = db.execute(select(*levels.c["level", "positions"]).filter_by(**own))
            if dict(stored.all()) != members:
                db.execute(delete(levels).filter_by(**own))
                for level, at in sorted(members.items()):
                    db.execute(insert(levels).values(**own, level=level, n=len(at), positions=at))

    if wanted:
        store.write(work)
    score_slices(store, evaluations.c.split_id == split_id)


def score_slices(store: Store, which: ColumnElement[bool]) -> None:
    """Add the slices' scores that these evaluations lack."""
    had = exists().where(
        measures.c.score_id == scores.c.id,
        measures.c.level_id == levels.c.id,
        measures.c.name == draws.c.name,
    )
    query = (
        select(levels.c.split_id, scores.c.id, levels.c.id, draws.c.name)
        .select_from(evaluations.join(scores).join(draws))
        .join(levels, levels.c.split_id == evaluations.c.split_id)
        .where(which, ~had)
    )
    lacking: dict[tuple[str, int], dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for split_id, score_id, level_id, name in store.read(lambda db: db.execute(query).all()):
        lacking[split_id, score_id][level_id].add(name)
    known = {split_id: split_levels(store, split_id) for split_id in {key[0] for key in lacking}}
    for (split_id, score_id), names in lacking.items():
        stored = {row[0]: row[1] for row in results.stored_statistics(store, [score_id])}
        _write(store, score_id, list(_rows(stored, known[split_id], names)))


def _rows(
    stored: Mapping[str, bytes], known: Sequence[Level], lacking: Mapping[int, set[str]]
) -> Iterator[tuple[Any, ...]]:
    wanted = set().union(*lacking.values())
    keys = {COLUMNS[name] for name in wanted & COLUMNS.keys()}
    keys |= stored.keys() - METRICS.keys() if wanted - COLUMNS.keys() else set()
    whole = {key: metrics.unpack(stored[key]) for key in keys & stored.keys()}
    for level in (level for level in known if level.id in lacking and whole):
        several = metrics.count_units(level.groups) > 1
        for name, drawn in level.bootstrap(whole).items():
            if name in lacking[level.id]:
                value = None if np.isnan(drawn[0]) else float(drawn[0])
                bounds = (several and metrics.interval(drawn)) or (None, None)
                # The standard metrics' draws are made again when a test needs them.
                kept = None if name in COLUMNS else np.asarray(drawn, "<f8").tobytes()
                yield level.id, name, value, *bounds, kept


def _write(store: Store, score_id: int, rows: Sequence[tuple[Any, ...]]) -> None:
    """Another thread may have been first, or have replaced the score or the slice."""

    def work(db: Connection) -> None:
        own = select(*measures.c["level_id", "name"]).filter_by(score_id=score_id)
        there = set(map(tuple, db.execute(own)))
        current = set(db.scalars(select(levels.c.id).where(levels.c.id.in_({r[0] for r in rows}))))
        if db.scalar(select(scores.c.id).filter_by(id=score_id)):
            new = (row for row in rows if row[0] in current and row[:2] not in there)
            insert_many(db, measures, ((score_id, *row) for row in new))

    if rows:
        store.write(work)


@reads
def split_levels(db: Connection, split_id: str) -> list[Level]:
    query = select(*samples.c["group_id", "seen"]).filter_by(split_id=split_id)
    facts = db.execute(query.order_by(samples.c.position)).all()
    query = select(*levels.c["id", "name", "level", "positions"]).filter_by(split_id=split_id)
    return [
        Level(key, name, level, at, [facts[i][0] for i in at], sum(bool(facts[i][1]) for i in at))
        for key, name, level, at in db.execute(query.order_by(levels.c.id))
    ]


@reads
def level_measures(db: Connection, level_ids: Iterable[int]) -> Sequence[Sequence[Any]]:
    """The score's id, the metric's name, its value and its bounds."""
    columns = measures.c["score_id", "name", "value", "low", "high"]
    return db.execute(select(*columns).where(measures.c.level_id.in_(set(level_ids)))).all()


@reads
def level_draws(db: Connection, by_score: Mapping[int, Level], metric: str) -> dict[int, bytes]:
    """As `results.stored_draws`, on the given level of each score."""
    if metric not in COLUMNS:
        query = select(*measures.c["score_id", "draws"]).filter_by(name=metric)
        ids = {level.id for level in by_score.values()}
        return dict(db.execute(query.where(measures.c.level_id.in_(ids))).all())
    key = COLUMNS[metric]
    query = select(*statistics.c["score_id", "data"]).filter_by(name=key)
    return {
        i: np.asarray(by_score[i].bootstrap({key: metrics.unpack(data)})[metric], "<f8").tobytes()
        for i, data in db.execute(query.where(results.among(statistics.c.score_id, by_score)))
    }
