"""Every score of one system, in one call."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from drg.metrics.aggregate import corpus_scores
from drg.metrics.references import References
from drg.metrics.settings import ScoreSettings


def score(
    hypotheses: Iterable[str],
    references: Iterable[str],
    *,
    metrics: Sequence[str] = (),
    train: Iterable[str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Corpus scores keyed like the leaderboard's columns, with `n` and `signature`.

    `metrics` names those to add to the standard ones, and `settings` are the rest of a grid's
    `score` section. `cut_references` needs the training reports in `train`. A score that cannot
    be had is None, and a warning gives the reason.
    """
    chosen = ScoreSettings.build({**settings, "metrics": metrics})
    prepared = References(references, chosen, train)
    statistics, missing = prepared.available(hypotheses)
    for column, reason in missing.items():
        warnings.warn(f"no {column} score: {reason}", stacklevel=2)
    # METEOR keeps its place when Java is left out.
    metrics_shown = replace(chosen, meteor=True).chosen
    blank = {column: None for metric in metrics_shown for column in metric.headings}
    scores = blank | corpus_scores(statistics)
    return {"n": len(prepared), **scores, "signature": prepared.signature}
