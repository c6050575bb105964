"""A grid and its data as named pieces of work. Nothing here depends on what is stored."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from drg.baselines import BASELINES_VERSION
from drg.data import Dataset, load
from drg.models.families import Family, ImageFamily
from drg.models.fitting import features_identity, fit_to_data
from drg.settings import DecodeSettings, Recipe, Value
from orchestrator.grid import Grid
from orchestrator.grid.loading import blame
from orchestrator.grid.varied import differences
from orchestrator.output import note
from orchestrator.store import Store
from orchestrator.store.records import NewModel, NewSweep, NewTrial
from workers.specs import Backbone


@dataclass(frozen=True)
class PlannedModel:
    recipe: Recipe
    base_id: str | None
    member_ids: tuple[str, ...]
    backbone: Backbone | None

    @property
    def parts(self) -> tuple[str, ...]:
        """The models whose checkpoints it is made from."""
        return (self.base_id,) if self.base_id else self.member_ids


@dataclass(frozen=True)
class PlannedTrial:
    model_id: str
    settings: DecodeSettings


@dataclass(frozen=True)
class Baseline:
    name: str
    backbone: Backbone | None = None  # for neighbours by image


@dataclass(frozen=True)
class Plan:
    """Models, trials and baselines are keyed by id, in the order of the grid."""

    grid: Grid
    data: Dataset
    models: Mapping[str, PlannedModel]
    trials: Mapping[str, PlannedTrial]
    baselines: Mapping[str, Baseline]

    @property
    def file(self) -> Path | None:
        return self.grid.document.path.resolve()

    @property
    def data_id(self) -> str:
        return content_id(self.data.digests)

    @cached_property
    def shuffled(self) -> dict[str, str]:
        """For each trial of an image model, the id of its outputs shuffled across patients."""
        parents = self.trials if self.data.has_images else ()
        return {key: content_id("shuffled", BASELINES_VERSION, key) for key in parents}

    @cached_property
    def varied(self) -> dict[str, dict[str, Value]]:
        """For each model and trial, those of its settings that tell it from the others."""
        models = differences({k: (m.recipe.model, m.recipe.train) for k, m in self.models.items()})
        decodes = differences({key: (trial.settings,) for key, trial in self.trials.items()})
        return models | {
            key: {**models[trial.model_id], "decoder": trial.settings.decoder, **decodes[key]}
            for key, trial in self.trials.items()
        }

    def record(self, store: Store) -> NewSweep:
        models = [
            NewModel(key, model.recipe.resolved(), model.base_id, model.member_ids)
            for key, model in self.models.items()
        ]
        trials = [NewTrial(k, t.settings.resolved(), t.model_id) for k, t in self.trials.items()]
        for key, baseline in self.baselines.items():
            backbone = {"backbone": baseline.backbone.name} if baseline.backbone else {}
            trials.append(NewTrial(key, {"decoder": baseline.name, **backbone}, kind="baseline"))
        for parent, key in self.shuffled.items():
            trials.append(NewTrial(key, {"decoder": "shuffled"}, kind="shuffled", parent_id=parent))
        grid, file = self.grid, self.file and store.relative(self.file)
        text = grid.document.text
        return NewSweep(grid.name, text, grid.score, models, trials, file, self.data_id)

    def worker_paths(self) -> list[Path]:
        """Model folders, and an image of each split. Text reaches workers through Ray instead."""
        settings = [model.recipe.model for model in self.models.values()]
        names = {one.weights or "" for one in settings}
        folders = [Path(name) for name in sorted(names) if Path(name).is_absolute()]
        splits = (self.data.train, *self.data.splits.values())
        return folders + [image.path for split in splits for image in split[0].images[:1]]


def content_id(*parts: object) -> str:
    """Equal ids mean equal work, wherever its files are and whichever sweep asks for it."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def make_plan(grid: Grid) -> Plan:
    with blame(grid.document):
        data = load(grid.data, grid.folder)
    _check_inputs(grid, data)
    note(data.describe())
    with blame(grid.document):
        fits = fit_to_data((cell.recipe.model for cell in grid.cells), data)
    for line in dict.fromkeys(line for fit in fits.values() for line in fit.notes):
        note(line)
    models: dict[str, PlannedModel] = {}

    @cache
    def add_model(recipe: Recipe) -> str:
        base_id = add_model(base) if (base := recipe.base()) else None
        member_ids = tuple(map(add_model, recipe.members()))
        seen = ("train", "val") if recipe.train.keep_best else ("train",)
        digests = [data.digests[split] for split in seen]
        digests += [data.unlabelled_digest] if recipe.train.denoise_epochs else []
        fit = fits[recipe.model]
        recipe = replace(recipe, model=fit.settings)
        key = content_id("model", recipe.identity(), *digests, *fit.identity)
        models.setdefault(key, PlannedModel(recipe, base_id, member_ids, _backbone(recipe, fits)))
        return key

    trials = {}
    for cell in grid.cells:
        model_id = add_model(cell.recipe)
        key = content_id("trial", model_id, cell.decode.identity(), data.digests)
        trials[key] = PlannedTrial(model_id, cell.decode)

    def baseline_id(*parts: object) -> str:
        return content_id(*parts, BASELINES_VERSION, data.digests)

    # The best constant report depends on what it is to be best at.
    best_at = grid.score.convention, grid.score.metric
    baselines = {baseline_id("constant", best_at): Baseline("constant")}
    for backbone in dict.fromkeys(model.backbone for model in models.values()):
        reads = features_identity(*astuple(backbone), data) if backbone else [None]
        key = baseline_id("nearest", *reads)
        baselines[key] = Baseline("nearest", backbone)
    return Plan(grid, data, models, trials, baselines)


def _backbone(recipe: Recipe, models: Iterable[Family]) -> Backbone | None:
    model = recipe.model
    if not isinstance(model, ImageFamily):
        return None
    assert model.revision, "the grid pins every backbone"
    views = max(
        m.views for m in models if isinstance(m, ImageFamily) and m.revision == model.revision
    )
    return Backbone(model.backbone, model.revision, views)


def _check_inputs(grid: Grid, data: Dataset) -> None:
    if not data.val and any(cell.recipe.train.keep_best for cell in grid.cells):
        problem = "train.keep_best needs a validation split; add data.val, or leave it out"
        raise grid.document.error(("train", "keep_best"), problem)
    if grid.data.unlabelled and not any(cell.recipe.train.denoise_epochs for cell in grid.cells):
        problem = "data.unlabelled has no effect; set train.denoise_epochs, or leave it out"
        raise grid.document.error(("data", "unlabelled"), problem)
    for model in dict.fromkeys(cell.recipe.model for cell in grid.cells):
        if model.reads_images and not data.has_images:
            problem = "reads images, but the data gives text; set data.images, or use family gpt2"
        elif not model.reads_images and not data.has_sources:
            problem = "reads text, but the data gives images; use an image family, such as xlinear"
        else:
            continue
        raise grid.document.error(("model", "family"), f"model.family {model.name} {problem}")
