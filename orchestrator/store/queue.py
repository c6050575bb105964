"""The queue: submitted sweeps, their logs, and the servers that run them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from drg.errors import InputError, suggest
from orchestrator.store import schema
from orchestrator.store.database import reads, storable, writes
from orchestrator.store.liveness import live_drivers
from orchestrator.store.schema import logs, submissions


@dataclass(frozen=True)
class Request:
    """What was submitted. Whoever can write to the store may have written it."""

    id: str
    sweep: str
    submitter: str  # USER@HOST
    grid: str  # the text
    file: str  # where its relative paths start, whether or not it was a file
    is_file: bool
    plan: dict[str, Any]  # what the grid came to: hashes of its data and jobs, and its size


@dataclass(frozen=True)
class Submission:
    request: Request
    turn: int  # its place in the order of submission
    batch: int  # the first turn since the queue was last empty
    priority: int
    state: str  # queued, running, finished, failed or cancelled
    server_id: str | None  # of the live server that has it, which a cancelled one may still do
    deaths: int  # of servers, while they ran it
    submitted_at: datetime
    ended_at: datetime | None
    outcome: dict[str, Any] = field(default_factory=dict)  # unfinished, or error and bad_input

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def problem(self) -> str | None:
        if count := self.outcome.get("unfinished"):
            return (
                f"{count:,} of its trials did not finish; `drgctl logs` shows why, "
                "and submitting it again retries them"
            )
        return self.outcome.get("error")

    @property
    def rank(self) -> tuple[int, int]:
        return -self.priority, self.turn


@dataclass(frozen=True)
class Server:
    id: str
    owner: str  # USER@HOST
    detached: bool  # and so running only what its owner submitted
    pid: int
    dashboard: str | None = None
    token_file: str | None = None

    def takes(self, submitter: str) -> bool:
        return not self.detached or self.owner == submitter


def read_submissions(db: Connection, only_open: bool = False) -> list[Submission]:
    """Oldest first."""
    live, found = live_drivers(db), []
    query = select(submissions).order_by(submissions.c.turn)
    for row in db.execute(query.filter_by(state="queued") if only_open else query):
        held = row.server_id in live
        found.append(
            Submission(
                Request(*(getattr(row, name) for name in Request.__annotations__)),
                row.turn,
                row.batch,
                row.priority,
                "running" if held and row.state == "queued" else row.state,
                row.server_id if held else None,
                row.deaths + (row.server_id is not None and not held),
                row.submitted_at,
                row.ended_at,
                row.outcome or {},
            )
        )
    return found


def read_servers(db: Connection) -> list[Server]:
    live = schema.servers.c.id.in_(live_drivers(db))
    return [Server(*row) for row in db.execute(select(schema.servers).where(live))]


all_submissions = reads(read_submissions)
live_servers = reads(read_servers)


def latest(found: Sequence[Submission], sweep: str) -> Submission:
    named = {one.request.sweep: one for one in found}
    if sweep not in named:
        remedy = suggest(sweep, named) if named else "`drgctl submit` queues one"
        raise InputError(f"no sweep named {sweep} has been submitted; {remedy}")
    return named[sweep]


@writes
def add(db: Connection, requests: Sequence[Request], priority: int) -> list[Submission]:
    """Queue all or none. One that is there already only takes the new priority."""
    for request in requests:
        found = read_submissions(db)
        namesakes = [one for one in found if one.request.sweep == request.sweep]
        if any([_is_repeat(request, one.request) for one in namesakes if one.is_open][-1:]):
            _change(db, namesakes[-1].request.id, priority=priority)
            continue
        replaced = [one.request.id for one in namesakes if not one.server_id]
        db.execute(delete(submissions).where(submissions.c.id.in_(replaced)))
        turn = found[-1].turn + 1 if found else 1
        batch = next((one.batch for one in found if one.is_open), turn)
        row = {"turn": turn, "batch": batch, "priority": priority, "state": "queued", "deaths": 0}
        db.execute(insert(submissions).values(**asdict(request), **row, submitted_at=func.now()))
    found = read_submissions(db)
    return [latest(found, request.sweep) for request in requests]


def _is_repeat(new: Request, old: Request) -> bool:
    """Of two open sweeps of one name, only a file's new version may follow the first."""
    if (new.grid, new.file, new.plan) == (old.grid, old.file, old.plan):
        return True
    if not (new.is_file and (new.file, new.submitter) == (old.file, old.submitter)):
        raise InputError(
            f"the queue already has a sweep named {new.sweep}, from {old.submitter}; "
            "give this grid a `name` of its own, or `drgctl cancel` that sweep"
        )
    return False


@writes
def cancel(db: Connection, sweep: str) -> None:
    queued = update(submissions).filter_by(sweep=sweep, state="queued")
    db.execute(queued.values(state="cancelled", ended_at=func.now()))


@writes
def forget(db: Connection, sweep: str) -> None:
    """Delete a sweep's submissions and their logs."""
    if any(s.request.sweep == sweep and (s.is_open or s.server_id) for s in read_submissions(db)):
        raise InputError(f"the sweep {sweep} is in the queue; `drgctl cancel` it first")
    db.execute(delete(submissions).filter_by(sweep=sweep))


@writes
def take(db: Connection, key: str, server_id: str) -> bool:
    """Give a submission to a server, unless another has it, or an earlier one of its name."""
    found = read_submissions(db)
    wanted = next((one for one in found if one.request.id == key and one.is_open), None)
    if wanted is None or wanted.server_id:
        return bool(wanted and wanted.server_id == server_id)
    if any(one.server_id and one.request.sweep == wanted.request.sweep for one in found):
        return False
    _change(db, key, server_id=server_id, deaths=wanted.deaths)
    return True


@writes
def release(db: Connection, key: str, server_id: str, outcome: dict[str, Any] | None) -> None:
    """Without an outcome, the next server goes on with it."""
    held = update(submissions).filter_by(id=key, server_id=server_id)
    if outcome is not None:
        state = "failed" if any(outcome.values()) else "finished"
        ended = {"state": state, "outcome": outcome, "ended_at": func.now()}
        db.execute(held.filter_by(state="queued").values(ended))
    db.execute(held.filter_by(state="cancelled").values(ended_at=func.now()))
    db.execute(held.values(server_id=None))


@writes
def add_log(db: Connection, key: str, messages: Sequence[str]) -> None:
    if db.scalar(select(submissions.c.id).filter_by(id=key)):
        start = db.scalar(select(func.count()).where(logs.c.submission_id == key)) or 0
        rows = [(key, n, storable(text)) for n, text in enumerate(messages, start)]
        db.execute(insert(logs).values(rows))


@reads
def read_log(db: Connection, key: str, start: int = 0) -> tuple[list[str], bool]:
    """The messages from `start` on, and whether more may follow."""
    rest = select(logs.c.message).filter_by(submission_id=key).where(logs.c.position >= start)
    more = any(s.request.id == key and (s.is_open or s.server_id) for s in read_submissions(db))
    return list(db.scalars(rest.order_by(logs.c.position))), more


@writes
def register(db: Connection, server: Server) -> bool:
    """Add or update a server. A detached one is not needed if another takes its owner's sweeps."""
    others = [one for one in read_servers(db) if one.id != server.id]
    known = db.scalar(select(schema.servers.c.id).filter_by(id=server.id))
    if server.detached and not known and any(one.takes(server.owner) for one in others):
        return False
    db.execute(delete(schema.servers).where(schema.servers.c.id.not_in([o.id for o in others])))
    db.execute(insert(schema.servers).values(asdict(server)))
    return True


@writes
def retire(db: Connection, server_id: str, takes: Callable[[Request], bool]) -> bool:
    """Remove a server that has nothing left to take. At once, so that `submit` starts another."""
    if any(takes(one.request) for one in read_submissions(db, only_open=True)):
        return False
    db.execute(delete(schema.servers).filter_by(id=server_id))
    return True


def _change(db: Connection, key: str, **values: Any) -> None:
    db.execute(update(submissions).filter_by(id=key).values(values))
