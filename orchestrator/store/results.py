"""Reading scored trials, as plain rows for `orchestrator.results` to make frames of."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, bindparam, func, select

from orchestrator.store.database import reads
from orchestrator.store.schema import (
    IMPORTED,
    LISTED,
    draws,
    evaluations,
    measures,
    members,
    metric_versions,
    models,
    samples,
    scores,
    splits,
    statistics,
    sweep_trials,
    trials,
)

_imported = scores.alias("imported")
_SCORED = (
    select(
        trials.c.id.label("trial_id"),
        *trials.c["kind", "model_id", "parent_id", "weights", "settings", "details"],
        *evaluations.c["split", "split_id"],
        *splits.c["n", "units", "grouping_id"],
        *scores.c["evaluation_id", "signature", "scoring"],
        scores.c.id.label("score_id"),
        func.coalesce(_imported.c.id, scores.c.id).label("imported_id"),
        _imported.c.scoring.label("imported"),
    )
    .select_from(trials.join(evaluations).join(splits).join(scores))
    .outerjoin(
        _imported,
        (_imported.c.evaluation_id == evaluations.c.id) & (_imported.c.signature == IMPORTED),
    )
    .where(scores.c.signature != IMPORTED)
)
SCORED_COLUMNS = list(_SCORED.selected_columns.keys())
MEASURE_PARTS = ["value", "low", "high", "seen", "unseen"]


@reads
def scored_trials(db: Connection, which: str | Collection[str]) -> Sequence[Sequence[Any]]:
    """`SCORED_COLUMNS` for every split and signature, in the order of the grid.

    `which` is a sweep's name, or the ids of trials, whose shuffled outputs then come too.
    """
    if isinstance(which, str):
        listed = _SCORED.join(sweep_trials, sweep_trials.c.trial_id == trials.c.id)
        query = listed.where(sweep_trials.c.sweep == which, LISTED).order_by(
            sweep_trials.c.position
        )
    else:
        query = _SCORED.where(trials.c.id.in_(which) | trials.c.parent_id.in_(which))
    return db.execute(query.order_by(scores.c.id)).all()


@reads
def named_trials(db: Connection, sweep: str, name: str) -> list[str]:
    """The ids of a sweep's baselines or imported systems of this name."""
    listed = select(trials.c.id).join(sweep_trials).where(sweep_trials.c.sweep == sweep, LISTED)
    return list(db.scalars(listed.where(trials.c.kind != "model", trials.c.decoder == name)))


@reads
def stored_measures(db: Connection, score_ids: Iterable[int]) -> Sequence[Sequence[Any]]:
    """The score's id, the measure's name, and its `MEASURE_PARTS`."""
    columns = measures.c["score_id", "name", *MEASURE_PARTS]
    found = db.execute(select(*columns).where(among(measures.c.score_id, score_ids)))
    return found.cursor.fetchall()  # the driver's own tuples, in half the time


@reads
def stored_draws(db: Connection, score_ids: Iterable[int], metric: str) -> dict[int, bytes]:
    """A metric's bootstrap draws, as little-endian doubles, for the scores that have it."""
    query = select(draws.c.score_id, draws.c.data).filter_by(name=metric)
    return dict(db.execute(query.where(among(draws.c.score_id, score_ids))).all())


@reads
def stored_statistics(db: Connection, score_ids: Iterable[int]) -> Sequence[Sequence[Any]]:
    """Each metric's name and packed statistics; for a plugin's, also its headings and scores."""
    same = (metric_versions.c[key] == statistics.c[key] for key in ("score_id", "name"))
    query = select(*statistics.c["name", "data"], *metric_versions.c["headings", "by_sample"])
    query = query.outerjoin(metric_versions, and_(*same))
    return db.execute(query.where(among(statistics.c.score_id, score_ids))).all()


@reads
def metric_statistics(db: Connection, score_ids: Iterable[int], metric: str) -> dict[int, bytes]:
    """One metric's packed statistics, for the scores that have it."""
    query = select(statistics.c.score_id, statistics.c.data).filter_by(name=metric)
    return dict(db.execute(query.where(among(statistics.c.score_id, score_ids))).all())


@reads
def stored_versions(db: Connection, score_ids: Iterable[int]) -> Sequence[Sequence[Any]]:
    """The metrics that gave these scores: their headings, revision, and whether lower is better."""
    query = select(*metric_versions.c["headings", "revision", "lower_is_better"]).distinct()
    return db.execute(query.where(among(metric_versions.c.score_id, score_ids))).all()


@reads
def count_seen(db: Connection, split_id: str) -> int:
    """How many of a split's sources are also in the training split."""
    counted = select(func.count()).where(samples.c.split_id == split_id, samples.c.seen)
    return db.execute(counted).scalar_one()


@reads
def ensemble_members(db: Connection) -> dict[str, list[str]]:
    """By ensemble, in the order of their seeds."""
    found = defaultdict(list)
    links = select(members).join(models, models.c.id == members.c.model_id)
    for ensemble, member in db.execute(links.order_by(models.c.seed)):
        found[ensemble].append(member)
    return dict(found)


def among(column: ColumnElement[int], ids: Iterable[int]) -> ColumnElement[bool]:
    # Written into the statement, since a large sweep has more ids than it may have parameters.
    return column.in_(bindparam("ids", sorted(map(int, ids)), literal_execute=True))
