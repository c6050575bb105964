"""The stored hits, inventions and misses of each sample's findings."""

from collections.abc import Iterable, Iterator

import pandas as pd

from drg.metrics import unpack
from drg.metrics.labeller.rules import LABELS
from drg.metrics.ngrams import Floats
from orchestrator.results.flags import names_too_little
from orchestrator.store import Store, results

LABELLERS = ("findings", "chexbert")  # the metrics whose statistics start with them
_WIDTH = 3 * len(LABELS)


def stored_outcomes(
    store: Store, score_ids: Iterable[int], labeller: str = "findings"
) -> Iterator[tuple[int, Floats]]:
    """Of those scores that have them."""
    for score_id, data in results.metric_statistics(store, score_ids, labeller).items():
        yield score_id, unpack(data)[:, :_WIDTH]


def no_abnormality(store: Store, trials: pd.DataFrame) -> pd.Series:
    """Whether each trial has that flag."""
    stored = stored_outcomes(store, trials["score_id"])
    return trials["score_id"].isin([key for key, found in stored if names_too_little(found)])
