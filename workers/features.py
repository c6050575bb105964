"""Image features in storage. They are memory-mapped, so those on S3 are mirrored on each node."""

import hashlib
from collections.abc import Sequence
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
        cache = FeatureCache(shared.local, backbone.name, backbone.revision)
        cache.ensure(samples)
        return cache

    images = sorted({image.digest for sample in samples for image in sample.images})
    name = hashlib.sha256(" ".join([backbone.revision, *images]).encode()).hexdigest()[:16]
    shared /= name
    mirrors = Path.home() / ".cache" / "drgctl" / "features"
    cache = FeatureCache(mirrors / name, backbone.name, backbone.revision)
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
