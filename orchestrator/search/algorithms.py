"""Tune's searcher and scheduler, made afresh from the stored trials for every question.

So a resumed search takes the same path as a running one. They are not handed to the Tuner, which
runs the jobs of several sweeps, and whose own restoring cannot take more trials.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from orchestrator.grid.expand import Range
from orchestrator.grid.space import Point, Space
from orchestrator.search.stages import RANDOM_TRIALS, REDUCTION
from orchestrator.store.searches import Tried

_GUIDED = 20  # suggestions, after which the best places seem to be taken


def suggestions(space: Space, tried: Collection[Tried], number: int, sign: int) -> Iterator[Point]:
    """Points for the trial of this number, the best first. `sign` is -1 if lower is better."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = int(np.random.default_rng([space.settings.seed, number]).integers(2**32))
    distributions = {name: _distribution(one) for name, one in space.dimensions.items()}
    known = [one for one in tried if one.point]
    # The sampler keeps away from suggestions that are still open, such as those that are refused.
    running = [dict(one.point) for one in known if one.state == "queued" and not one.rungs]
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    searcher = OptunaSearch(distributions, "score", "max", running, sampler)
    for index in range(len(running)):
        searcher.suggest(f"running {index}")
    ranks = [_ranks(known, rung, sign) for rung in range(space.settings.rungs)]
    for one in (one for one in known if one.state != "queued" or one.rungs):
        # Unfinished trials rank below the finished, by how far they got and then by their rank.
        score: Any = sign * one.score if one.state == "done" and one.score is not None else None
        steps = [at.get(one.number, math.nan) for at in ranks[: len(one.rungs)]]
        searcher.add_evaluated_point(dict(one.point), score, False, score is None, steps)
    for attempt in count():
        if attempt == _GUIDED:
            random = optuna.samplers.RandomSampler(seed)
            searcher = OptunaSearch(distributions, "score", "max", sampler=random)
        yield space.rounded(searcher.suggest(str(attempt)) or {})


def survives(trial: Tried, others: Collection[Tried], rungs: int, sign: int) -> bool:
    """Whether it is in the best third of the trials that have reached its latest rung."""
    scheduler = ASHAScheduler("time", "rank", "max", REDUCTION**rungs, 1, REDUCTION)
    rung, decision = len(trial.rungs) - 1, scheduler.CONTINUE
    controller: Any = None
    for number, rank in _ranks([*others, trial], rung, sign).items():
        name: Any = SimpleNamespace(trial_id=number)
        scheduler.on_trial_add(controller, name)
        result = {"time": REDUCTION**rung, "rank": rank}
        decision = scheduler.on_trial_result(controller, name, result)
    return decision != scheduler.STOP


def _ranks(trials: Collection[Tried], rung: int, sign: int) -> dict[int, int]:
    """By number, of those judged there. Early scores are often all 0, so the loss breaks ties."""

    def merit(score: float | None, loss: float | None) -> tuple[float, float]:
        first = -math.inf if score is None else round(sign * score, 4)
        return first, -math.inf if loss is None else -loss

    reached = (one for one in trials if rung < len(one.rungs))
    merits = {one.number: merit(*at) for one in reached if (at := one.rungs[rung])}
    ordered = sorted(merits.values())
    return {number: bisect_left(ordered, one) for number, one in merits.items()}


def _distribution(values: Range | list[Any]) -> Any:
    if isinstance(values, list):
        return CategoricalDistribution(values)
    if values.whole:
        return IntDistribution(int(values.low), int(values.high), values.log)
    return FloatDistribution(values.low, values.high, values.log)
