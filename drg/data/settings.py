"""Where samples come from: the grid's `data` section."""

import math
from collections.abc import Mapping
from dataclasses import Field, dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from drg.errors import suggest
from drg.registry import Settings, setting

SPLITS = ("train", "val", "test")


class Format(NamedTuple):
    reader: str  # module:function, imported when it is used
    settings: tuple[str, ...]


_FILES = ("path", *SPLITS, "encoding", "delimiter", "sheet")
_AUTOMATIC = ("split", "seed")
_PICTURES = ("images", "missing_images")
_SECTIONS = ("path", "source", "target", *_PICTURES)

FORMATS = {
    "table": Format(
        "drg.data.formats.table:read",
        (*_FILES, *_AUTOMATIC, *_PICTURES, "source", "target", "id", "group", "image"),
    ),
    "gaiic": Format("drg.data.formats.gaiic:read", (*_FILES, *_AUTOMATIC, "source")),
    "openi": Format("drg.data.formats.openi:read", (*_SECTIONS, *_AUTOMATIC)),
    "iu-xray": Format("drg.data.formats.iu_xray:read", (*_SECTIONS, *_AUTOMATIC, "encoding")),
    "r2gen": Format("drg.data.formats.r2gen:read", ("path", *_PICTURES, "encoding")),
    "mimic": Format("drg.data.formats.mimic:read", _SECTIONS),
    "synthetic": Format("drg.data.formats.synthetic:read", _AUTOMATIC),
}


@dataclass(frozen=True, kw_only=True)
class DataSettings(Settings):
    section: ClassVar[str] = "data"

    format: str = setting("table", choices=FORMATS)
    path: str | None = setting(None)
    train: str | None = setting(None)
    val: str | None = setting(None)
    test: str | None = setting(None)
    unlabelled: str | None = setting(None)
    split: Mapping[str, float] | None = setting(None)
    seed: int = setting(0, at_least=0)
    limit: Mapping[str, int] | None = setting(None)
    source: tuple[str, ...] = setting(())
    target: tuple[str, ...] = setting(())
    id: str | None = setting(None)
    group: str | None = setting(None)
    images: str | None = setting(None)
    image: tuple[str, ...] = setting(())
    missing_images: str = setting("refuse", choices=("refuse", "skip"))
    encoding: str = setting("utf-8")
    delimiter: str | None = setting(None)
    sheet: str | None = setting(None)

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
        if not (settings.path or files or settings.format in ("openi", "synthetic")):
            raise cls.error("path", f"is missing; name the {settings.format} data with it")
        return settings

    @property
    def reads_images(self) -> bool:
        return bool(self.images or self.image) or self.format == "r2gen"

    @property
    def shares(self) -> Mapping[str, float]:
        return self.split or {"train": 0.7, "val": 0.1, "test": 0.2}

    def unused(self) -> dict[str, str]:
        used = ("format", "limit", "unlabelled", *FORMATS[self.format].settings)
        keys = set(self.keys()).difference(used)
        unused = dict.fromkeys(keys, f"the {self.format} format does not use it")
        if self.train:
            unused |= dict.fromkeys(_AUTOMATIC, "the files are split already")
        if self.reads_images:
            return unused | dict.fromkeys(("source", "unlabelled"), "the model reads the images")
        return unused | {"missing_images": "no images are read"}

    def _checked(self, spec: Field[Any], value: Any) -> Any:
        if spec.default == ():
            names = tuple(value) if isinstance(value, list | tuple) else (value,)
            if not all(isinstance(name, str) for name in names):
                raise self.error(spec.name, "must be a name, or a list of names; put it in quotes")
            return names
        if spec.name in ("split", "limit"):
            return value if value is None else self._by_split(spec.name, value)
        return super()._checked(spec, value)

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
