"""The Top-Down baseline (Anderson et al., 2018)."""

from typing import TYPE_CHECKING

from drg.models.families.image import ImageFamily

if TYPE_CHECKING:
    from drg.models.image.network import Network


class TopDown(ImageFamily, name="topdown"):
    def network(self, channels: int, tokens: int) -> "Network":
        from drg.models.image.topdown import TopDownNetwork

        return TopDownNetwork(self, channels, tokens)
