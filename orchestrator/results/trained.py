"""The model and the decoder that produced a trial's outputs."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from drg.decoding import Decoder
from drg.errors import InputError
from drg.models.families import Family
from orchestrator.results.naming import find_trial
from orchestrator.store import Store, queries
from workers import checkpoints
from workers.storage import Location


@dataclass(frozen=True)
class TrialModel:
    trial_id: str
    model: Family
    decode: Decoder
    checkpoint: Location
    weights: str
    columns: Mapping[str, Any]  # that its grid read, keyed like the `data` section

    def folder(self) -> AbstractContextManager[Path]:
        """The checkpoint on this machine, proven to hold the trial's weights."""
        return checkpoints.fetch(self.checkpoint, self.weights)

    def export(self, folder: Path, *, merge: bool = False) -> None:
        """A copy that decodes as the trial did."""
        with self.folder() as checkpoint:
            from drg.generator import export

            export(checkpoint, self.decode, folder, merge=merge)


def find_trained(store: Store, name: str, sweep: str | None = None) -> TrialModel:
    trial = find_trial(store, name, sweep)
    if trial.model_id is None:
        raise InputError(f"trial {trial.id} has no model; name a trial that was trained here")
    if voters := (trial.details or {}).get("voters"):
        problem = f"trial {trial.id} picks among stored outputs, and has no model of its own"
        raise InputError(f"{problem}; name one of its voters, such as {voters[0]}")
    model = queries.all_models(store)[trial.model_id]
    if not (trial.state == model.state == "done" and model.checkpoint and model.weights):
        raise InputError(f"trial {trial.id} or its model has not finished; see `drgctl status`")
    if model.weights != trial.weights:
        raise InputError(
            f"the model of trial {trial.id} was rebuilt with other weights since the trial was "
            "scored; run the trial's sweep again, so that its scores describe these weights"
        )
    family = Family.build(model.settings["model"])
    return TrialModel(
        trial.id,
        family,
        family.decoder(trial.settings),
        Location(model.checkpoint),
        model.weights,
        (trial.details or {}).get("columns") or _grid_columns(store, trial),
    )


def _grid_columns(store: Store, trial: queries.Trial) -> dict[str, Any]:
    """For a trial stored without its columns, those of a grid that still lists it."""
    for sweep in queries.trial_sweeps(store, trial.id):
        if sweep.grid and trial.id in queries.all_trials(store, sweep.name):
            return dict(YAML(typ="safe", pure=True).load(sweep.grid)["data"])
    return {"source": (trial.details or {}).get("source")}
