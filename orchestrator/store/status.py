"""How far each sweep has got."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, select

from drg.errors import InputError, suggest
from orchestrator.store import searches
from orchestrator.store.database import reads
from orchestrator.store.lineage import with_parts
from orchestrator.store.liveness import live_drivers
from orchestrator.store.queue import Server, Submission, read_servers, read_submissions
from orchestrator.store.schema import (
    LISTED,
    claims,
    evaluations,
    models,
    scores,
    sweep_trials,
    sweeps,
    trials,
)

STATES = ("queued", "running", "done", "failed")


@dataclass(frozen=True)
class Item:
    """A model or a trial. Work whose driver has died is queued again."""

    id: str
    state: str
    error: str | None
    progress: dict[str, Any] | None = None  # a training's step, steps and loss


@dataclass(frozen=True)
class SweepStatus:
    name: str
    metric: str
    started_at: datetime  # of its latest run
    live: bool
    models: list[Item]
    trials: list[Item]
    submission: Submission | None = None  # unless `drgctl sweep` has run it since
    server: Server | None = None
    search: Sequence[Item] = ()  # its trials, with their numbers as ids
    has_finalists: bool = False

    @property
    def state(self) -> str:
        left = {trial.state for trial in (*self.trials, *self.search)} - set(searches.ENDED)
        if self.search and not (self.has_finalists or left):
            left = {"queued" if any(one.state == "done" for one in self.search) else "failed"}
        if self.live:
            return "running"
        if self.submission and self.submission.state != "finished":
            return self.submission.state
        return "finished" if not left else "failed" if left == {"failed"} else "stopped"

    def by_kind(self) -> dict[str, Sequence[Item]]:
        return {"model": self.models, "trial": self.trials, "search_trial": self.search}

    def summary(self) -> dict[str, Any]:
        """Its row in the list of sweeps."""
        return {
            "sweep": self.name,
            "started": self.started_at.isoformat(" ", "seconds"),
            "state": self.state,
            "models": len(self.models),
            "trials": len(self.trials),
            "metric": self.metric,
        }

    def counts(self) -> dict[str, Any]:
        """Its trials and models in each state, and their errors."""
        errors = [
            {f"{kind}_id": item.id, "error": item.error}
            for kind, items in self.by_kind().items()
            for item in items
            if item.state == "failed"
        ]
        trained = {f"models_{state}": count for state, count in _tally(self.models).items()}
        if self.search:
            trained |= {f"search_{k}": n for k, n in _tally(self.search, searches.STATES).items()}
        row = {"sweep": self.name, "state": self.state, **_tally(self.trials)}
        if not (submission := self.submission):
            return row | trained | {"errors": errors}
        queued = {
            "priority": submission.priority,
            "submitted_by": submission.request.submitter,
            "submitted": _local(submission.submitted_at).isoformat(" ", "seconds"),
            "dashboard": self.server and self.server.dashboard,
        }
        errors += [{"error": submission.problem}] if "error" in submission.outcome else []
        return row | trained | queued | {"errors": errors}


def _tally(items: Collection[Item], states: Sequence[str] = STATES) -> dict[str, int]:
    counts = Counter(item.state for item in items)
    return {state: counts[state] for state in states}


def _local(time: datetime) -> datetime:
    """SQLite's clock is in UTC, and does not say so."""
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone()


@reads
def overview(db: Connection, name: str | None = None) -> list[SweepStatus]:
    """The queue in its order, and then the other sweeps; or only the sweep of this name."""
    found = {status.name: status for status in _statuses(db)}
    for sweep, one in _submissions(db).items():
        if sweep not in found:  # it has not started
            waiting, size = [Item("", "queued", None)], one.request.plan
            work = waiting * size["models"], waiting * size["trials"]
            found[sweep] = SweepStatus(sweep, "", _local(one.submitted_at), False, *work, one)
    if name is not None and name not in found:
        remedy = suggest(name, found) if found else "the store has none yet"
        raise InputError(f"there is no sweep {name}; {remedy}")
    servers = {server.id: server for server in read_servers(db)}
    ranks = {}
    for sweep, status in found.items():
        if status.submission and status.submission.is_open:
            ranks[sweep] = status.submission.rank
            found[sweep] = replace(status, server=servers.get(status.submission.server_id or ""))
    order = dict.fromkeys([*sorted(ranks, key=ranks.__getitem__), *found])
    return [found[sweep] for sweep in order if name in (None, sweep)]


def _submissions(db: Connection) -> dict[str, Submission]:
    """Each sweep's latest."""
    return {one.request.sweep: one for one in read_submissions(db)}


def _statuses(db: Connection) -> list[SweepStatus]:
    """The latest sweep comes first."""
    submitted = _submissions(db)
    live = live_drivers(db)
    claimed = set(db.scalars(select(claims.c.job_id).where(claims.c.driver_id.in_(live))))

    def items(table: Table, ids: Any, *more: Any) -> list[Item]:
        query = select(*table.c["id", "state", "error"], *more)
        return [
            Item(key, "running" if key in claimed and state != "done" else state, *rest)
            for key, state, *rest in db.execute(query.where(table.c.id.in_(ids)).order_by("id"))
        ]

    # Outputs are stored before their scores, and a trial is not done without any.
    bare = select(evaluations.c.trial_id).outerjoin(scores).where(scores.c.id.is_(None))
    unscored = set(db.scalars(bare))
    found = []
    for sweep in db.execute(select(sweeps).order_by(-sweeps.c.turn)).all():
        listed = select(sweep_trials.c.trial_id).filter_by(sweep=sweep.name).where(LISTED)
        search_id, size = searches.read_search(db, sweep.name)
        tried = searches.read_tried(db, search_id, size)
        wanted = [one.model_id for one in tried.values() if one.state in ("queued", "done")]
        decoded = models.c.id.in_(select(trials.c.model_id).where(trials.c.id.in_(listed)))
        used = select(models.c.id).where(decoded | models.c.id.in_(wanted)).correlate(None)
        submission = submitted.get(sweep.name)
        if submission and submission.ended_at and submission.ended_at < sweep.started_at:
            submission = None
        running = sweep.driver_id in live
        scoring = "running" if running else "queued"
        own = [
            replace(one, state=scoring) if one.state == "done" and one.id in unscored else one
            for one in items(trials, listed)
        ]
        trained = items(models, with_parts(used), models.c.progress)
        about = sweep.name, sweep.metric, _local(sweep.started_at), running
        search = []
        for number in range(1, size + 1):
            one = tried.get(number) or searches.Tried(search_id, number, {}, {})
            state = "running" if searches.job_id(search_id, number) in claimed else one.state
            search.append(Item(str(number), state, one.error))
        chosen = not {one.trial_id for one in tried.values()}.isdisjoint(one.id for one in own)
        found.append(SweepStatus(*about, trained, own, submission, None, search, chosen))
    return found


statuses = reads(_statuses)
