"""Tune's searcher and scheduler, made afresh from the stored trials for every question.

So a resumed search takes the same path as a running one. They are not handed to the Tuner, which
runs the jobs of several sweeps, and whose own restoring cannot take more trials.
"""

import math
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


def suggestions(space: Space, tried: Collection[Tried], number: int, mode: str) -> Iterator[Point]:
    """Points for the trial of this number, the most promising first."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = int(np.random.default_rng([space.settings.seed, number]).integers(2**32))
    distributions = {name: _distribution(one) for name, one in space.dimensions.items()}
    known = [one for one in tried if one.point]
    # The sampler keeps away from suggestions that are still open, such as those that are refused.
    running = [dict(one.point) for one in known if one.state == "queued" and not one.rungs]
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    searcher = OptunaSearch(distributions, "score", mode, running, sampler)
    for index in range(len(running)):
        searcher.suggest(f"running {index}")
    for one in (one for one in known if one.state != "queued" or one.rungs):
        # Unfinished trials rank below the finished, by how far they got and then by their score.
        score: Any = one.score if one.state == "done" else None
        steps = [math.nan if value is None else value for value in one.rungs]
        searcher.add_evaluated_point(dict(one.point), score, False, score is None, steps)
    for attempt in count():
        if attempt == _GUIDED:
            random = optuna.samplers.RandomSampler(seed)
            searcher = OptunaSearch(distributions, "score", mode, sampler=random)
        yield space.rounded(searcher.suggest(str(attempt)) or {})


def survives(trial: Tried, others: Collection[Tried], rungs: int, mode: str) -> bool:
    """Whether its latest score is in the best third of those at that rung so far."""
    scheduler = ASHAScheduler("time", "score", mode, REDUCTION**rungs, 1, REDUCTION)
    rung, decision = len(trial.rungs) - 1, scheduler.CONTINUE
    controller: Any = None
    for one in (*others, trial):
        if rung < len(one.rungs) and (score := one.rungs[rung]) is not None:
            name: Any = SimpleNamespace(trial_id=one.number)
            scheduler.on_trial_add(controller, name)
            result = {"time": REDUCTION**rung, "score": score}
            decision = scheduler.on_trial_result(controller, name, result)
    return trial.rungs[rung] is None or decision != scheduler.STOP


def _distribution(values: Range | list[Any]) -> Any:
    if isinstance(values, list):
        return CategoricalDistribution(values)
    if values.whole:
        return IntDistribution(int(values.low), int(values.high), values.log)
    return FloatDistribution(values.low, values.high, values.log)
