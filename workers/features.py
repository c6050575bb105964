"""Image features in storage. They are memory-mapped, so those on S3 are mirrored on each node."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from drg.cache import cache_folder
from drg.data.samples import Sample
from drg.models.features import FeatureCache
from workers.ids import content_id
from workers.storage import Location


def open_features(
    storage: Location,
    backbone: str,
    revision: str,
    views: int,
    samples: Sequence[Sample],
    on_progress: Callable[[int, int], None] | None = None,
) -> FeatureCache:
    """A cache that holds every image of the samples, computing only those that storage lacks."""
    shared = storage / "features"
    if shared.local:
        shared.create()
        cache = FeatureCache(shared.local, backbone, revision, views=views)
        cache.ensure(samples, on_progress)
        return cache

    images = sorted({image.digest for sample in samples for image in sample.images[:views]})
    name = f"{revision[:16]}-{content_id(images)}"
    shared /= name
    mirrors = _mirrors(storage)
    cache = FeatureCache(mirrors / name, backbone, revision, views=views)
    Location(str(mirrors)).create()
    stored = shared.exists()
    if stored and not cache.folder.exists():
        with Location(str(mirrors)).staging() as staging:
            shared.download(staging / "copy")
            with suppress(OSError):  # another worker on this node was first
                (staging / "copy").rename(cache.folder)
    if cache.missing(samples) or not stored:
        cache.ensure(samples, on_progress)
        shared.upload(cache.folder)
    return cache


def remove_others(storage: Location, revisions: Collection[str]) -> None:
    """Delete the features of every backbone but these, and this node's mirrors of them."""
    kept = tuple(revision[:16] for revision in revisions)
    for folder in (storage / "features", Location(str(_mirrors(storage)))):
        for name in folder.entries():
            if re.match("[0-9a-f]{16}-", name) and not name.startswith(kept):
                (folder / name).remove()


def _mirrors(storage: Location) -> Path:
    return cache_folder() / "features" / content_id(storage.uri)
