"""Scored trials on a part of their split."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from drg.data.slices import REFERENCE
from drg.errors import InputError, suggest
from drg.metrics import count_units
from orchestrator.results.flags import HEALTH
from orchestrator.results.trials import measures_frame, with_facts
from orchestrator.store import Store

if TYPE_CHECKING:
    from orchestrator.store.slices import Level


def sliced(store: Store, trials: pd.DataFrame, asked: str | None) -> Iterator[pd.DataFrame]:
    """The trials with their scores on each level that is asked for, or else as they are.

    They share their samples. Their health figures remain those of the whole split.
    """
    if not asked:
        yield trials
        return
    from orchestrator.store.slices import level_measures, split_levels  # so only when asked

    found = {key: _chosen(split_levels(store, key), asked) for key in trials["split_id"].unique()}
    if len({str([level.positions for level in each]) for each in found.values()}) > 1:
        raise InputError(f"these trials' data do not agree on which samples have {asked}")
    metrics = [name for name in trials["value"] if name not in HEALTH]
    for same in zip(*found.values(), strict=True):
        first, by_split = same[0], dict(zip(found, same, strict=True))
        rows = [[*row, None, None] for row in level_measures(store, [each.id for each in same])]
        figures = measures_frame(rows, trials, metrics).drop(columns=HEALTH, level=1)
        yield with_facts(
            pd.concat([trials.drop(columns=figures.columns, errors="ignore"), figures], axis=1),
            slice=f"{first.name}={first.level}",
            level=pd.Series([by_split[key] for key in trials["split_id"]], trials.index, object),
            n=len(first.positions),
            units=count_units(first.groups),
        )


def _chosen(levels: list[Level], asked: str) -> list[Level]:
    """`sex` is all its levels, `sex=F` is one, and `normal` is short for `reference=normal`."""
    wanted = asked.casefold().strip()
    for text in (wanted, f"{REFERENCE}={wanted}"):
        if found := [
            each
            for each in levels
            if text in (each.name.casefold(), f"{each.name}={each.level}".casefold())
        ]:
            return found
    known = [*dict.fromkeys(e.name for e in levels), *(f"{e.name}={e.level}" for e in levels)]
    raise InputError(
        f"the split has no slice {asked}{f'; {suggest(asked, known)}' if known else ''}. A column "
        "needs data.slices, and a run of the sweep; `drgctl rescore` adds normal and abnormal, if "
        "a reference names a chest X-ray finding"
    )
