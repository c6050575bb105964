"""Writing a model's reports for the evaluation samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Self

from drg.data import Dataset, Sample
from drg.decoding import Decoder
from workers import checkpoints
from workers.checkpoints import Checkpoint
from workers.ids import content_id
from workers.jobs.base import Context, Job, Resources
from workers.jobs.train import Train

if TYPE_CHECKING:
    from drg.generator import BaseGenerator, Generation


@dataclass(frozen=True)
class TrialOutputs:
    """By split, in the order of the samples."""

    outputs: Mapping[str, Sequence[str]] = field(repr=False)
    candidates: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict, repr=False)
    weights: str | None = None
    seconds: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Decode(Job[Checkpoint, TrialOutputs]):
    kind = "decode"
    plural = "trials"
    model: Train  # whose recipe also brings a plugin's family to the worker
    settings: Decoder

    @classmethod
    def of(cls, model: Train, settings: Decoder, data: Dataset) -> Self:
        key = content_id("trial", model.id, settings.identity(), data.digests)
        return cls(key, model, settings)

    @property
    def model_id(self) -> str:
        return self.model.id

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.model.id, self.model.features.id) if self.model.features else (self.model.id,)

    @property
    def resources(self) -> Resources:
        return Resources(keeps=self.model.id)

    @property
    def config(self) -> dict[str, Any]:
        return self.model.config | {"decode": self.settings.resolved()}

    def run(self, context: Context, inputs: Checkpoint) -> TrialOutputs:
        from drg.hardware import describe

        data = context.workspace.data
        made = self.generate(context, inputs, joined(data))
        return TrialOutputs(
            by_split(data, made.outputs),
            by_split(data, made.candidates) if made.candidates else {},
            inputs.weights,
            made.seconds,
            # With the columns, so that `drgctl generate` reads the same ones.
            {"precision": made.precision, "truncated": made.truncated, "columns": data.columns},
            describe(),
        )

    def generate(
        self, context: Context, checkpoint: Checkpoint, samples: Sequence[Sample]
    ) -> Generation:
        generator = context.memory.get(checkpoint, lambda: self._load(checkpoint))
        features = self.model.features
        return generator.run(samples, self.settings, features.open(context) if features else None)

    def _load(self, checkpoint: Checkpoint) -> BaseGenerator:
        from drg.generator import load

        with checkpoints.fetch(checkpoint.location, checkpoint.weights) as folder:
            return load(folder, pretrained=self.model.recipe.model.weights)


def joined(data: Dataset) -> list[Sample]:
    """All evaluation samples, to be answered in one call, which fills its batches better."""
    return list(chain.from_iterable(data.splits.values()))


def by_split[T](data: Dataset, answers: Sequence[T]) -> dict[str, list[T]]:
    rest = iter(answers)
    return {name: list(islice(rest, len(samples))) for name, samples in data.splits.items()}
