"""ReMRG-XR's model (Xu et al., 2020)."""

from typing import TYPE_CHECKING

from drg.models.families.image import ImageFamily
from drg.registry import setting

if TYPE_CHECKING:
    from drg.models.image.network import Network


class XLinear(ImageFamily, name="xlinear"):
    layers: int = setting(4, at_least=1, at_most=256)
    heads: int = setting(8, at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_heads(self.width, self.heads)

    def network(self, channels: int, tokens: int) -> "Network":
        from drg.models.image.xlinear import XLinearNetwork

        return XLinearNetwork(self, channels, tokens)
