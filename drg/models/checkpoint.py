"""A checkpoint is the model's own files, and `drg.json` with the settings behind them.

An ensemble's is that of its first member, with one more file of weights for each of the others.
"""

import copy
import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_model, save_model

from drg.decoding import Decoder
from drg.errors import InputError
from drg.hub import fetch_if_it_has
from drg.metrics.cider import Cider
from drg.models.base import ReportModel
from drg.models.families import Family
from drg.settings import Recipe

FORMAT = 1
_CARD = "drg.json"
_FREQUENCIES = "frequencies.safetensors"
_MEMBER = "member-{}.safetensors"


def save(members: Sequence[ReportModel], recipe: Recipe, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    members[0].save(folder)
    members[0].cider.save(folder / _FREQUENCIES)
    for number, member in enumerate(members[1:], 1):
        save_model(member, str(folder / _MEMBER.format(number)))
    source, target = members[0].settings.limits
    fitted = replace(recipe.model, max_source_tokens=source, max_target_tokens=target)
    _write_card(
        folder, {"format": FORMAT, **replace(recipe, model=fitted).resolved(), "decode": {}}
    )


def load(name: str | Path) -> tuple[list[ReportModel], Decoder]:
    """A checkpoint's members and default decoder. A foreign text model gets default settings."""
    name = fetch_if_it_has(name, _CARD)
    card = _read_card(Path(name))
    members = [Family.build(card["model"]).load(name)]
    if "train" in card:
        try:
            members[0].cider = Cider.load(Path(name, _FREQUENCIES))
            for number in range(1, card["train"].get("ensemble", 1)):
                members.append(copy.deepcopy(members[0]))
                load_model(members[-1], Path(name, _MEMBER.format(number)))
        except (OSError, SafetensorError) as error:
            raise InputError(f"{name} is not a whole checkpoint: {error}") from error
    return members, Decoder.build(card["decode"])


def export(checkpoint: Path, settings: Decoder, folder: Path) -> None:
    """Copy a checkpoint into a new or empty folder, with `settings` as its default decoder."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; name a new or empty folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Staged beside its place, so that it appears whole or not at all.
    with TemporaryDirectory(dir=folder.parent) as scratch:
        staged = Path(scratch, "model")
        shutil.copytree(checkpoint, staged, ignore=shutil.ignore_patterns(".*"))
        _write_card(staged, _read_card(staged) | {"decode": settings.resolved()})
        staged.replace(folder.resolve())


def _write_card(folder: Path, card: dict[str, Any]) -> None:
    (folder / _CARD).write_text(json.dumps(card, indent=2) + "\n", encoding="utf-8")


def _read_card(folder: Path) -> dict[str, Any]:
    path = folder / _CARD
    if not path.is_file():
        return {"format": FORMAT, "model": {}, "decode": {}}
    try:
        card: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if card.get("format") != FORMAT:
        raise InputError(
            f"{path} has checkpoint format {card.get('format')}, and this drgctl reads format "
            f"{FORMAT}; upgrade drgctl"
        )
    return card
