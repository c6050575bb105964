"""Between the jobs and the store: claims work, writes its specs, and records how it ended."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

from drg.training.records import Progress
from orchestrator.output import note
from orchestrator.store import queries
from orchestrator.store.files import checkpoint_of, remove_checkpoints
from orchestrator.store.sweep_writer import SweepWriter
from orchestrator.sweep.missing import Missing
from orchestrator.sweep.plan import Plan
from orchestrator.sweep.schedule import Job
from orchestrator.sweep.scorekeeper import Scorekeeper
from workers.checkpoints import Checkpoint
from workers.specs import (
    Decoded,
    DecodeSpec,
    Failure,
    FeaturesSpec,
    Spec,
    Trained,
    TrainSpec,
)
from workers.storage import Location


class Claim(Enum):
    OURS = auto()
    DONE = auto()
    ELSEWHERE = auto()  # another live sweep is running it
    POSTPONED = auto()  # until the checkpoint that it needs is rebuilt


class Ledger:
    def __init__(
        self, plan: Plan, writer: SweepWriter, scorekeeper: Scorekeeper, unfinished: Location
    ) -> None:
        self.sweep = plan.grid.name
        self.damaged: set[str] = set()  # models whose checkpoints a worker could not use
        self._plan = plan
        self._writer = writer
        self._store = writer.store
        self._scorekeeper = scorekeeper
        self._unfinished = unfinished
        self._may_rebuild = True
        self._failed: set[str] = set()
        self._checkpoints: dict[str, Checkpoint] = {}
        self._truncations: set[str] = set()

    def open(self, missing: Missing) -> list[Job]:
        """The jobs that supply what is missing. A second round rebuilds damaged checkpoints."""
        self._may_rebuild = not self.damaged
        self.damaged.clear()
        self._checkpoints.clear()
        for model_id, checkpoint in missing.damaged.items():
            note(f"The checkpoint {checkpoint.location} is missing or damaged; rebuilding it.")
            self._writer.reopen_model(model_id, checkpoint.weights)
            remove_checkpoints(self._store, [checkpoint.location])
        models, trials, baselines = self._plan.models, self._plan.trials, self._plan.baselines
        # A backbone's features are computed by the job of its nearest-neighbour baseline.
        features = {one.backbone: key for key, one in baselines.items() if one.backbone}
        wanted = {models[key].backbone for key in missing.models}
        wanted |= {baselines[key].backbone for key in missing.baselines}
        jobs = [Job("features", key) for backbone, key in features.items() if backbone in wanted]
        for key in missing.models:
            backbone = models[key].backbone
            needs = (backbone and features[backbone], *models[key].parts)
            jobs.append(Job("train", key, tuple(need for need in needs if need)))
        jobs += [Job("decode", key, (trials[key].model_id,)) for key in missing.trials]
        return [job for job in jobs if job.id not in self._failed]

    def label(self, job: Job) -> str:
        settings = (f"{name}={value}" for name, value in self._plan.varied.get(job.id, {}).items())
        return " ".join([job.kind, job.id[:8], *settings])

    def check(self) -> None:
        self._scorekeeper.check()

    def claim(self, job: Job) -> Claim:
        if self.damaged.intersection(job.needs):
            return Claim.POSTPONED
        if job.kind == "train":
            if self._writer.start_model(job.id):
                return Claim.OURS
            done = job.id in queries.finished_models(self._store)
            return Claim.DONE if done else Claim.ELSEWHERE
        if self._writer.start_trial(job.id):
            return Claim.OURS
        stored = queries.find_trial(self._store, job.id)
        if stored.state != "done":
            return Claim.ELSEWHERE
        if job.kind == "features":
            return Claim.OURS  # the baseline is stored, but the features may be gone
        if stored.weights != self._checkpoint(job.needs[0]).weights:
            # The model was rebuilt and came out differently, so its old outputs must go.
            self._writer.reopen_trials([job.id])
            return self.claim(job)
        self._scorekeeper.complete(job.id)
        return Claim.DONE

    def spec(self, job: Job, threads: int) -> Spec:
        if job.kind == "train":
            model = self._plan.models[job.id]
            base = self._checkpoint(model.base_id) if model.base_id else None
            members = tuple(map(self._checkpoint, model.member_ids))
            return TrainSpec(job.id, model.recipe, base, model.backbone, threads, members)
        if job.kind == "decode":
            trial = self._plan.trials[job.id]
            backbone = self._plan.models[trial.model_id].backbone
            return DecodeSpec(self._checkpoint(trial.model_id), trial.settings, backbone, threads)
        backbone = self._plan.baselines[job.id].backbone
        assert backbone, "text baselines need no worker"
        return FeaturesSpec(backbone, threads)

    def report(self, job: Job, progress: Progress) -> None:
        self._writer.report(job.id, progress)

    def record(self, job: Job, result: Trained | Decoded) -> Failure | None:
        if isinstance(result, Trained):
            return self._record_model(job.id, result)
        self._note_truncation("evaluation sources", result.details.get("truncated", 0))
        # So that `drgctl generate` reads the same ones.
        result = replace(result, details={**result.details, "columns": self._plan.data.columns})
        self._scorekeeper.add(job.id, result)
        return None

    def fail(self, job: Job, message: str, followers: Sequence[Job]) -> None:
        """The store fails a model's trials with it."""
        self._failed.update(lost.id for lost in (job, *followers))
        if job.kind == "train":
            self._writer.fail_model(job.id, message)
            return
        self._writer.fail_trial(job.id, message)
        for follower in followers:
            if follower.kind == "train":
                self._writer.fail_model(follower.id, f"its image features failed: {message}")

    def will_rebuild(self, job: Job) -> bool:
        """Note that the job found a damaged checkpoint. False in the second round."""
        if self._may_rebuild:
            self.damaged.update(job.needs)
        return self._may_rebuild

    def _record_model(self, model_id: str, result: Trained) -> Failure | None:
        location, weights = result.checkpoint.location, result.checkpoint.weights
        if not result.checkpoint.is_intact():
            return Failure(
                f"the driver cannot see the checkpoint that the worker wrote to {location}; "
                "give --storage a folder that every node shares, or an s3:// URI"
            )
        self._writer.finish_model(
            model_id,
            checkpoint=str(location),
            weights=weights,
            result=result.training,
            environment=result.environment,
        )
        (self._unfinished / model_id).remove()
        for side, count in result.training.truncated.items():
            self._note_truncation(f"training {side}", count)
        return None

    def _checkpoint(self, model_id: str) -> Checkpoint:
        """From the store, since another sweep may have trained the model."""
        if model_id not in self._checkpoints:
            self._checkpoints[model_id] = checkpoint_of(queries.all_models(self._store)[model_id])
        return self._checkpoints[model_id]

    def _note_truncation(self, what: str, count: int) -> None:
        if count and what not in self._truncations:
            self._truncations.add(what)
            limit = "max_target_tokens" if what.endswith("targets") else "max_source_tokens"
            note(f"{count:,} {what} were cut to fit the model; model.{limit} sets the limit.")
