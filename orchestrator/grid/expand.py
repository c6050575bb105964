"""From axes, unions and exclusions to a list of distinct cells."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from drg.decoding import Decoder
from drg.errors import InputError, SettingError, suggest
from drg.models.families import Family
from drg.registry import Settings, discover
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


class _Block:
    """One mapping of a section. It stands for the product of its axes."""

    def __init__(self, document: Document, key: Key, given: Mapping[str, Any]) -> None:
        self.document = document
        self.key = key
        self.section = SECTIONS[str(key[0])]
        self.axes = {name: self._axis(name, value) for name, value in given.items()}
        self.size = math.prod(len(values) for values in self.axes.values())
        # Keys that no cell has used so far, each with the reason.
        self.unused = dict.fromkeys(self.axes, "every cell that has it is excluded")

    def points(self) -> Iterator[dict[str, Any]]:
        for values in product(*self.axes.values()):
            yield dict(zip(self.axes, values, strict=True))

    def note_use(self, settings: Settings) -> None:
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
        values = value if isinstance(value, list) else [value]
        if not values:
            raise self.error(name, "is an empty list; give it a value, or remove it")
        if any(isinstance(item, list | dict) for item in values):
            raise self.error(name, "must be a value or a list of values, such as [a, b]")
        return values


def expand(document: Document) -> tuple[list[Cell], dict[Recipe, Key]]:
    """The grid's cells in the order written, and the `model` mapping that each recipe is from."""
    discover()
    models, trains, decodes = (_blocks(document, name) for name in SECTIONS)
    _limit(document, "model and train", _size(models) * _size(trains))
    _limit(document, "decode", _size(decodes))
    exclusions = Exclusions(document, SECTIONS)

    recipes = _recipes(models, trains, exclusions)
    decoders = _decoders(decodes)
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
    return cells, recipes


def _blocks(document: Document, name: str) -> list[_Block]:
    given = document.content.get(name) or {}
    if isinstance(given, dict):
        return [_Block(document, (name,), given)]
    return [_Block(document, (name, index), block) for index, block in enumerate(given)]


def _size(blocks: list[_Block]) -> int:
    return sum(block.size for block in blocks)


def _limit(document: Document, sections: str, size: int) -> None:
    if size > MAX_CELLS:
        problem = f"the axes of {sections} give {size:,} combinations, over {MAX_CELLS:,}"
        raise document.error((), f"{problem}; shorten them, or split the grid into several")


def _recipes(models: list[_Block], trains: list[_Block], rules: Exclusions) -> dict[Recipe, Key]:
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


def _decoders(blocks: list[_Block]) -> list[Decoder]:
    found: dict[str, Decoder] = {}
    for block in blocks:
        for given in block.points():
            try:
                settings = Decoder.build(given)
            except SettingError as error:
                raise block.error(error.key.partition(".")[2], error.problem) from None
            block.note_use(settings)
            found.setdefault(repr(settings.resolved()), settings)
    return list(found.values())
