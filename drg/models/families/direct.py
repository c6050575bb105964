"""Families that are no network over tokens."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drg.data.samples import Sample
from drg.decoding.decoder import NoDecoder
from drg.models.families.base import Family

if TYPE_CHECKING:
    from drg.models.direct import DirectModel
    from drg.models.features import FeatureCache


class DirectFamily(Family):
    """Its model is fitted in one go and writes whole reports: `train` and `decode` do not apply."""

    needs = ()

    def fit(self, samples: Sequence[Sample], features: "FeatureCache | None") -> "DirectModel":
        raise NotImplementedError(f"the family {self.name} needs a fit method")

    def restore(self, folder: Path) -> "DirectModel":
        """The model that was saved in this folder."""
        raise NotImplementedError(f"the family {self.name} needs a restore method")

    def decoder(self, given: Mapping[str, Any]) -> NoDecoder:
        return NoDecoder()

    def unused(self) -> dict[str, str]:
        keys = "dropout", "max_source_tokens", "max_target_tokens"
        return super().unused() | dict.fromkeys(keys, f"the {self.name} family is no network")
