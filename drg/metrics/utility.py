"""Any metric's column as a number to maximise for each pair: a reward, or MBR's utility."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from drg.errors import suggest
from drg.metrics.base import Metric
from drg.metrics.ngrams import Floats
from drg.metrics.references import References
from drg.metrics.tokens import tokenize
from drg.registry import Settings, discover

# Their default. It is no `Utility`, since it reads token ids and weighs them by the training data.
CIDER = "cider"


@dataclass(frozen=True)
class Utility:
    metric: Metric
    column: str

    @classmethod
    def of(cls, settings: Settings, key: str, known: Self | None) -> Self | None:
        """The one that a setting names. `known` came with a copy of the settings, and is kept."""
        column = getattr(settings, key)
        if column == CIDER:
            return None
        if known and known.column == column:
            return known
        discover()
        metrics = [kind() for kind in Metric.registered().values()]
        # GAIIC's CIDEr would take its words' rarity from a handful of references.
        found = {name: one for one in metrics for name in one.headings if name != "gaiic"}
        if column not in found:
            remedy = f"{suggest(column, found)} (a plugin's metric needs --plugin FILE)"
            raise settings.error(key, f"cannot be {column!r}; {remedy}")
        return cls(found[column], column)

    def __call__(self, hypotheses: Sequence[str], references: Sequence[str]) -> Floats:
        """Higher is better. A pair that has no score counts as the worst of these."""
        if not any(map(tokenize, references)):
            return np.zeros(len(references))
        (statistics,) = References(references).statistics(hypotheses, [self.metric]).values()
        scores = self.metric.aggregate(statistics)[:, self.metric.headings.index(self.column)]
        scores = -scores if self.metric.lower_is_better else scores
        missing = np.isnan(scores)
        return np.where(missing, min(scores[~missing], default=0.0), scores)
