"""Image features in storage. They are memory-mapped, so those on S3 are mirrored on each node."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from drg.data.samples import Sample
from drg.models.features import FeatureCache
from workers.specs import Backbone
from workers.storage import Location


def open_features(storage: Location, backbone: Backbone, samples: Sequence[Sample]) -> FeatureCache:
    """A cache that holds every image of the samples, computing only those that storage lacks."""
    shared = storage / "features"
    if shared.local:
        shared.create()
        cache = FeatureCache(shared.local, backbone.name, backbone.revision, views=backbone.views)
        cache.ensure(samples)
        return cache

    images = sorted(
        {image.digest for sample in samples for image in sample.images[: backbone.views]}
    )
    name = f"{backbone.revision[:16]}-{_digest(' '.join(images))}"
    shared /= name
    mirrors = _mirrors(storage)
    cache = FeatureCache(mirrors / name, backbone.name, backbone.revision, views=backbone.views)
    Location(str(mirrors)).create()
    stored = shared.exists()
    if stored and not cache.folder.exists():
        with Location(str(mirrors)).staging() as staging:
            shared.download(staging / "copy")
            with suppress(OSError):  # another worker on this node was first
                (staging / "copy").rename(cache.folder)
    if cache.missing(samples) or not stored:
        cache.ensure(samples)
        shared.upload(cache.folder)
    return cache


def remove_others(storage: Location, revisions: Collection[str]) -> None:
    """Delete the features of every backbone but these, and this node's mirrors of them."""
    kept = tuple(revision[:16] for revision in revisions)
    for folder in (storage / "features", Location(str(_mirrors(storage)))):
        for name in folder.entries():
            if not name.startswith(kept):
                (folder / name).remove()


def _mirrors(storage: Location) -> Path:
    return Path.home() / ".cache" / "drgctl" / "features" / _digest(storage.uri)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
