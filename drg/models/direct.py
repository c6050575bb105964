"""What is needed of a model that is no network over tokens."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from drg.data.samples import Sample
from drg.models.features import FeatureCache

if TYPE_CHECKING:
    from drg.models.families import Family


class DirectModel(ABC):
    """What a `DirectFamily` fits. It writes whole reports, without a decoder."""

    settings: Family

    @property
    @abstractmethod
    def size(self) -> int:
        """How many numbers were fitted."""

    @abstractmethod
    def write(self, samples: Sequence[Sample], features: FeatureCache | None) -> list[str]: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def feature_cache(self, folder: Path) -> FeatureCache:
        """For a model that reads images: a cache that feeds it as it was trained."""
        raise NotImplementedError
