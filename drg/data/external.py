"""The settings of external test sets: each a `data` section, whose gaps the grid's own fills."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from drg.data.formats.base import Format
from drg.data.samples import SPLITS
from drg.data.settings import AUTOMATIC_SPLIT, IMAGES, DataSettings
from drg.errors import SettingError

_NOT_TAKEN = (*SPLITS, *AUTOMATIC_SPLIT, "unlabelled", "external")
_OF_ONE_FILE = ("encoding", "delimiter", "sheet", "split_column")


def external_settings(own: Format, given: Mapping[str, Any]) -> Format:
    for key in (key for key in _NOT_TAKEN if key in given):
        raise own.error(key, "has no effect: an external set is one test set, named by its path")
    # A published collection's layout is no other site's.
    usual = DataSettings.default if "test" in own.without else own.name
    name = given.get("format", usual)
    declared = DataSettings.find(name, "format").keys() if name in (usual, own.name) else []
    local = {*DataSettings.keys(), *_OF_ONE_FILE}.difference(IMAGES)
    inherited = {
        spec.name: value
        for spec in own.declared()
        if spec.name in declared and spec.name not in {*local, *given}
        if (value := getattr(own, spec.name)) != spec.default
    }
    settings = DataSettings.build({**inherited, **given, "format": name})
    assert isinstance(settings, Format)
    if own.has_images and not settings.has_images and settings.path:
        settings = replace(settings, images=str(Path(settings.path).parent))
    if own.has_images != settings.has_images:
        raise own.error("images", "must be given for both the training data and this, or neither")
    return replace(settings, inherited=frozenset(inherited))


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Check an external set's name, and point errors about a setting at its section."""
    if not re.fullmatch(r"[^\W_][\w-]{0,39}", name) or name.lower() in SPLITS:
        raise SettingError(
            "data.external",
            f"cannot name a set {name!r}; use up to 40 letters, digits and hyphens, "
            "and not train, val or test",
        )
    try:
        yield
    except SettingError as error:
        key = error.key.replace("data", f"data.external.{name}", 1)
        raise SettingError(key, error.problem) from None
