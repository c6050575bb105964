"""From axes, unions and exclusions to a list of distinct cells."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from drg.decoding import Decoder
from drg.decoding.decoder import NoDecoder
from drg.errors import InputError, SettingError, suggest
from drg.models.families import DirectFamily, Family
from drg.registry import Settings, Value, discover
from drg.settings import Recipe, TrainSettings
from orchestrator.grid.document import Document, Key, dotted
from orchestrator.grid.exclude import Exclusions

MAX_CELLS = 50_000

SECTIONS: dict[str, type[Settings]] = {
    section.section: section for section in (Family, TrainSettings, Decoder)
}


@dataclass(frozen=True)
class Cell:
    recipe: Recipe
    decode: Decoder

    def __post_init__(self) -> None:
        if isinstance(self.recipe.model, DirectFamily):
            object.__setattr__(self, "decode", NoDecoder())

    def in_effect(self) -> dict[str, dict[str, Value]]:
        parts = (self.recipe.model, self.recipe.train, self.decode)
        return {part.section: part.in_effect() for part in parts}


@dataclass(frozen=True)
class Range:
    """The values that a search may give a setting. Its ends are checked as an axis would be."""

    low: float
    high: float
    log: bool
    whole: bool = False  # whether the setting is a whole number


class Block:
    """One mapping of a section. It stands for the product of its axes."""

    def __init__(self, document: Document, key: Key, given: Mapping[str, Any]) -> None:
        self.document = document
        self.key = key
        self.section = SECTIONS[str(key[0])]
        self.ranges: dict[str, Range] = {}
        self.axes = {name: self._axis(name, value) for name, value in given.items()}
        self.size = math.prod(len(values) for values in self.axes.values())
        # Keys that no cell has used so far, each with the reason.
        self.unused = dict.fromkeys(self.axes, "every cell that has it is excluded")

    @property
    def searched(self) -> list[str]:
        return [name for name, values in self.axes.items() if values[1:] and name != "seed"]

    def points(self, chosen: Mapping[str, Value] | None = None) -> Iterator[dict[str, Any]]:
        axes = self.axes | {name: [value] for name, value in (chosen or {}).items()}
        for values in product(*axes.values()):
            yield dict(zip(self.axes, values, strict=True))

    def note_use(self, settings: Settings) -> None:
        for name, span in self.ranges.items():
            if isinstance(settings.in_effect().get(name), int):
                self.ranges[name] = replace(span, whole=True)
        if self.unused:
            self.unused = {k: why for k, why in settings.unused().items() if k in self.unused}

    def refuse_unused(self) -> None:
        for name, reason in self.unused.items():
            raise self.error(name, f"has no effect: {reason}; remove it")

    def error(self, name: str, problem: str) -> InputError:
        key = (*self.key, name)
        return self.document.error(key, f"{dotted(key)} {problem}")

    def _axis(self, name: str, value: Any) -> list[Any]:
        if name not in (known := self.section.section_keys()):
            homes = [home for home, section in SECTIONS.items() if name in section.section_keys()]
            remedy = f"move it under {' or '.join(homes)}" if homes else suggest(name, known)
            raise self.error(name, f"is not a setting; {remedy}")
        if isinstance(value, dict):
            span = self.ranges[name] = self._range(name, value)
            return [span.low, span.high]
        values = value if isinstance(value, list) else [value]
        if not values:
            raise self.error(name, "is an empty list; give it a value, or remove it")
        if any(isinstance(item, list | dict) for item in values):
            raise self.error(name, "must be a value or a list of values, such as [a, b]")
        return values

    def _range(self, name: str, given: dict[str, Any]) -> Range:
        kinds = ("uniform", "log_uniform")
        if len(given) != 1:
            problem = "must be a value, a list of values, or a range such as {uniform: [0, 1]}"
            raise self.error(name, problem)
        [(kind, ends)] = given.items()
        if kind not in kinds:
            raise self.error(name, f"cannot be a range of the kind {kind}; {suggest(kind, kinds)}")
        if not isinstance(ends, list) or [type(end) in (int, float) for end in ends] != [True] * 2:
            raise self.error(name, f"needs two numbers after {kind}; write them as [low, high]")
        if not ends[0] < ends[1]:
            raise self.error(name, "needs a range that rises; write its ends as [low, high]")
        if kind == "log_uniform" and ends[0] <= 0:
            raise self.error(name, "must start above 0 for log_uniform; raise it, or use uniform")
        if name == "seed":
            raise self.error(name, "cannot be searched; list the seeds to run each finalist at")
        if "search" not in self.document.content:
            remedy = "add a section such as search: {trials: 20}, or list its values as [a, b]"
            raise self.error(name, f"is a range, which needs a search; {remedy}")
        return Range(ends[0], ends[1], kind == "log_uniform")


@dataclass(frozen=True)
class Expansion:
    document: Document
    blocks: dict[str, list[Block]]  # by section
    exclusions: Exclusions
    cells: list[Cell]  # in the order written
    origins: dict[Recipe, Key]  # the `model` mapping that each recipe is from


def expand(document: Document) -> Expansion:
    discover()
    blocks = {name: _blocks(document, name) for name in SECTIONS}
    models, trains, decodes = blocks.values()
    _limit(document, "model and train", _size(models) * _size(trains))
    _limit(document, "decode", _size(decodes))
    exclusions = Exclusions(document, SECTIONS)

    recipes = _recipes(models, trains, exclusions)
    only_direct = all(isinstance(recipe.model, DirectFamily) for recipe in recipes)
    decoders = _decoders(decodes, used=not (recipes and only_direct))
    for block in (*models, *trains, *decodes):
        block.refuse_unused()
    _limit(document, "model, train and decode", len(recipes) * len(decoders))

    by_decoder = [exclusions.matching({"decode": decoder.in_effect()}) for decoder in decoders]
    cells = []
    for recipe in recipes:
        rules = exclusions.matching(
            {s.section: s.in_effect() for s in (recipe.model, recipe.train)}
        )
        for decoder, others in zip(decoders, by_decoder, strict=True):
            if not exclusions.drops(rules & others):
                cells.append(Cell(recipe, decoder))
    exclusions.refuse_idle()
    if not cells:
        raise document.error(("exclude",), "exclude drops every cell; narrow it")
    return Expansion(document, blocks, exclusions, list(dict.fromkeys(cells)), recipes)


def _blocks(document: Document, name: str) -> list[Block]:
    given = document.content.get(name) or {}
    if isinstance(given, dict):
        return [Block(document, (name,), given)]
    return [Block(document, (name, index), block) for index, block in enumerate(given)]


def _size(blocks: list[Block]) -> int:
    return sum(block.size for block in blocks)


def _limit(document: Document, sections: str, size: int) -> None:
    if size > MAX_CELLS:
        problem = f"the axes of {sections} give {size:,} combinations, over {MAX_CELLS:,}"
        raise document.error((), f"{problem}; shorten them, or split the grid into several")


def _recipes(models: list[Block], trains: list[Block], rules: Exclusions) -> dict[Recipe, Key]:
    found: dict[str, tuple[Recipe, Key]] = {}
    for model, train in product(models, trains):
        for given in product(model.points(), train.points()):
            try:
                recipe = Recipe.build(*given)
            except SettingError as error:
                # Excluding a combination is the way to keep an impossible one out of a product.
                if rules.drops_all(dict(zip(("model", "train"), given, strict=True))):
                    continue
                section, _, name = error.key.partition(".")
                raise (model if section == "model" else train).error(name, error.problem) from None
            model.note_use(recipe.model)
            train.note_use(recipe.train)
            found.setdefault(repr(recipe.resolved()), (recipe, model.key))
    return dict(found.values())


def _decoders(blocks: list[Block], *, used: bool) -> list[Decoder]:
    found: dict[str, Decoder] = {}
    for block in blocks:
        for given in block.points():
            try:
                settings = Decoder.build(given)
            except SettingError as error:
                raise block.error(error.key.partition(".")[2], error.problem) from None
            block.note_use(settings if used else NoDecoder())
            found.setdefault(repr(settings.resolved()), settings)
    return list(found.values())
