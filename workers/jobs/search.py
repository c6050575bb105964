"""One trial of a search. It runs in turns, between which the driver may stop it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from drg.metrics import corpus_scores
from drg.training.records import DivergedError, Paused
from workers.checkpoints import Checkpoint
from workers.jobs.base import Context, Job, Resources
from workers.jobs.decode import Decode
from workers.jobs.score import prepare
from workers.jobs.train import Train, TrainedModel


class Turn(NamedTuple):
    """Training a model, perhaps up to the epoch `pause`; or at last, decoding validation."""

    job: Train | Decode
    checkpoints: Sequence[Checkpoint]
    pause: int | None = None


# The last turn's is the score.
type TurnResult = TrainedModel | Paused | DivergedError | float | None


@dataclass(frozen=True)
class SearchTrial(Job[Turn, TurnResult]):
    kind = "search"
    plural = "search trials"
    number: int  # from 1
    feature_ids: tuple[str, ...]
    # By section. They are chosen when a worker is free, in the light of all trials before.
    drawn: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def needs(self) -> tuple[str, ...]:
        return self.feature_ids

    @property
    def resources(self) -> Resources:
        return Resources(wide=True)

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.drawn)

    def run(self, context: Context, inputs: Turn) -> TurnResult:
        job, checkpoints, pause = inputs
        if isinstance(job, Train):
            try:
                return job.run(context, checkpoints, pause)
            except (Paused, DivergedError) as sign:
                return sign.with_traceback(None)  # which holds the model
        data, score = context.workspace.data, job.model.score
        train = tuple(sample.target for sample in data.train) if score.cut_references else None
        references = prepare(tuple(sample.target for sample in data.val), score, train)
        outputs = job.generate(context, checkpoints[0], data.val).outputs
        return corpus_scores(references.statistics(outputs, [score.ranking]))[score.metric]

    def __str__(self) -> str:
        settings = (f"{key}={value}" for one in self.drawn.values() for key, value in one.items())
        return " ".join([f"search trial {self.number}", *settings])
