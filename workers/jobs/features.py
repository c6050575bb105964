"""Computing a backbone's features of every image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from drg.data import Dataset, Sample
from drg.models.families.base import Backbone
from drg.models.features import FeatureCache
from drg.models.fitting import features_identity
from workers.features import open_features
from workers.ids import content_id
from workers.jobs.base import Context, Count, Job, Resources
from workers.storage import Location

# Opening looks at every file, so a process does it once for all the jobs that read them.
_opened: dict[tuple[Location, str], FeatureCache] = {}


@dataclass(frozen=True)
class Features(Job[None, None]):
    kind = "features"
    plural = "image features"
    backbone: str
    revision: str
    views: int  # of each study
    identity: tuple[str, ...]  # what decides them, beside the images

    @classmethod
    def of(cls, uses: Sequence[Backbone], data: Dataset) -> Self:
        """For all the models that share a backbone's weights."""
        backbone, revision, views = *uses[0][:2], max(use.views for use in uses)
        identity = tuple(features_identity(backbone, revision, views, data))
        key = content_id("features", identity, views, data.digests, *data.external_digests.values())
        return cls(key, backbone, revision, views, identity)

    @property
    def resources(self) -> Resources:
        return Resources(wide=True)

    def run(self, context: Context, inputs: None) -> None:
        _opened.pop((context.workspace.storage, self.id), None)
        self.open(context)

    def open(self, context: Context) -> FeatureCache:
        data, storage = context.workspace.data, context.workspace.storage
        if (storage, self.id) not in _opened:
            samples: list[Sample] = [*data.train, *(s for one in data.scored.values() for s in one)]
            _opened[storage, self.id] = open_features(
                storage,
                self.backbone,
                self.revision,
                self.views,
                samples,
                lambda done, total: context.report(Count(done, total)),
            )
        return _opened[storage, self.id]
