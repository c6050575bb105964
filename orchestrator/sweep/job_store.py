"""The store's side of each kind of job: claiming it, reading its inputs, and saving its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from drg.training.records import Progress
from orchestrator.output import note
from orchestrator.store import files, queries, writing
from orchestrator.store.records import SplitResult, TrialResult
from orchestrator.store.sweep_writer import Claim, SweepWriter
from workers.checkpoints import Checkpoint
from workers.failures import Failure
from workers.ids import content_id
from workers.jobs.base import AnyJob
from workers.jobs.baselines import Baseline, OutputsBySplit
from workers.jobs.consensus import Vote, Votes
from workers.jobs.decode import Decode, TrialOutputs
from workers.jobs.external import External
from workers.jobs.train import Train, TrainedModel
from workers.storage import Location


class Again:
    """What `save` gives for a job that has another turn to run."""


class JobStore(Protocol):
    """What the dispatcher asks about any job, from any thread."""

    def claim(self, job: Any) -> Claim: ...
    def inputs(self, job: Any) -> Any: ...
    def save(self, job: Any, result: Any) -> Failure | Again | None: ...
    def fail(self, job: Any, message: str) -> None: ...


@runtime_checkable
class TrainingStore(Protocol):
    """A `JobStore` whose jobs have a loss to show."""

    def report(self, job: Any, progress: Progress) -> None: ...


@dataclass
class ClaimStore:
    """For a job that leaves nothing in the store, and the base of those that do."""

    writer: SweepWriter

    def claim(self, job: Any) -> Claim:
        return self.writer.claim(job.id)

    def inputs(self, job: Any) -> Any:
        return None

    def save(self, job: Any, result: Any) -> Failure | None:
        self.writer.release(job.id)
        return None

    def fail(self, job: AnyJob, message: str) -> None:
        self.writer.release(job.id, message)


@dataclass
class _ResultStore(ClaimStore):
    note_once: Callable[[str], None]

    def warn(self, environment: Mapping[str, str]) -> None:
        """Pass on what went wrong on a worker without failing its job, such as a graph capture."""
        for line in environment.get("warning", "").splitlines():
            self.note_once(line)


@dataclass
class ModelStore(_ResultStore):
    storage: Location
    _checkpoints: dict[str, Checkpoint] = field(default_factory=dict)

    def checkpoint(self, model_id: str) -> Checkpoint:
        """From the store, since another sweep may have trained the model."""
        if model_id not in self._checkpoints:
            model = queries.all_models(self.writer.store)[model_id]
            self._checkpoints[model_id] = files.checkpoint_of(model)
        return self._checkpoints[model_id]

    def reopen(self, model_id: str, checkpoint: Checkpoint) -> None:
        note(f"The checkpoint {checkpoint.location} is missing or damaged; rebuilding it.")
        self.writer.reopen_model(model_id, checkpoint.weights)
        files.remove_checkpoints(self.writer.store, [checkpoint.location])
        self._checkpoints.pop(model_id, None)

    def report(self, job: Train, progress: Progress) -> None:
        self.writer.report(job.id, progress)

    def inputs(self, job: Train) -> list[Checkpoint]:
        return list(map(self.checkpoint, job.parts))

    def save(self, job: Train, result: TrainedModel) -> Failure | None:
        location, weights = result.checkpoint.location, result.checkpoint.weights
        if not result.checkpoint.is_intact():
            return Failure(
                f"the driver cannot see the checkpoint that the worker wrote to {location}; "
                "give --storage a folder that every node shares, or an s3:// URI"
            )
        self.warn(result.environment)
        self.writer.finish_model(
            job.id,
            checkpoint=location.uri,
            weights=weights,
            result=result.training,
            environment=result.environment,
        )
        (self.storage / "unfinished" / job.id).remove()
        return None


@dataclass
class _TrialStore(_ResultStore):
    split_ids: Mapping[str, str]

    def part(self, split: str, result: TrialOutputs) -> SplitResult:
        candidates = result.candidates.get(split)
        return SplitResult(self.split_ids[split], result.outputs[split], None, candidates)

    def save(self, job: Any, result: TrialOutputs) -> None:
        splits = {name: self.part(name, result) for name in result.outputs}
        self.warn(result.environment)
        about = result.weights, result.seconds, result.details, result.environment
        self.writer.finish_trial(job.id, TrialResult(splits, *about))

    def outputs(self, trial_id: str) -> OutputsBySplit:
        store = self.writer.store
        stored = queries.trial_evaluations(store, trial_id)
        return {split: queries.stored_outputs(store, one.id) for split, one in stored.items()}


class _WrittenStore(_TrialStore):
    """For a trial whose outputs hold only as long as the weights that wrote them."""

    def claim(self, job: Any) -> Claim:
        if (claim := super().claim(job)) is not Claim.DONE:
            return claim
        if queries.find_trial(self.writer.store, job.id).weights == self.inputs(job).weights:
            return claim
        # A model was rebuilt and came out differently, so the old outputs must go.
        self.writer.reopen_trials([job.id])
        return super().claim(job)


@dataclass
class DecodeStore(_WrittenStore):
    models: ModelStore

    def inputs(self, job: Decode) -> Checkpoint:
        return self.models.checkpoint(job.model.id)


class VoteStore(_WrittenStore):
    def inputs(self, job: Vote) -> Votes:
        weights = voters_weights(job, queries.all_trials(self.writer.store))
        return Votes(list(map(self.outputs, job.voters)), weights)

    def save(self, job: Any, result: TrialOutputs) -> None:
        self.writer.finish_untrained(job.model_id)
        super().save(job, result)


def voters_weights(vote: Vote, trials: Mapping[str, queries.Trial]) -> str:
    return content_id([trials[key].weights for key in vote.voters])


class BaselineStore(_TrialStore):
    def inputs(self, job: Baseline) -> OutputsBySplit:
        return self.outputs(job.parent_id) if job.parent_id else {}


@dataclass
class ExternalStore(_TrialStore):
    trials: Mapping[str, JobStore]  # by kind of job

    def claim(self, job: External) -> Claim:
        stored = queries.evaluated(self.writer.store, job.name, self.split_ids[job.name])
        return Claim.DONE if job.trial.id in stored else super().claim(job)

    def inputs(self, job: External) -> Any:
        return self.trials[job.trial.kind].inputs(job.trial)

    def save(self, job: External, result: TrialOutputs) -> None:
        self.warn(result.environment)
        if cut := result.details.get("truncated"):
            self.note_once(f"{cut:,} inputs of {job.name} were cut to fit a model.")
        part = self.part(job.name, result)
        writing.finish_external(self.writer.store, job.id, job.trial.id, job.name, part)
