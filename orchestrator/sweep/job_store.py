"""The store's side of each kind of job: claiming it, reading its inputs, and saving its result."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from drg.training.records import Progress
from orchestrator.store import files, queries, writing
from orchestrator.store.records import SplitResult, TrialResult
from orchestrator.store.sweep_writer import SweepWriter
from workers.checkpoints import Checkpoint
from workers.failures import Failure
from workers.jobs.base import Workspace
from workers.jobs.baselines import Baseline, OutputsBySplit
from workers.jobs.decode import Decode, TrialOutputs
from workers.jobs.features import Features
from workers.jobs.train import Train, TrainedModel


class Claim(Enum):
    OURS = auto()
    DONE = auto()
    ELSEWHERE = auto()  # another live sweep is running it


class JobStore:
    """What the dispatcher asks about any job. Any thread may call it."""

    def claim(self, job: Any) -> Claim:
        return Claim.OURS

    def inputs(self, job: Any) -> Any:
        return None

    def report(self, job: Any, progress: Any) -> None:
        pass

    def save(self, job: Any, result: Any) -> Failure | None:
        return None

    def fail(self, job: Any, message: str) -> None:
        pass


class FeatureStore(JobStore):
    def __init__(self, writer: SweepWriter) -> None:
        self._writer = writer

    def claim(self, job: Features) -> Claim:
        return Claim.OURS if self._writer.claim(job.id) else Claim.ELSEWHERE

    def save(self, job: Features, result: None) -> None:
        self._writer.release(job.id)

    def fail(self, job: Features, message: str) -> None:
        self._writer.release(job.id)


class ModelStore(JobStore):
    def __init__(self, writer: SweepWriter, workspace: Workspace) -> None:
        self._writer = writer
        self._storage = workspace.storage
        self._checkpoints: dict[str, Checkpoint] = {}

    def checkpoint(self, model_id: str) -> Checkpoint:
        """From the store, since another sweep may have trained the model."""
        if model_id not in self._checkpoints:
            model = queries.all_models(self._writer.store)[model_id]
            self._checkpoints[model_id] = files.checkpoint_of(model)
        return self._checkpoints[model_id]

    def claim(self, job: Train) -> Claim:
        if self._writer.start_model(job.id):
            return Claim.OURS
        done = job.id in queries.finished_models(self._writer.store)
        return Claim.DONE if done else Claim.ELSEWHERE

    def inputs(self, job: Train) -> list[Checkpoint]:
        return list(map(self.checkpoint, job.parts))

    def report(self, job: Train, progress: object) -> None:
        if isinstance(progress, Progress):
            self._writer.report(job.id, progress)

    def save(self, job: Train, result: TrainedModel) -> Failure | None:
        checkpoint = result.checkpoint
        if not checkpoint.is_intact():
            return Failure(
                f"the driver cannot see the checkpoint that the worker wrote to "
                f"{checkpoint.location}; give --storage a folder that every node shares, "
                "or an s3:// URI"
            )
        self._writer.finish_model(
            job.id,
            checkpoint=checkpoint.location.uri,
            weights=checkpoint.weights,
            result=result.training,
            environment=result.environment,
        )
        (self._storage / "unfinished" / job.id).remove()
        return None

    def fail(self, job: Train, message: str) -> None:
        self._writer.fail_model(job.id, message)


class _OutputStore(JobStore):
    def __init__(self, writer: SweepWriter, split_ids: Mapping[str, str]) -> None:
        self._writer = writer
        self._split_ids = split_ids

    def claim(self, job: Decode | Baseline) -> Claim:
        if self._writer.start_trial(job.id):
            return Claim.OURS
        done = queries.find_trial(self._writer.store, job.id).state == "done"
        return Claim.DONE if done else Claim.ELSEWHERE

    def save(self, job: Decode | Baseline, result: TrialOutputs) -> None:
        splits = {
            name: SplitResult(split_id, result.outputs[name], None, result.candidates.get(name))
            for name, split_id in self._split_ids.items()
        }
        trial = TrialResult(
            splits, result.weights, result.seconds, result.details, result.environment
        )
        writing.finish_trial(self._writer.store, job.id, trial)

    def fail(self, job: Decode | Baseline, message: str) -> None:
        self._writer.fail_trial(job.id, message)


class DecodeStore(_OutputStore):
    def __init__(
        self, writer: SweepWriter, split_ids: Mapping[str, str], models: ModelStore
    ) -> None:
        super().__init__(writer, split_ids)
        self._models = models

    def claim(self, job: Any) -> Claim:
        claim = super().claim(job)
        if claim is Claim.DONE:
            stored = queries.find_trial(self._writer.store, job.id)
            if stored.weights != self.inputs(job).weights:
                # The model was rebuilt and came out differently, so its old outputs must go.
                self._writer.reopen_trials([job.id])
                return super().claim(job)
        return claim

    def inputs(self, job: Decode) -> Checkpoint:
        return self._models.checkpoint(job.model.id)


class BaselineStore(_OutputStore):
    def inputs(self, job: Baseline) -> OutputsBySplit:
        store = self._writer.store
        stored = queries.trial_evaluations(store, job.parent_id) if job.parent_id else {}
        return {split: queries.stored_outputs(store, one.id) for split, one in stored.items()}
