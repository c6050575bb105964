"""What the recurrent families that read images share. Their defaults are ReMRG-XR's."""

from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from drg.data.samples import IMAGES, Reads
from drg.models.families.base import Backbone, Family
from drg.models.limits import IMAGE_LIMITS
from drg.registry import setting

if TYPE_CHECKING:
    from drg.data.samples import Sample
    from drg.models.features import FeatureCache
    from drg.models.image.model import ImageModel
    from drg.models.image.network import Network


class ImageFamily(Family):
    weights_key = "backbone"
    train_defaults = MappingProxyType(
        {"epochs": 60, "lr": 1e-4, "weight_decay": 0.0, "batch_size": 8}
    )
    least_limits = IMAGE_LIMITS

    backbone: str = setting("microsoft/resnet-101")
    views: int = setting(2, at_least=1, at_most=16)
    width: int = setting(1024, at_least=2, at_most=65_536)
    dropout: float = 0.5
    vocab_size: int = setting(4096, at_least=300, at_most=1_000_000)

    @property
    def can_read(self) -> Reads:
        return IMAGES

    @property
    def vision(self) -> Backbone:
        return Backbone(self.backbone, str(self.revision), self.views)

    def network(self, channels: int, tokens: int) -> "Network":
        """The network for regions of so many channels, and a vocabulary of so many tokens."""
        raise NotImplementedError(f"the family {self.name} needs a network method")

    def create(self, samples: "Sequence[Sample]", features: "FeatureCache | None") -> "ImageModel":
        from drg.models.image.model import ImageModel

        return ImageModel.create(self, samples, features)

    def load(self, folder: str | Path) -> "ImageModel":
        from drg.models.image.model import ImageModel

        return ImageModel.load(folder, self)
