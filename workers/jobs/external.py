"""A trial's outputs for an external test set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from drg.data import Dataset
from workers.ids import content_id
from workers.jobs.base import Context, Job, Resources
from workers.jobs.baselines import Baseline
from workers.jobs.consensus import Vote
from workers.jobs.decode import Decode, TrialOutputs
from workers.jobs.score import Score


@dataclass(frozen=True)
class External(Job[Any, TrialOutputs]):
    """The trial's own job, given other samples. Its inputs are that job's."""

    kind = "external"
    plural = "external sets"
    trial: Decode | Baseline | Vote
    name: str
    after: tuple[str, ...]  # the same set's job of the trial whose outputs it takes

    @classmethod
    def all_of(cls, trials: Sequence[Decode | Baseline | Vote], data: Dataset) -> list[Self]:
        jobs = []
        for name, digest in data.external_digests.items():
            ids = {trial.id: content_id(cls.kind, trial.id, name, digest) for trial in trials}
            for trial in trials:
                after = tuple(ids[need] for need in trial.needs if need in ids)
                jobs.append(cls(ids[trial.id], trial, name, after))
        return jobs

    def scores(self, own: Sequence[Score]) -> list[Score]:
        """The trial's `Score` jobs once more, so that its other splits need not wait for this."""
        ids = {job.id: content_id(job.id, self.id) for job in own}
        return [replace(job, id=ids[job.id], after=ids.get(job.after, self.id)) for job in own]

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.trial.id, *self.trial.needs, *self.after)

    @property
    def resources(self) -> Resources:
        return self.trial.resources

    @property
    def config(self) -> dict[str, Any]:
        return self.trial.config

    def run(self, context: Context, inputs: Any) -> TrialOutputs:
        workspace = replace(context.workspace, data=context.workspace.data.asking(self.name))
        return self.trial.run(replace(context, workspace=workspace), inputs)

    def __str__(self) -> str:
        return f"{self.trial} on {self.name}"
