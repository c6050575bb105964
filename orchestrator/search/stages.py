"""A search is a sweep in two stages: its trials on validation, and then its finalists."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.grid import Cell
from orchestrator.store import Store, searches
from orchestrator.sweep.plan import Plan, Search, plan_cells
from workers.ids import content_id
from workers.jobs.search import SearchTrial

RANDOM_TRIALS = 5  # before Optuna goes by the scores
REDUCTION = 3  # one trial in so many passes a rung, and then trains so many times as long


def search_id(whole: Plan) -> str:
    """From the ids at the ranges' ends. Test samples and the number of trials play no part."""
    space, score = whole.grid.space, whole.grid.score
    assert space
    ends = [(trial.model.id, trial.settings.identity()) for trial in whole.trials.values()]
    goal = score.convention, score.metric, score.ranking.revision, whole.data.digests["val"]
    method = space.settings.rungs, space.settings.seed
    return content_id("search", repr(space.dimensions), ends, goal, method)


def next_stage(whole: Plan, store: Store | None, *, last: bool = False) -> Plan:
    """What is to be run of a grid's plan. The `last` stage does without trials that have failed."""
    if not (space := whole.grid.space):
        return whole
    key, size = search_id(whole), space.settings.trials
    tried = searches.tried(store, key, size).values() if store else ()
    ended = {one.number for one in tried if one.state in searches.ENDED}
    needs = tuple(whole.features)
    jobs = [SearchTrial(searches.job_id(key, n), n, needs) for n in range(1, size + 1)]
    left = frozenset(job.id for job in jobs if job.number not in ended)
    if left and not last:
        search = Search(key, size, {}, jobs, left)
        return replace(whole, models={}, trials={}, baselines={}, search=search)
    sign = 1 if whole.grid.score.ranking.lower_is_better else -1
    done = (one for one in tried if one.state == "done")
    ranked = sorted(done, key=lambda one: (one.score is None, sign * (one.score or 0)))
    cells = {one.number: space.cells(one.point) for one in ranked[: space.settings.finalists]}
    finalists = {n: next(iter(plan_of(whole, some[:1]).trials)) for n, some in cells.items()}
    plan = plan_of(whole, [cell for some in cells.values() for cell in some])
    return replace(plan, search=Search(key, size, finalists, (), left))


def describe_search(store: Store, plan: Plan) -> str:
    tried = searches.of_sweep(store, plan.grid.name)
    states = Counter(one.state for one in tried)
    counts = ", ".join(f"{states[state]} {state}" for state in searches.STATES if states[state])
    after = "`drgctl search` lists its trials."
    if not plan.trials:
        after = f"No trial finished, so there are no finalists; change the ranges. {after}"
    return f"The search: {counts}, in {sum(one.epochs for one in tried):,} epochs. {after}"


def plan_of(whole: Plan, cells: Sequence[Cell]) -> Plan:
    return plan_cells(replace(whole.grid, cells=list(cells)), whole.data, tell=lambda _: None)
