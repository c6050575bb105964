"""The unit of every data set."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SPLITS = ("train", "val", "test")

type Named = tuple[tuple[str, str], ...]  # texts, each after its name


class Reads(NamedTuple):
    """Which of a sample's inputs are read."""

    text: bool
    images: bool

    def __str__(self) -> str:
        return " and ".join(name for name in ("images", "text") if getattr(self, name))


TEXT, IMAGES, BOTH = Reads(True, False), Reads(False, True), Reads(True, True)


@dataclass(frozen=True, slots=True)
class Image:
    path: Path
    digest: str  # of the file's bytes: ids and cached features follow content, not place


@dataclass(frozen=True, slots=True)
class Sample:
    id: str
    source: str  # may be empty beside images
    target: str
    group: str | None = None  # a patient
    images: tuple[Image, ...] = ()
    columns: Named = ()  # those that the source joins, if there are several
