"""Measuring a trial's outputs against their references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

from drg.metrics import (
    METRICS,
    EncodingCache,
    Health,
    Metric,
    References,
    ScoreSettings,
    Statistics,
    UnavailableError,
    health,
)
from workers.encodings import StoredEncodings
from workers.ids import content_id
from workers.jobs.base import DRIVER, Context, Job, Resources

_BASIC = [metric for metric in METRICS.values() if not metric.needs]


@dataclass(frozen=True)
class Scores:
    """One split's outputs, scored under one signature."""

    signature: str
    settings: ScoreSettings
    statistics: Statistics
    health: Health | None  # which comes with the basic metrics

    @classmethod
    def of(
        cls,
        references: References,
        outputs: Sequence[str],
        metrics: Sequence[Metric] | None = None,
        cache: EncodingCache | None = None,
    ) -> Self:
        statistics = references.statistics(outputs, metrics, cache)
        signs = health(references, outputs) if metrics is None or metrics[0] in _BASIC else None
        return cls(references.signature, references.settings, statistics, signs)


@dataclass(frozen=True)
class Texts:
    """What one split is scored from."""

    outputs: Sequence[str] = field(repr=False)
    references: tuple[str, ...] = field(repr=False)
    train: tuple[str, ...] | None = field(repr=False)  # the reports, for `cut_references`


@dataclass(frozen=True)
class Score(Job[Mapping[Any, Texts], dict[Any, Scores] | str]):
    """Its result has the keys of its inputs, or is the reason why its metric cannot run here."""

    kind = "score"
    plural = "scores"
    trial_id: str
    settings: ScoreSettings
    metrics: tuple[Metric, ...]
    after: str  # the trial, or its job for the basic metrics

    @classmethod
    def all_of(cls, trial_ids: Sequence[str], settings: ScoreSettings) -> list[Self]:
        """The basic metrics go first. Any other may be slow or fail, so it has its own job."""
        basic = tuple(metric for metric in settings.chosen if metric in _BASIC)
        groups = [basic, *((metric,) for metric in settings.chosen if metric not in basic)]
        versions = [[(metric.key, metric.revision) for metric in group] for group in groups]
        jobs = []
        for trial_id in trial_ids:
            ids = [content_id("score", trial_id, settings.convention, one) for one in versions]
            for key, group in zip(ids, groups, strict=True):
                after = trial_id if group is basic else ids[0]
                jobs.append(cls(key, trial_id, settings, group, after))
        return jobs

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.after,)

    @property
    def resources(self) -> Resources:
        """Only a metric that uses a GPU takes one. A program, such as Java, has its own thread."""
        metric = self.metrics[0]
        if "gpu" in metric.needs:
            return Resources(keeps=metric.key)
        return Resources(" ".join(metric.needs) or DRIVER)

    def run(self, context: Context, inputs: Mapping[Any, Texts]) -> dict[Any, Scores] | str:
        # An earlier job's copy of a metric has its model loaded.
        metrics = context.memory.get(self.metrics, lambda: self.metrics)
        cache = StoredEncodings(context.workspace.storage)
        return replace(self, metrics=metrics).measure(inputs, cache)

    def measure(
        self, inputs: Mapping[Any, Texts], cache: EncodingCache | None
    ) -> dict[Any, Scores] | str:
        scored = {}
        try:
            for key, texts in inputs.items():
                references = prepare(texts.references, self.settings, texts.train)
                scored[key] = Scores.of(references, texts.outputs, self.metrics, cache)
        except UnavailableError as error:
            return str(error)
        return scored

    def __str__(self) -> str:
        which = "" if self.after == self.trial_id else f" {self.metrics[0].key}"
        return f"score {self.trial_id[:8]}{which}"


@lru_cache(maxsize=16)
def prepare(
    texts: tuple[str, ...], settings: ScoreSettings, train: tuple[str, ...] | None
) -> References:
    """References are tokenised and counted once, for all of a sweep's trials."""
    return References(texts, settings, train)
