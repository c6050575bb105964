"""One of the project's own grids, read without the orchestrator's dependencies."""

import re
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import yaml

ROOT = Path(__file__).parents[1]

Section = dict[str, Any]


class Grid(NamedTuple):
    recipes: list[tuple[Section, Section]]  # `model` and `train`
    decodes: list[Section]


class _Loader(yaml.SafeLoader):
    """PyYAML takes 2e-3 for text."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+e-?\d+$"), "123456789")


def read_grid(path: str) -> Grid:
    grid = yaml.load((ROOT / path).read_bytes(), _Loader)
    return Grid(list(product(_cells(grid["model"]), _cells(grid["train"]))), _cells(grid["decode"]))


def _cells(section: Mapping[str, Any] | list[Section]) -> list[Section]:
    if isinstance(section, list):
        return [cell for one in section for cell in _cells(one)]
    axes = (value if isinstance(value, list) else [value] for value in section.values())
    return [dict(zip(section, values, strict=True)) for values in product(*axes)]
