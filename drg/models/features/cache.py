"""A frozen backbone's view of each image, computed once and then memory-mapped by all."""

import math
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from drg.data.samples import Image, Sample
from drg.errors import InputError
from drg.models.features.preprocessing import Preprocessing

# Raise it, and TRAINING_VERSION, when the same image would give other features.
_VERSION = 1
_SIDE = 4  # of the coarse grid
COARSE_REGIONS = 1 + _SIDE**2


class FeatureCache:
    """One float16 file [regions, channels] an image, named by the image's and weights' content.

    It holds each study's first `views` images, or all. `preprocessing` is for a trained model,
    which must be fed as it was in training; by default it is the backbone's own.
    """

    def __init__(
        self,
        folder: Path,
        backbone: str,
        revision: str,
        *,
        views: int | None = None,
        preprocessing: Preprocessing | None = None,
    ) -> None:
        self.folder = folder
        self.backbone = backbone
        self.revision = revision
        self.views = views
        self._preprocessing = preprocessing

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return self._preprocessing or Preprocessing.of(self.backbone, self.revision)

    def missing(self, samples: Iterable[Sample]) -> list[Image]:
        images = {i.digest: i for sample in samples for i in sample.images[: self.views]}
        return [image for digest, image in images.items() if not self._has(digest)]

    def ensure(
        self, samples: Iterable[Sample], on_progress: Callable[[int, int], None] | None = None
    ) -> None:
        """Compute what is missing or damaged. `on_progress` gets the count and the total."""
        images = self.missing(samples)
        if not images:
            return
        from drg.models.features.backbone import extract

        maps = extract(self.backbone, self.revision, self.preprocessing, images)
        for done, (image, regions) in enumerate(zip(images, maps, strict=True), 1):
            path = self._path(image.digest)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"{uuid.uuid4().hex}.partial")
            with partial.open("wb") as file:
                np.save(file, regions)
            partial.replace(path)
            if on_progress is not None:
                on_progress(done, len(images))

    def batch(self, studies: Sequence[Sequence[str]], views: int) -> NDArray[np.float16]:
        """[studies, regions, views × channels] by digest. Missing views repeat the first."""
        regions, channels = self._map(studies[0][0]).shape
        batch = np.empty((len(studies), regions, views, channels), np.float16)
        for row, digests in zip(batch, studies, strict=True):
            for view in range(views):
                row[:, view] = self._map(digests[view if view < len(digests) else 0])
        return batch.reshape(len(studies), regions, -1)

    def pooled(self, samples: Sequence[Sample], views: int = 2) -> NDArray[np.float32]:
        """Each study's mean over its regions, [studies, views × channels]."""
        views = min(views, self.views or views)
        studies = ([image.digest for image in sample.images] for sample in samples)
        return np.concatenate([self.batch([s], views).mean(1, dtype=np.float32) for s in studies])

    def coarse(self, samples: Sequence[Sample], views: int) -> NDArray[np.float32]:
        """[studies, COARSE_REGIONS, views × channels]: the whole image, and a 4 × 4 grid."""
        regions, channels = self._map(samples[0].images[0].digest).shape
        coarse = np.empty((len(samples), COARSE_REGIONS, views * channels), np.float32)
        for row, sample in zip(coarse, samples, strict=True):
            (maps,) = self.batch([[image.digest for image in sample.images]], views)
            np.matmul(_pooling(regions), maps.astype(np.float32), out=row)
        return coarse

    @cached_property
    def _root(self) -> Path:
        parts = self.revision[:16], f"v{_VERSION}", *self.preprocessing.identity()
        return self.folder / "-".join(parts)

    def _path(self, digest: str) -> Path:
        return self._root / digest[:2] / f"{digest}.npy"

    def _map(self, digest: str) -> NDArray[np.float16]:
        regions: NDArray[np.float16] = np.load(self._path(digest), mmap_mode="r")
        return regions

    def _has(self, digest: str) -> bool:
        try:
            self._map(digest)
        except (FileNotFoundError, EOFError, ValueError):
            return False
        return True


def required(features: FeatureCache | None, samples: Sequence[Sample]) -> FeatureCache:
    if features is None or not all(sample.images for sample in samples):
        raise InputError("an image model needs samples with images, and their FeatureCache")
    return features


@cache
def _pooling(regions: int) -> NDArray[np.float32]:
    """[COARSE_REGIONS, regions]. What precedes a square of patches starts with a class token."""
    side = math.isqrt(regions)
    extra, places = regions - side**2, np.arange(side)
    starts = np.arange(_SIDE)[:, None] * side / _SIDE
    bands = (places >= np.floor(starts)) & (places < starts + side / _SIDE)
    members = np.zeros((COARSE_REGIONS, regions), np.float32)
    members[0, : 1 if extra else regions] = 1
    members[1:, extra:] = np.kron(bands, bands)
    pooling: NDArray[np.float32] = members / members.sum(1, keepdims=True)
    return pooling
