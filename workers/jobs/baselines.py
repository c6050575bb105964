"""Trials that have no model of their own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from drg.baselines import (
    BASELINES_VERSION,
    constant_report,
    nearest_reports,
    shuffled,
    text_only_reports,
    with_shuffled_images,
)
from drg.data import Dataset
from drg.metrics import ScoreSettings
from drg.models.families import Retrieval
from workers.checkpoints import Checkpoint
from workers.ids import content_id
from workers.jobs.base import DRIVER, Context, Job, Resources
from workers.jobs.decode import Decode, TrialOutputs, by_split, joined
from workers.jobs.features import Features
from workers.jobs.train import Train

OutputsBySplit = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Baseline(Job[Any, TrialOutputs]):
    """Its inputs are the outputs of its parent, if it has one, unless it is of another kind."""

    kind = "baseline"
    plural = "baselines"
    name: ClassVar[str]

    @property
    def parent_id(self) -> str | None:
        return None

    @property
    def settings(self) -> dict[str, str]:
        return {"decoder": self.name}

    @property
    def resources(self) -> Resources:
        return Resources(DRIVER)

    def __str__(self) -> str:
        return f"the {self.name} baseline"


@dataclass(frozen=True)
class Constant(Baseline):
    name = "constant"
    score: ScoreSettings

    @classmethod
    def of(cls, score: ScoreSettings, data: Dataset) -> Self:
        # The best constant report depends on what it is to be best at.
        best_at = [score.convention, score.metric]
        best_at += [] if score.ranking.is_built_in() else [score.ranking.revision]
        return cls(content_id(cls.name, best_at, BASELINES_VERSION, data.digests), score)

    def run(self, context: Context, inputs: OutputsBySplit) -> TrialOutputs:
        data = context.workspace.data
        report = constant_report(data.train, data.val, self.score)
        return TrialOutputs({name: [report] * len(split) for name, split in data.splits.items()})


@dataclass(frozen=True)
class Nearest(Baseline):
    name = "nearest"
    features: Features | None  # for neighbours by image

    @classmethod
    def of(cls, features: Features | None, data: Dataset) -> Self:
        reads = features.identity if features else [None]
        return cls(content_id(cls.name, *reads, BASELINES_VERSION, data.digests), features)

    @property
    def settings(self) -> dict[str, str]:
        return super().settings | ({"backbone": self.features.backbone} if self.features else {})

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.features.id,) if self.features else ()

    @property
    def resources(self) -> Resources:
        return Resources(keeps=self.features.id) if self.features else Resources(DRIVER)

    def run(self, context: Context, inputs: OutputsBySplit) -> TrialOutputs:
        data = context.workspace.data
        features = self.features.open(context) if self.features else None
        return TrialOutputs(by_split(data, nearest_reports(data.train, joined(data), features)))


@dataclass(frozen=True)
class TextOnly(Baseline):
    """How far the text beside the images goes without them."""

    name = "text-only"

    @classmethod
    def of(cls, data: Dataset) -> Self:
        return cls(content_id(cls.name, Retrieval().identity(), BASELINES_VERSION, data.digests))

    @property
    def resources(self) -> Resources:
        return Resources()

    def run(self, context: Context, inputs: OutputsBySplit) -> TrialOutputs:
        data = context.workspace.data
        return TrialOutputs(by_split(data, text_only_reports(data.train, joined(data))))


@dataclass(frozen=True)
class Shuffled(Baseline):
    """A trial's outputs, each given to another patient."""

    name = "shuffled"
    trial_id: str

    @classmethod
    def of(cls, trial_id: str) -> Self:
        return cls(content_id(cls.name, BASELINES_VERSION, trial_id), trial_id)

    @property
    def parent_id(self) -> str:
        return self.trial_id

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.trial_id,)

    def run(self, context: Context, inputs: OutputsBySplit) -> TrialOutputs:
        splits = context.workspace.data.splits
        return TrialOutputs({name: shuffled(inputs[name], split) for name, split in splits.items()})


@dataclass(frozen=True)
class ShuffledImages(Baseline):
    """A trial that reads both inputs, run again with another patient's images beside each text."""

    kind = Decode.kind  # so it is given the model's checkpoint
    plural = Decode.plural
    name = Shuffled.name
    trial: Decode

    @classmethod
    def of(cls, trial: Decode) -> Self:
        return cls(content_id("shuffled images", BASELINES_VERSION, trial.id), trial)

    @property
    def model(self) -> Train:
        return self.trial.model

    @property
    def parent_id(self) -> str:
        return self.trial.id

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.trial.id, *self.trial.needs)

    @property
    def resources(self) -> Resources:
        return self.trial.resources

    def run(self, context: Context, inputs: Checkpoint) -> TrialOutputs:
        data = context.workspace.data
        samples = [one for split in data.splits.values() for one in with_shuffled_images(split)]
        outputs = self.trial.generate(context, inputs, samples).outputs
        return TrialOutputs(by_split(data, outputs), weights=inputs.weights)


def controls(trials: Iterable[Decode], data: Dataset) -> list[Baseline]:
    """The baselines that show whether these trials use their images."""
    found: list[Baseline] = [TextOnly.of(data)] if data.has_images and data.has_sources else []
    for trial in trials:
        if (reads := trial.model.recipe.model.reads).images:
            # Without text, shuffling the outputs is the same as shuffling the images.
            found.append(ShuffledImages.of(trial) if reads.text else Shuffled.of(trial.id))
    return found
