"""Scoring the outputs of any system, and storing them beside a sweep's."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from drg.data import Sample
from drg.errors import InputError
from drg.metrics import (
    References,
    ScoreSettings,
    corpus_scores,
    health,
    intervals,
    tokenize,
)
from drg.settings import DECODERS
from orchestrator.output import note
from orchestrator.results.flags import raised_flags
from orchestrator.store import Store, imported, queries, writing
from orchestrator.store.queries import Sweep
from orchestrator.store.records import Scores, SplitResult

_TAKEN_NAMES = {*DECODERS, "constant", "nearest", "shuffled", "best"}


@dataclass(frozen=True)
class Outputs:
    texts: Sequence[str]
    samples: Sequence[Sample]
    split_id: str | None = None  # once they are known to be a stored split's

    def aligned(self, store: Store, sweep: Sweep, split: str) -> Self:
        """In the order of a sweep's samples, with its patients, if it has that split."""
        split_id = imported.sweep_split(store, sweep.name, split)
        if split_id is None and sweep.grid:
            raise InputError(f"the sweep {sweep.name} has no finished trial on a {split} split")
        if split_id is None:
            return self
        stored = queries.split_samples(store, split_id)
        by_id = {sample.id: i for i, sample in enumerate(self.samples)}
        orders = [[by_id.get(sample.id, -1) for sample in stored], range(len(stored))]
        for order in orders if len(stored) == len(self.samples) else ():
            pairs = ((self.samples[i].target, s.target) for i, s in zip(order, stored, strict=True))
            if -1 not in order and all(tokenize(a) == tokenize(b) for a, b in pairs):
                return type(self)([self.texts[i] for i in order], stored, split_id)
        raise InputError(
            f"these {len(self.samples)} references are not the {len(stored)} of the {split} split "
            f"of the sweep {sweep.name}, by id or in order; export those with `drgctl samples`, "
            "or name a new sweep with --sweep"
        )

    def score(self, settings: ScoreSettings, train: Sequence[str] | None) -> Scores:
        """A score that cannot be had is left out, with a note."""
        references = References([sample.target for sample in self.samples], settings, train)
        statistics, missing = references.available(self.texts)
        for column, reason in missing.items():
            note(f"No {column} score: {reason}.")
        return Scores(references.signature, settings, statistics, health(references, self.texts))

    def row(self, scores: Scores) -> dict[str, Any]:
        """Keyed like the leaderboard's rows."""
        values = corpus_scores(scores.statistics)
        metrics = replace(scores.settings, meteor=True).chosen
        row: dict[str, Any] = {"n": len(self.texts)}
        row |= {column: values.get(column) for metric in metrics for column in metric.headings}
        bounds = intervals(scores.statistics, [sample.group for sample in self.samples])
        for column in list(row)[1:]:
            row[f"{column}_low"], row[f"{column}_high"] = bounds.get(column) or (None, None)
        flags = " ".join(raised_flags(row | asdict(scores.health)))
        return row | asdict(scores.health) | {"flags": flags, "signature": scores.signature}

    def save(
        self, store: Store, scores: Scores, sweep: str, name: str, split: str, *, replace: bool
    ) -> str:
        """Returns the new row's trial id."""
        split_id = self.split_id or writing.add_split(store, self.samples)
        result = SplitResult(split_id, self.texts, scores)
        return imported.save_system(store, sweep, name, split, result, replace)


def check_name(name: str) -> None:
    if name in _TAKEN_NAMES or not name.strip():
        raise InputError(f"--name cannot be {name!r}, which would pass for one of drgctl's own")
