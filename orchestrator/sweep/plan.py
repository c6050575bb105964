"""A grid and its data as a graph of jobs. Nothing here depends on what is stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from drg.data import Dataset, load
from drg.decoding import Consensus
from drg.models.fitting import fit_to_data
from drg.registry import Value
from drg.settings import Recipe
from orchestrator.grid import Grid
from orchestrator.grid.loading import blame
from orchestrator.output import note
from orchestrator.settings import flatten, varying
from orchestrator.store.records import NewModel, NewSearch
from orchestrator.store.writing import split_id_of
from workers.ids import content_id
from workers.jobs.base import AnyJob
from workers.jobs.baselines import Baseline, Constant, Nearest, Shuffled, controls
from workers.jobs.consensus import ShuffledVote, Vote
from workers.jobs.decode import Decode
from workers.jobs.external import External
from workers.jobs.features import Features
from workers.jobs.score import Score
from workers.jobs.search import SearchTrial
from workers.jobs.train import Train


@dataclass(frozen=True)
class Search(NewSearch):
    jobs: Sequence[SearchTrial]  # none once the plan is that of the finalists
    left: frozenset[str]  # the ids of those that are neither done nor stopped


@dataclass(frozen=True)
class Plan:
    """Jobs are keyed by id, in the order of the grid."""

    grid: Grid
    data: Dataset
    features: Mapping[str, Features]
    models: Mapping[str, Train]
    trials: Mapping[str, Decode]
    baselines: Mapping[str, Baseline]
    votes: Mapping[str, Vote] = field(default_factory=dict)  # the trials of `consensus`
    search: Search | None = None  # which `orchestrator.search.stages` adds

    @cached_property
    def jobs(self) -> list[AnyJob]:
        """Each comes after those that it needs."""
        outputs = {job.id: job for job in self._writers}
        scores = Score.all_of(list(outputs), self.grid.score)
        first = self.searching or self.models.values()
        for job in self.external:
            scores += job.scores(Score.all_of([job.trial.id], self.grid.score))
        return [*self.features.values(), *first, *outputs.values(), *self.external, *scores]

    @cached_property
    def _writers(self) -> list[Decode | Baseline | Vote]:
        """The jobs that write outputs. A vote's shuffled outputs come after it."""
        jobs: list[Decode | Baseline | Vote] = [*self.trials.values(), *self.baselines.values()]
        return sorted(
            [*jobs, *self.votes.values()],
            key=lambda job: any(need in self.votes for need in job.needs),
        )

    @cached_property
    def external(self) -> list[External]:
        return External.all_of(self._writers, self.data)

    @cached_property
    def external_split_ids(self) -> dict[str, str]:
        data = self.data
        return {name: split_id_of(part, data.seen(part)) for name, part in data.external.items()}

    @property
    def searching(self) -> Sequence[SearchTrial]:
        return self.search.jobs if self.search else ()

    @property
    def size(self) -> tuple[int, int]:
        """How many models and trials there are to share the machines."""
        if space := self.grid.space:
            return space.settings.trials, space.settings.trials
        return len(self.models), len(self.trials)

    def new_models(self) -> list[NewModel]:
        trained = [
            NewModel(key, model.recipe.resolved(), model.base_id, model.member_ids)
            for key, model in self.models.items()
        ]
        votes = self.votes.values()
        return trained + [NewModel(v.model_id, {"model": {}}, None, v.member_ids) for v in votes]

    @property
    def all_trials(self) -> dict[str, Decode | Vote]:
        return {**self.trials, **self.votes}

    @property
    def train_reports(self) -> list[str]:
        return [sample.target for sample in self.data.train]

    @property
    def data_id(self) -> str:
        return content_id(self.data.digests)

    @cached_property
    def varied(self) -> dict[str, dict[str, Value]]:
        """For each model and trial, those of its settings that tell it from the others."""
        sections = {
            key: {"model": job.recipe.model.in_effect(), "train": job.recipe.train.in_effect()}
            for key, job in self.models.items()
        }
        sections |= {
            key: sections[trial.model.id] | {"decode": trial.settings.in_effect()}
            for key, trial in self.trials.items()
        }
        sections |= {key: {"decode": vote.settings.in_effect()} for key, vote in self.votes.items()}
        flat = dict(zip(sections, flatten(list(sections.values())), strict=True))
        of_models = varying([flat[key] for key in self.models])
        names = dict.fromkeys(
            [*of_models, "decoder", *varying([flat[key] for key in self.all_trials])]
        )
        return {
            key: {name: settings[name] for name in names if settings.get(name) is not None}
            for key, settings in flat.items()
        }

    def label(self, job: AnyJob) -> str:
        settings = (f"{name}={value}" for name, value in self.varied.get(job.id, {}).items())
        return " ".join([str(job), *settings])

    def worker_paths(self) -> list[Path]:
        """Model folders, and an image of each split. Text reaches workers through Ray instead."""
        settings = [model.recipe.model for model in self.models.values()]
        names = {getattr(one, key) for one in settings for key in one.downloads}
        folders = [Path(name) for name in sorted(names) if Path(name).is_absolute()]
        splits = (self.data.train, *self.data.scored.values())
        return folders + [image.path for split in splits for image in split[0].images[:1]]


def make_plan(grid: Grid) -> Plan:
    with blame(grid.document):
        data = load(grid.data, grid.folder)
    _check_inputs(grid, data)
    note(data.describe())
    return plan_cells(grid, data, note)


def plan_cells(grid: Grid, data: Dataset, tell: Callable[[str], None]) -> Plan:
    with blame(grid.document):
        fits = fit_to_data((cell.recipe.model for cell in grid.cells), data)
    for line in dict.fromkeys(line for fit in fits.values() for line in fit.notes):
        tell(line)
    seeing = [model.vision for model in fits if model.vision]
    features = {
        revision: Features.of([use for use in seeing if use.revision == revision], data)
        for revision in dict.fromkeys(use.revision for use in seeing)
    }
    models: dict[str, Train] = {}

    @cache
    def add_model(recipe: Recipe) -> Train:
        base_id = add_model(base).id if (base := recipe.base()) else None
        member_ids = tuple(add_model(member).id for member in recipe.members())
        fit, vision = fits[recipe.model], recipe.model.vision
        reads = features[vision.revision] if vision else None
        recipe = replace(recipe, model=fit.settings)
        key = Train.id_of(recipe, data, grid.score, fit.identity_with(recipe.train.optimizer))
        return models.setdefault(key, Train(key, recipe, base_id, member_ids, reads, grid.score))

    writing = [cell for cell in grid.cells if not isinstance(cell.decode, Consensus)]
    decodes = [Decode.of(add_model(cell.recipe), cell.decode, data) for cell in writing]
    trials = {trial.id: trial for trial in decodes}
    inputs = dict.fromkeys(model.features for model in models.values())
    baselines = [Constant.of(grid.score, data), *(Nearest.of(one, data) for one in inputs)]
    baselines += controls(trials.values(), data)
    nearest = [baseline.id for baseline in baselines if isinstance(baseline, Nearest)]
    votes = _votes(grid, list(trials.values()), nearest)
    for vote in votes.values() if data.has_images else ():
        both = data.has_sources
        baselines.append(ShuffledVote.of(vote, baselines) if both else Shuffled.of(vote.id))
    return Plan(
        grid,
        data,
        {one.id: one for one in features.values()},
        models,
        trials,
        {baseline.id: baseline for baseline in baselines},
        votes,
    )


def _votes(grid: Grid, trials: Sequence[Decode], nearest: Sequence[str]) -> dict[str, Vote]:
    """One for each `consensus` of the grid, whatever the number of its models."""
    asked = dict.fromkeys(cell.decode for cell in grid.cells if isinstance(cell.decode, Consensus))
    if asked and (grid.space or len(trials) < 2):
        remedy = "it cannot go with search" if grid.space else "add other decoders or models"
        problem = f"consensus picks among the outputs of two or more other trials; {remedy}"
        raise grid.document.error(("decode", "decoder"), problem)
    votes = (Vote.of(settings, trials, nearest) for settings in asked)
    return {vote.id: vote for vote in votes}


def _check_inputs(grid: Grid, data: Dataset) -> None:
    if grid.space and not data.val:
        raise grid.document.error(("search",), "search needs a validation split; add data.val")
    for key in (key for cell in grid.cells for key in cell.recipe.train.steering if not data.val):
        problem = f"train.{key} needs a validation split; add data.val, or leave it out"
        raise grid.document.error(("train", key), problem)
    if grid.data.unlabelled and not any(cell.recipe.train.denoise_epochs for cell in grid.cells):
        problem = "data.unlabelled has no effect; set train.denoise_epochs, or leave it out"
        raise grid.document.error(("data", "unlabelled"), problem)
    models = [
        model.given(data.train) for model in dict.fromkeys(c.recipe.model for c in grid.cells)
    ]
    for model in models:
        if model.reads.images and not data.has_images:
            problem = "reads images, but the data gives text; set data.images, or use a text model"
        elif model.reads.text and not data.has_sources:
            problem = (
                "reads text, but the data gives images; set model.backbone, or use an image family"
            )
        else:
            continue
        raise grid.document.error(("model", "family"), f"model.family {model.name} {problem}")
    if data.has_images and not any(model.reads.images for model in models):
        problem = "no model reads the data's images; add one that does, or leave them out"
        raise grid.document.error(("data", "images"), problem)
    if "source" in data.columns and not any(model.reads.text for model in models):
        problem = "data.source has no effect: no model reads text; add one, or leave it out"
        raise grid.document.error(("data", "source"), problem)
