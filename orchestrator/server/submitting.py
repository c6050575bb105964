"""Checking grids and queueing them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from drg.errors import InputError
from drg.registry import plugins
from orchestrator.cluster.resources import ResourceOptions
from orchestrator.grid import load_grid
from orchestrator.output import note
from orchestrator.server import receipts
from orchestrator.server.detached import ensure_server
from orchestrator.server.frozen import freeze
from orchestrator.store import open_store, queue
from orchestrator.sweep.naming import check_names
from orchestrator.sweep.plan import make_plan
from workers.storage import Location

HIGHEST_PRIORITY = 1_000_000


def submit(
    grids: Iterable[Path | Mapping[str, Any]],
    db: str | None,
    priority: int = 0,
    serve: bool = True,
    storage: str | os.PathLike[str] | None = None,
    **resources: Any,
) -> list[str]:
    """Returns the sweeps' names. The storage and the resources are for a server that it starts."""
    if abs(priority) > HIGHEST_PRIORITY:
        raise InputError(f"--priority must be from -{HIGHEST_PRIORITY:,} to {HIGHEST_PRIORITY:,}")
    options = ResourceOptions(**resources)
    location = Location.parse(os.fspath(storage)) if storage else None
    plugins.discover()
    plans = [make_plan(load_grid(grid)) for grid in grids]
    with open_store(db, create=True) as store:
        check_names(plans, store)
        servers = [one for one in queue.live_servers(store) if one.takes(receipts.this_user())]
        if (servers or not serve) and (location or options != ResourceOptions()):
            note("The storage and the resources are the server's, so yours have no effect.")
        # If a team's server goes down, its sweeps must not start running on a laptop.
        ours = serve and all(one.detached for one in servers)
        # `wait` may start the server again, from another folder.
        folders = {"storage": str(location or store.folder)}
        if options.tensorboard:
            folders["tensorboard"] = str(Path(options.tensorboard).expanduser().resolve())
        server = {
            "options": asdict(options) | folders,
            "devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
        }
        receipt = receipts.Receipt(plugins.loaded(), server if ours else None)
        requests = [freeze(plan, store) for plan in plans]
        before = [one.request for one in queue.all_submissions(store, only_open=True)]
        try:
            for request in requests:
                receipts.write(request, receipt)
            added = queue.add(store, requests, priority)
        finally:
            after = [one.request for one in queue.all_submissions(store, only_open=True)]
            for request in (one for one in (*before, *requests) if one not in after):
                receipts.remove(request)
        for one in added:
            name = one.request.sweep
            if one.request not in requests:
                if receipts.read(one.request):
                    receipts.write(one.request, receipt)  # with the server that is now asked for
                note(f"{name} is {one.state} already, and now has priority {priority}.")
                continue
            if any(old.sweep == name and old not in after for old in before):
                note(f"This grid takes the place of the {name} that was waiting.")
            note(f"Queued {name}, with priority {priority}.")
        if not ensure_server(store, db):
            note("Nothing is serving; the queue waits for `drgctl serve`.")
    return [request.sweep for request in requests]
