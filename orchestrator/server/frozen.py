"""A plan as a request in the queue, and that request as the same plan again."""

import uuid
from dataclasses import replace
from typing import Any

from drg.errors import InputError
from orchestrator.grid import load_grid
from orchestrator.grid.document import Document
from orchestrator.server.receipts import this_user
from orchestrator.store import Store
from orchestrator.store.queue import Request
from orchestrator.sweep.plan import Plan, make_plan
from workers.ids import content_id


def freeze(plan: Plan, store: Store) -> Request:
    grid, document = plan.grid, plan.grid.document
    place = store.relative(document.path.resolve()), document.is_file
    return Request(uuid.uuid4().hex, grid.name, this_user(), document.text, *place, _summary(plan))


def thaw(request: Request, store: Store) -> Plan:
    """Refuses to run anything but what was submitted."""
    document = Document((store.folder / request.file).resolve(), request.grid)
    document.is_file = request.is_file
    plan = make_plan(replace(load_grid(document), name=request.sweep))
    now, then = _summary(plan), request.plan
    if changed := [
        name for name, digest in now["data"].items() if then["data"].get(name) != digest
    ]:
        problem = f"its data has changed since it was submitted (splits: {', '.join(changed)})"
    elif now["jobs"] != then["jobs"]:
        problem = "the server has other pretrained weights, plugins or drgctl than were submitted"
    else:
        return plan
    raise InputError(f"{document.path}: {problem}; submit it again to run it as it is now")


def _summary(plan: Plan) -> dict[str, Any]:
    return {
        "data": {**plan.data.digests, "unlabelled": plan.data.unlabelled_digest},
        "jobs": content_id(sorted(job.id for job in plan.jobs)),
        "models": plan.size[0],
        "trials": plan.size[1] + len(plan.baselines),
    }
