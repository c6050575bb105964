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
from torch import nn

from drg.decoding import Decoder
from drg.errors import InputError
from drg.hub import fetch_if_it_has
from drg.metrics.cider import Cider
from drg.models.base import ReportModel
from drg.models.direct import DirectModel
from drg.models.families import DirectFamily, Family
from drg.settings import Recipe

FORMAT = 1
_CARD = "drg.json"
_FREQUENCIES = "frequencies.safetensors"
_MEMBER = "member-{}.safetensors"


def save(members: Sequence[ReportModel], recipe: Recipe, folder: Path) -> None:
    _save_members(members, folder)
    source, target = members[0].settings.limits
    fitted = replace(recipe.model, max_source_tokens=source, max_target_tokens=target)
    _write_card(
        folder, {"format": FORMAT, **replace(recipe, model=fitted).resolved(), "decode": {}}
    )


def save_direct(model: DirectModel, recipe: Recipe, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder)
    _write_card(folder, {"format": FORMAT, **recipe.resolved(), "decode": {}})


def load_direct(name: str | Path) -> DirectModel | None:
    """None if the checkpoint is a network's."""
    folder = Path(fetch_if_it_has(name, _CARD))
    if not isinstance(family := Family.build(_read_card(folder)["model"]), DirectFamily):
        return None
    try:
        return family.restore(folder)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"{name} is not a whole checkpoint: {type(error).__name__}") from error


def _save_members(members: Sequence[ReportModel], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    members[0].save(folder)
    members[0].cider.save(folder / _FREQUENCIES)
    for number, member in enumerate(members[1:], 1):
        save_model(_own_part(member), str(folder / _MEMBER.format(number)))


def _own_part(member: ReportModel) -> nn.Module:
    """The weights that differ between members: with adapters, those alone."""
    if member.holds_weights:
        return member
    return nn.ParameterList(weight for weight in member.parameters() if weight.requires_grad)


def load(name: str | Path, pretrained: str | None = None) -> tuple[list[ReportModel], Decoder]:
    """A checkpoint's members and default decoder. A foreign text model gets default settings.

    `pretrained` is the present place of the weights that it was made from, if they have moved.
    """
    name = fetch_if_it_has(name, _CARD)
    card = _read_card(Path(name))
    moved = {"pretrained": pretrained} if pretrained and "pretrained" in card["model"] else {}
    family = Family.build(card["model"] | moved)
    members = [(family.untuned() if card.get("train") == {"epochs": 0} else family).load(name)]
    if "train" in card:
        try:
            members[0].cider = Cider.load(Path(name, _FREQUENCIES))
            for number in range(1, card["train"].get("ensemble", 1)):
                frozen = {id(p): p for p in members[0].parameters() if not p.requires_grad}
                members.append(
                    copy.deepcopy(members[0], {} if members[0].holds_weights else frozen)
                )
                load_model(_own_part(members[-1]), Path(name, _MEMBER.format(number)))
        except (OSError, SafetensorError) as error:
            raise InputError(f"{name} is not a whole checkpoint: {error}") from error
    return members, Decoder.build(card["decode"])


def export(checkpoint: Path, settings: Decoder, folder: Path, *, merge: bool = False) -> None:
    """Copy a checkpoint into a new or empty folder, with `settings` as its default decoder.

    With `merge`, the copy holds the pretrained weights too, with any adapter added to them.
    """
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; name a new or empty folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Staged beside its place, so that it appears whole or not at all.
    with TemporaryDirectory(dir=folder.parent) as scratch:
        staged = Path(scratch, "model")
        if merge and not load_direct(checkpoint):
            # Merging changes the base, which members share.
            members = [copy.deepcopy(member) for member in load(checkpoint)[0]]
            for member in members:
                member.merge()
            _save_members(members, staged)
        else:
            shutil.copytree(checkpoint, staged, ignore=shutil.ignore_patterns(".*"))
        _write_card(staged, _read_card(checkpoint) | {"decode": settings.resolved()})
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
