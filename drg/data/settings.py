"""Where samples come from: the grid's `data` section."""

import math
from collections.abc import Mapping
from dataclasses import Field, field
from pathlib import Path
from typing import Any, ClassVar, Self

from drg.data.samples import SPLITS
from drg.errors import suggest
from drg.registry import Choice, setting

AUTOMATIC_SPLIT = ("split", "seed")
IMAGES = ("images", "missing_images")


class DataSettings(Choice):
    """The keys that formats share. `build` gives the `Format` that the key `format` names."""

    section: ClassVar[str] = "data"
    kind: ClassVar[str] = "format"
    home = "drg.data.formats"
    default: ClassVar[str] = "table"
    without: ClassVar[tuple[str, ...]] = ()  # those of these keys that a format does not take
    needs_path: ClassVar[bool] = True

    path: str | None = None
    train: str | None = None
    val: str | None = None
    test: str | None = None
    unlabelled: str | None = None
    split: Mapping[str, float] | None = None
    seed: int = setting(0, at_least=0)
    limit: Mapping[str, int] | None = None
    images: str | None = None
    missing_images: str = setting("refuse", choices=("refuse", "skip"))
    external: Mapping[str, Mapping[str, Any]] | None = None
    # Of an external set: the keys that it has from the grid's own section.
    inherited: frozenset[str] | None = field(default=None, repr=False)

    @classmethod
    def build(cls, given: Mapping[str, Any]) -> Self:
        """Settings of a whole data set, which must name a training and a test split."""
        paths = {key: str(value) for key, value in given.items() if isinstance(value, Path)}
        settings = super().build({**given, **paths})
        settings.refuse_unused(given)
        files = [split for split in SPLITS if getattr(settings, split)]
        if settings.path and files:
            raise cls.error(files[0], "cannot go with data.path; give one file, or one a split")
        for split in ("train", "test") if files else ():
            if split not in files:
                raise cls.error(split, "is missing; or name one file as data.path, to be split")
        if settings.needs_path and not (settings.path or files):
            raise cls.error("path", f"is missing; name the {settings.name} data with it")
        return settings

    @property
    def has_images(self) -> bool:
        return bool(self.images)

    @property
    def shares(self) -> Mapping[str, float]:
        return self.split or {"train": 0.7, "val": 0.1, "test": 0.2}

    def unused(self) -> dict[str, str]:
        others = (*super().unused(), *self.without)
        unused = dict.fromkeys(others, f"the {self.name} format does not use it")
        if self.train:
            unused |= dict.fromkeys(AUTOMATIC_SPLIT, "the files are split already")
        if self.has_images:
            return unused | {"unlabelled": "the model reads the images"}
        return {"missing_images": "no images are read"} | unused

    def _checked(self, spec: Field[Any], value: Any) -> Any:
        if spec.default == ():
            names = tuple(value) if isinstance(value, list | tuple) else (value,)
            if not all(isinstance(name, str) for name in names):
                raise self.error(spec.name, "must be a name, or a list of names; put it in quotes")
            return names
        if spec.name in ("split", "limit"):
            return value if value is None else self._by_split(spec.name, value)
        if spec.name == "external":
            return value if value is None else self._sections(value)
        return super()._checked(spec, value)

    def _sections(self, value: Any) -> dict[str, Any]:
        if not (isinstance(value, Mapping) and all(isinstance(v, Mapping) for v in value.values())):
            problem = "must give each set a name and a section, as in {site-b: {path: b.csv}}"
            raise self.error("external", problem)
        return {str(name): dict(section) for name, section in value.items()}

    def _by_split(self, key: str, value: Any) -> dict[str, Any]:
        example = "{train: 0.8, test: 0.2}" if key == "split" else "{train: 2000, test: 200}"
        if not isinstance(value, Mapping):
            raise self.error(key, f"must be a mapping, such as {example}")
        for split, number in value.items():
            if split not in SPLITS:
                raise self.error(f"{key}.{split}", f"is not a split; {suggest(split, SPLITS)}")
            kinds = (int, float) if key == "split" else (int,)
            if type(number) not in kinds or not (number > 0 or (number == 0 and split == "val")):
                raise self.error(f"{key}.{split}", f"must be a number above 0, as in {example}")
        if key == "split" and not (
            {"train", "test"} <= set(value) and math.isclose(sum(value.values()), 1, abs_tol=1e-6)
        ):
            raise self.error(key, f"needs train and test, in shares that add up to 1: {example}")
        return dict(value)
