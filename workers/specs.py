"""What a trial is given and returns. Specs hold no report text: Tune writes them to disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeAlias, TypeVar

from drg.data.samples import Sample
from drg.settings import DecodeSettings, Recipe
from drg.training.records import TrainingResult
from workers.checkpoints import Checkpoint

T = TypeVar("T")


@dataclass(frozen=True)
class Backbone:
    name: str = field(compare=False)  # the revision alone names the weights
    revision: str
    views: int  # of each study, which need features


@dataclass(frozen=True)
class FeaturesSpec:
    backbone: Backbone
    threads: int


@dataclass(frozen=True)
class TrainSpec:
    model_id: str
    recipe: Recipe
    base: Checkpoint | None  # of the stage that it starts from
    backbone: Backbone | None
    threads: int
    members: tuple[Checkpoint, ...] = ()  # of an ensemble


@dataclass(frozen=True)
class DecodeSpec:
    checkpoint: Checkpoint
    settings: DecodeSettings
    backbone: Backbone | None
    threads: int


@dataclass(frozen=True)
class Trained:
    checkpoint: Checkpoint
    training: TrainingResult
    environment: Mapping[str, str]


@dataclass(frozen=True)
class Decoded:
    """Outputs by split, in the order of the samples."""

    outputs: Mapping[str, Sequence[str]] = field(repr=False)
    candidates: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict, repr=False)
    weights: str | None = None
    seconds: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    message: str  # free of report text
    damaged: bool = False  # the checkpoint that it needed cannot be used


Spec: TypeAlias = FeaturesSpec | TrainSpec | DecodeSpec
Result: TypeAlias = Trained | Decoded | Failure


def joined(splits: Mapping[str, Sequence[Sample]]) -> list[Sample]:
    """All splits' samples, to be answered in one call, which fills its batches better."""
    return list(chain.from_iterable(splits.values()))


def by_split(splits: Mapping[str, Sequence[Sample]], answers: Sequence[T]) -> dict[str, list[T]]:
    rest = iter(answers)
    return {name: list(islice(rest, len(samples))) for name, samples in splits.items()}
