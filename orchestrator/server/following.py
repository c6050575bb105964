"""Waiting for submitted sweeps, reading their logs, and cancelling them."""

import time
from collections.abc import Iterator, Sequence

from drg.errors import DrgError, InputError
from orchestrator.output import note
from orchestrator.server import receipts
from orchestrator.server.detached import ensure_server
from orchestrator.store import Store, queue
from orchestrator.store.queue import Submission

_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_TO_STOP = 30


def wait(store: Store, db: str | None, sweep: str | None) -> list[Submission]:
    """Returns the sweep; or without a name, those queued since the queue was last empty."""
    since, served = None, True
    while True:
        found = queue.all_submissions(store)
        since = since or max((one.batch for one in found), default=None)
        names = [sweep] if sweep else [s.request.sweep for s in found if s.batch >= (since or 0)]
        chosen = [queue.latest(found, name) for name in dict.fromkeys(names)]
        if not any(one.is_open for one in chosen):
            return chosen
        served, was_served = ensure_server(store, db), served
        if was_served and not served:
            note("Nothing is serving; waiting for `drgctl serve`.")
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def with_results(ended: Sequence[Submission]) -> list[str]:
    """The sweeps that ran to their end, if with failed trials."""
    return [one.request.sweep for one in ended if "unfinished" in one.outcome]


def raise_failures(ended: Sequence[Submission]) -> None:
    """As running them with `sweep` would have."""
    failed = [one for one in ended if one.state == "failed"]
    kind = InputError if any(one.outcome.get("bad_input") for one in failed) else DrgError
    if failed:
        raise kind("\n".join(f"{one.request.sweep}: {one.problem}" for one in failed))


def read_log(store: Store, sweep: str | None, follow: bool) -> Iterator[str]:
    """By default of the sweep that is running, or else the latest."""
    if not (found := queue.all_submissions(store)):
        raise InputError("no sweep has been submitted; `drgctl submit` queues one")
    running = (one for one in found if one.state == "running")
    chosen = queue.latest(found, sweep) if sweep else next(running, found[-1])
    if chosen.state in ("queued", "cancelled"):
        note(f"{chosen.request.sweep} is {chosen.state}.")
    count, more = 0, True
    while more:
        messages, more = queue.read_log(store, chosen.request.id, count)
        count += len(messages)
        yield from messages
        if more := more and follow:
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def cancel(store: Store, sweep: str | None) -> str:
    """By default this user's latest that has not ended. Returns its name, once it has stopped."""
    found = queue.all_submissions(store)
    own = [one for one in found if one.is_open and one.request.submitter == receipts.this_user()]
    if not (sweep or own):
        raise InputError("the queue has no sweep of yours; `drgctl status` lists the others")
    chosen = queue.latest(found, sweep) if sweep else own[-1]
    name = chosen.request.sweep
    if not chosen.is_open:
        note(f"{name} has ended already: it is {chosen.state}.")
        return name
    queue.cancel(store, name)
    receipts.remove(chosen.request)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while any(s.server_id and s.request.sweep == name for s in queue.all_submissions(store)):
        if time.monotonic() > deadline:
            raise DrgError(f"{name} is cancelled, but its server has not stopped it yet")
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    note(f"Cancelled {name}. What it finished is kept, and submitting it again does the rest.")
    return name
