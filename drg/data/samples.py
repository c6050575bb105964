"""The unit of every data set."""

from dataclasses import dataclass
from pathlib import Path

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Image:
    path: Path
    digest: str  # of the file's bytes: ids and cached features follow content, not place


@dataclass(frozen=True, slots=True)
class Sample:
    id: str
    source: str  # empty when the input is images
    target: str
    group: str | None = None  # a patient
    images: tuple[Image, ...] = ()
