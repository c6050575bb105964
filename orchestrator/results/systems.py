"""A system: trials that are reported as one, such as one setting's seeds."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from drg.metrics import Difference, difference, interval
from drg.metrics.ngrams import Floats
from orchestrator.results.trials import with_facts
from orchestrator.settings import SEEDS, Settings
from orchestrator.store import Store, results


def system_ids(trials: pd.DataFrame, by: Sequence[str] = ()) -> list[str]:
    """For each trial, the first trial of its system. Only trained models are grouped.

    A system's trials agree in the settings `by`; by default, in all but their seeds.
    """
    first: dict[Hashable, str] = {}
    return [
        first.setdefault(_identity(settings, by), key) if kind == "model" else key
        for key, kind, settings in zip(
            trials.index, trials["kind"], trials["settings"], strict=True
        )
    ]


def _identity(settings: Settings, by: Sequence[str] = ()) -> Hashable:
    if by:
        return tuple(map(settings.get, by))
    return frozenset(item for item in settings.items() if item[0] not in SEEDS)


def summarise(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each of `trials["system"]`, shaped like a trial's.

    Figures are means, `sd` is their spread, and `members` lists the trials. The settings are those
    that all of them have, and any other fact is the first's.
    """
    system = trials["system"].to_numpy()
    is_figure = trials.columns.get_level_values(1) != ""
    members = defaultdict(list)
    for first, key in zip(system, trials.index, strict=True):
        members[first].append(key)
    settings = trials["settings"].to_dict()
    firsts = trials.loc[trials.index == system, ~is_figure]
    systems = with_facts(
        firsts,
        members=[members[key] for key in firsts.index],
        settings=[_shared([settings[key] for key in members[first]]) for first in firsts.index],
    )
    # A mean over some of the seeds would pass for that of all.
    means = trials.loc[:, is_figure].groupby(system, sort=False).mean(skipna=False)
    spread = trials["value"].groupby(system, sort=False).std(skipna=False)
    return pd.concat([systems, means, pd.concat({"sd": spread}, axis=1)], axis=1)


def _shared(trials: list[Settings]) -> Settings:
    first, *rest = trials
    if not rest:
        return first
    return {k: v for k, v in first.items() if all(other.get(k) == v for other in rest)}


class Draws:
    """One metric's bootstrap draws, for trials on the same samples. A system is a list of ids."""

    def __init__(self, store: Store, trials: pd.DataFrame, metric: str) -> None:
        ids = [(key, i) for name in ("score_id", "imported_id") for key, i in trials[name].items()]
        if "slice" in trials:
            from orchestrator.store.slices import level_draws  # which a whole split does without

            stored = level_draws(store, {i: trials["level"][key] for key, i in ids}, metric)
        else:
            stored = results.stored_draws(store, {i for _, i in ids}, metric)
        self._draws = {key: np.frombuffer(stored[i], "<f8") for key, i in ids if i in stored}
        self._settings = trials["settings"].to_dict()
        self._units = trials["units"].iloc[0]

    def interval(self, system: Sequence[str]) -> tuple[float, float]:
        """Of the mean, over resampled patients. NaN if a trial lacks the metric."""
        if self._units < 2 or not self._has(system):
            return np.nan, np.nan
        return interval(np.mean([self._draws[key] for key in system], 0)) or (np.nan, np.nan)

    def test(self, a: Sequence[str], b: Sequence[str]) -> Difference | None:
        """A minus B. None if a trial lacks the metric."""
        if not self._has([*a, *b]):
            return None
        return difference(self._runs(a), self._runs(b), self._units)

    def _has(self, ids: Sequence[str]) -> bool:
        return all(key in self._draws for key in ids)

    def _runs(self, system: Sequence[str]) -> list[Floats]:
        """The draws of each independent run. Trials that share a training seed count as one."""
        if len(system) == 1:
            return [self._draws[system[0]]]
        by_seed = defaultdict(list)
        for key in system:
            by_seed[self._settings[key].get("seed", key)].append(self._draws[key])
        if len(by_seed) == 1 == len({_identity(self._settings[key]) for key in system}):
            return [self._draws[key] for key in system]  # only the decoding seed varies
        return [np.mean(draws, 0) for draws in by_seed.values()]
