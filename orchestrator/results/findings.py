"""Which findings a trial names, misses and invents."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from drg.errors import InputError, suggest
from drg.metrics.base import ratio
from drg.metrics.findings import outcomes
from drg.metrics.labeller.rules import LABELS, label_all
from drg.metrics.ngrams import Floats
from orchestrator.results.naming import find_scores, find_system
from orchestrator.results.outcomes import LABELLERS, stored_outcomes
from orchestrator.results.samples import read_samples
from orchestrator.results.trials import Query
from orchestrator.store import Store


class Breakdown(NamedTuple):
    samples: pd.DataFrame
    outcomes: Floats

    def table(self) -> pd.DataFrame:
        """A row for each finding, with the ids of the samples where it is wrong."""
        _, invented, missed = np.split(self.outcomes.T.astype(bool), 3)
        ids = self.samples["sample_id"]
        return by_finding(self.outcomes).assign(
            missed_in=[list(ids[mask]) for mask in missed],
            invented_in=[list(ids[mask]) for mask in invented],
        )

    def mistakes(self, finding: str) -> pd.DataFrame:
        """The samples where a finding is missed, and then those where it is invented."""
        known = [label.lower() for label in LABELS]
        if (name := finding.lower().replace("_", " ").replace("-", " ")) not in known:
            raise InputError(f"{finding} is not a finding; {suggest(name, known)}")
        _, invented, missed = self.outcomes.T[known.index(name) :: len(known)].astype(bool)
        texts = self.samples[["sample_id", "reference", "hypothesis"]]
        parts = texts[missed].assign(mistake="missed"), texts[invented].assign(mistake="invented")
        return pd.concat(parts, ignore_index=True)


def breakdown(store: Store, name: str, query: Query, labeller: str) -> Breakdown:
    """Of several seeds, the one whose id the leaderboard shows."""
    if labeller not in LABELLERS:
        raise InputError(f"labeller cannot be {labeller!r}; {suggest(labeller, LABELLERS)}")
    key = find_system(store, name, replace(query, metric=None))[0]
    trials = find_scores(store, [key], query)
    samples = read_samples(store, trials, key)
    for _, stored in stored_outcomes(store, [trials["score_id"][key]], labeller):
        return Breakdown(samples, stored)
    if labeller != "findings":
        raise InputError(f"trial {key} has no such labels; run `drgctl rescore --metrics chexbert`")
    # The rules are quick enough to need no rescoring.
    found = outcomes(label_all(samples["hypothesis"]), label_all(samples["reference"]))
    return Breakdown(samples, found)


def by_finding(found: Floats) -> pd.DataFrame:
    """From `outcomes`. A finding that is never named has no precision."""
    hits, invented, missed = np.split(found.sum(0).astype(int), 3)
    return pd.DataFrame(
        {
            "finding": LABELS,
            "support": hits + missed,
            "named": hits + invented,
            "precision": ratio(hits, hits + invented, np.nan),
            "recall": ratio(hits, hits + missed, np.nan),
            "f1": ratio(2 * hits, 2 * hits + invented + missed),
            "missed": missed,
            "invented": invented,
        }
    )
