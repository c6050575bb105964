"""The model and the decoder that produced a trial's outputs."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from drg.errors import InputError
from drg.settings import DecodeSettings, ModelSettings
from orchestrator.results.naming import find_trial
from orchestrator.store import Store, queries
from workers import checkpoints
from workers.storage import Location


@dataclass(frozen=True)
class TrialModel:
    trial_id: str
    model: ModelSettings
    decode: DecodeSettings
    checkpoint: Location
    weights: str
    source: Sequence[str]  # the columns that it read, if they were several

    def folder(self) -> AbstractContextManager[Path]:
        """The checkpoint on this machine, proven to hold the trial's weights."""
        return checkpoints.fetch(self.checkpoint, self.weights)


def find_trained(store: Store, name: str, sweep: str | None = None) -> TrialModel:
    trial = find_trial(store, name, sweep)
    if trial.model_id is None:
        raise InputError(f"trial {trial.id} has no model; name a trial that was trained here")
    model = queries.all_models(store)[trial.model_id]
    if not (trial.state == model.state == "done" and model.checkpoint and model.weights):
        raise InputError(f"trial {trial.id} or its model has not finished; see `drgctl status`")
    if model.weights != trial.weights:
        raise InputError(
            f"the model of trial {trial.id} was rebuilt with other weights since the trial was "
            "scored; run the trial's sweep again, so that its scores describe these weights"
        )
    return TrialModel(
        trial.id,
        ModelSettings.build(model.settings["model"]),
        DecodeSettings.build(trial.settings),
        Location(model.checkpoint),
        model.weights,
        (trial.details or {}).get("source", ()),
    )
