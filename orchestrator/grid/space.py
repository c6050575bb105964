"""The `search` section, and the space of settings that it looks through."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from drg.decoding import Decoder
from drg.errors import SettingError
from drg.registry import Settings, Value, setting
from drg.settings import Recipe
from orchestrator.grid.document import Key
from orchestrator.grid.expand import Block, Cell, Expansion, Range

# A value for each dimension, those without effect included.
type Point = Mapping[str, Value]


@dataclass(frozen=True, kw_only=True)
class SearchSettings(Settings):
    section: ClassVar[str] = "search"

    trials: int = setting(20, at_least=1, at_most=1_000)
    finalists: int = setting(3, at_least=1)
    rungs: int = setting(2, at_least=0, at_most=5)
    seed: int = setting(0, at_least=0)


@dataclass(frozen=True)
class Space:
    """Every range, list and union is searched. Seeds are not: a finalist is run at each."""

    settings: SearchSettings
    grid: Expansion
    pin: Callable[[Recipe, Key], Recipe]

    @cached_property
    def dimensions(self) -> dict[str, Range | list[Value]]:
        found: dict[str, Range | list[Value]] = {}
        for section, blocks in self.grid.blocks.items():
            if blocks[1:]:
                found[section] = list(range(len(blocks)))
            for block in blocks:
                for key in block.searched:
                    listed = list(dict.fromkeys(block.axes[key]))
                    found[_dimension(block, key)] = block.ranges.get(key, listed)
        return found

    def __post_init__(self) -> None:
        error, trials = self.grid.document.error, self.settings.trials
        if not self.dimensions:
            remedy = "give a setting a list, or a range such as lr: {log_uniform: [1e-4, 1e-2]}"
            raise error(("search",), f"search has nothing to choose; {remedy}")
        if not any(isinstance(one, Range) for one in self.dimensions.values()):
            cells = len({_without_seeds(cell) for cell in self.grid.cells})
            if cells < trials:
                problem = f"search.trials is {trials}, but the lists give {cells} combinations"
                raise error(("search", "trials"), f"{problem}; lower it, or give a setting a range")

    def describe(self) -> list[tuple[str, str]]:
        def spell(name: str, values: Range | list[Value]) -> str:
            if isinstance(values, Range):
                return f"{'log_' * values.log}uniform from {values.low:g} to {values.high:g}"
            if name in self.grid.blocks:
                return f"one of its {len(values)} mappings"
            return ", ".join(map(str, values))

        return [(name, spell(name, values)) for name, values in self.dimensions.items()]

    def rounded(self, point: Point) -> Point:
        """To about three digits, so that what is shown is what was run."""
        result = dict(point)
        for name, span in self.dimensions.items():
            if isinstance(span, Range) and isinstance(value := point[name], float):
                scale = min(span.high - span.low, value if span.log else math.inf)
                value = round(value, 2 - math.floor(math.log10(scale)))
                result[name] = float(min(max(value, span.low), span.high))
        return result

    def cells(self, point: Point) -> list[Cell]:
        """One for each seed, or none if the point is excluded or impossible."""
        model, train, decode = self._blocks(point)

        def given(block: Block) -> list[dict[str, Value]]:
            return list(block.points({k: point[_dimension(block, k)] for k in block.searched}))

        try:
            recipes = [Recipe.build(given(model)[0], one) for one in given(train)]
            decoders = [Decoder.build(one) for one in given(decode)]
        except SettingError:
            return []
        cells = [Cell(recipe, decoder) for recipe in recipes for decoder in decoders]
        kept = (cell for cell in cells if not self.grid.exclusions.matching(cell.in_effect()))
        return [Cell(self.pin(cell.recipe, model.key), cell.decode) for cell in kept]

    def searched(self, point: Point) -> dict[str, dict[str, Value]]:
        """By section, the settings that the point has chosen and that have an effect."""
        found: dict[str, dict[str, Value]] = {}
        effective = self.cells(point)[0].in_effect()
        for section, block in zip(self.grid.blocks, self._blocks(point), strict=True):
            keys = block.axes if section in self.dimensions else block.searched
            found[section] = {
                key: effective[section][key] for key in keys if key in effective[section]
            }
        return found

    def _blocks(self, point: Point) -> list[Block]:
        return [blocks[int(point.get(name) or 0)] for name, blocks in self.grid.blocks.items()]


def _dimension(block: Block, key: str) -> str:
    return ".".join(map(str, (*block.key, key)))


def _without_seeds(cell: Cell) -> str:
    return repr([{**section, "seed": None} for section in cell.in_effect().values()])
