"""From a grid file to checked settings. Every error names the file, the line and the remedy."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from drg.data import DataSettings, Format
from drg.errors import InputError, SettingError, suggest
from drg.metrics import ScoreSettings
from drg.models.families import Family
from drg.registry import Settings
from drg.settings import Recipe
from orchestrator.grid.document import Document, Key, read_document
from orchestrator.grid.expand import SECTIONS, Cell, expand
from orchestrator.grid.space import SearchSettings, Space


def _listed(value: object) -> object:
    """One mapping is a union of one, and a section left empty keeps its defaults."""
    return [value or {}] if value is None or isinstance(value, dict) else value


_Union = Annotated[list[dict[str, Any]], BeforeValidator(_listed), Field(min_length=1)]
_AXES = "must be a mapping of settings, such as {%s}, or a list of such mappings"


class _Layout(BaseModel):
    """The sections. Each description completes the message for a value of another shape."""

    model_config = ConfigDict(extra="forbid", strict=True)

    name: str | int | None = Field(None, description="must be a short text; put it in quotes")
    data: dict[str, Any] = Field(description="must be a mapping, such as {format: synthetic}")
    model: _Union = Field([{}], description=_AXES % "layers: 2")
    train: _Union = Field([{}], description=_AXES % "beta: [0, 0.6]")
    decode: _Union = Field([{}], description=_AXES % "decoder: [gs, dcs]")
    exclude: list[Annotated[dict[str, Any], Field(min_length=1)]] | None = Field(
        None, description="must be a list of mappings, such as [{beta: 0.6, decoder: gs}]"
    )
    score: dict[str, Any] | None = Field(None, description="must be a mapping: {metric: cider}")
    search: dict[str, Any] | None = Field(None, description="must be a mapping: {trials: 20}")


@dataclass(frozen=True)
class Grid:
    document: Document
    name: str
    data: DataSettings
    score: ScoreSettings
    cells: list[Cell]  # pretrained weights are pinned to their present revision
    space: Space | None = None  # of a search, whose cells then lie at the ends of its ranges

    @property
    def folder(self) -> Path:
        return self.document.path.resolve().parent


def load_grid(source: Path | Mapping[str, Any] | Document) -> Grid:
    document = read_document(source)
    layout = _check_layout(document)
    name = document.path.stem if layout.name is None else str(layout.name).strip()
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,100}", name):
        raise document.error(("name",), "name must be 1 to 100 characters on one line")
    with blame(document):
        data = Format.build(layout.data)
        score = ScoreSettings.build(layout.score or {}, data.metrics)
        search = SearchSettings.build(layout.search or {})
    expansion = expand(document)
    # Pinning hashes a model's folder, so recipes that share a model do it once.
    pin_model = cache(lambda model, origin: _pin(model, document, origin))

    @cache
    def pin(recipe: Recipe, origin: Key) -> Recipe:
        return replace(recipe, model=pin_model(recipe.model, origin))

    cells = [Cell(pin(c.recipe, expansion.origins[c.recipe]), c.decode) for c in expansion.cells]
    space = Space(search, expansion, pin) if "search" in document.content else None
    return Grid(document, name, data, score, cells, space)


@contextmanager
def blame(document: Document, section: Key = ()) -> Iterator[None]:
    """Point errors about a setting at its line. `section` picks one mapping of a union."""
    try:
        yield
    except SettingError as error:
        key = error.key.split(".")
        raise document.error((*(section or key[:1]), *key[1:]), str(error)) from None


def _check_layout(document: Document) -> _Layout:
    if not isinstance(document.content, dict):
        raise document.error((), "is not a grid; `drgctl init` writes one to start from")
    try:
        return _Layout.model_validate(document.content)
    except ValidationError as invalid:
        # A misspelt section comes first, since it also causes a missing one.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise _layout_error(document, error["type"], error["loc"]) from None


def _layout_error(document: Document, kind: str, key: Key) -> InputError:
    name = str(key[0])
    if kind == "missing":
        return document.error((), f"has no {name} section; add one, such as {{format: synthetic}}")
    if kind != "extra_forbidden":
        return document.error(key, f"{name} {_Layout.model_fields[name].description}")
    sections: list[type[Settings]] = [
        DataSettings,
        *SECTIONS.values(),
        ScoreSettings,
        SearchSettings,
    ]
    homes = [section.section for section in sections if name in section.section_keys()]
    remedy = f"indent it under {' or '.join(homes)}" if homes else ""
    return document.error(
        key, f"{name} is not a section; {remedy or suggest(name, _Layout.model_fields)}"
    )


def _pin(model: Family, document: Document, origin: Key) -> Family:
    with blame(document, origin):
        folders: dict[str, Any] = {}
        for key in model.downloads:
            name = getattr(model, key)
            folder = document.path.resolve().parent / Path(name).expanduser()
            if folder.is_dir():
                folders[key] = str(folder.resolve())
            elif Path(name).is_dir() or name.startswith((".", "/", "~")):
                raise model.error(key, f"names no folder: looked for {folder}")
        return replace(model, **folders).pinned()
