"""Consensus retrieval: the training report that best agrees with those of similar inputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from drg.data.samples import BOTH, TEXT, Reads, Sample
from drg.models.families.base import Backbone
from drg.models.families.direct import DirectFamily
from drg.registry import setting

if TYPE_CHECKING:
    from drg.models.features import FeatureCache
    from drg.models.retrieval.model import Retriever


class Retrieval(DirectFamily, name="retrieval"):
    weights_key = "backbone"

    backbone: str | None = setting(None, off=True)
    views: int = setting(2, at_least=1, at_most=16)
    findings_weight: float = setting(1.0, at_least=0)
    ridge: float = setting(5.0, above=0)
    rank: int = setting(512, at_least=1, at_most=2048)

    @property
    def can_read(self) -> Reads:
        return BOTH if self.backbone else TEXT

    @property
    def vision(self) -> Backbone | None:
        return Backbone(self.backbone, str(self.revision), self.views) if self.backbone else None

    def unused(self) -> dict[str, str]:
        keys = () if self.backbone else ("views", "revision")
        return super().unused() | dict.fromkeys(keys, "it applies only with model.backbone")

    def fit(self, samples: Sequence[Sample], features: "FeatureCache | None") -> "Retriever":
        from drg.models.retrieval.model import Retriever

        return Retriever.fit(self, samples, features)

    def restore(self, folder: Path) -> "Retriever":
        from drg.models.retrieval.model import Retriever

        return Retriever.load(folder, self)
