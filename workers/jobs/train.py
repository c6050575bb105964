"""Training one model, or joining several into an ensemble."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from drg.data import Dataset
from drg.metrics import ScoreSettings
from drg.settings import Recipe
from drg.training.records import TrainingResult
from drg.training.stopping import Stopping
from workers import checkpoints
from workers.checkpoints import Checkpoint
from workers.ids import content_id
from workers.jobs.base import Context, Job, Resources
from workers.jobs.features import Features


@dataclass(frozen=True)
class TrainedModel:
    checkpoint: Checkpoint
    training: TrainingResult
    environment: Mapping[str, str]


@dataclass(frozen=True)
class Train(Job[Sequence[Checkpoint], TrainedModel]):
    """Its inputs are the checkpoints of its parts."""

    kind = "train"
    plural = "models"
    recipe: Recipe
    base_id: str | None  # the stage that it starts from
    member_ids: tuple[str, ...]  # of an ensemble
    features: Features | None
    score: ScoreSettings  # by which it is validated

    @staticmethod
    def id_of(recipe: Recipe, data: Dataset, score: ScoreSettings, fitted: Sequence[str]) -> str:
        """`fitted` is whatever else the data has decided of the model."""
        seen = ("train", "val") if recipe.train.steering else ("train",)
        digests = [data.digests[split] for split in seen]
        digests += [data.unlabelled_digest] if recipe.train.denoise_epochs else []
        steered_by = Stopping(recipe.train, score).identity()
        return content_id("model", recipe.identity(), *digests, *fitted, *steered_by)

    @property
    def parts(self) -> tuple[str, ...]:
        """The models whose checkpoints it is made from."""
        return (self.base_id,) if self.base_id else self.member_ids

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.parts, self.features.id) if self.features else self.parts

    @property
    def resources(self) -> Resources:
        return Resources(wide=True)

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.recipe.resolved())

    def run(
        self, context: Context, inputs: Sequence[Checkpoint], pause: int | None = None
    ) -> TrainedModel:
        from drg.hardware import describe
        from drg.training.run import combine, train

        data, storage = context.workspace.data, context.workspace.storage
        unfinished = storage / "unfinished" / self.id
        saved = unfinished / "state"
        with unfinished.staging() as staging, ExitStack() as stack:
            parts = [stack.enter_context(checkpoints.fetch(p.location, p.weights)) for p in inputs]
            state, folder = staging / "state", staging / "checkpoint"
            if saved.exists():
                saved.download(state)
            if self.member_ids:
                training = combine(self.recipe, parts, folder)
            else:
                training = train(
                    self.recipe,
                    data.train,
                    folder,
                    validation=data.val,
                    score=self.score,
                    unlabelled=data.unlabelled,
                    base=parts[0] if parts else None,
                    state=state,
                    features=self.features.open(context) if self.features else None,
                    on_progress=context.report,
                    on_state=lambda: saved.upload(state),
                    pause=pause,
                )
            return TrainedModel(checkpoints.publish(folder, storage, self.id), training, describe())
