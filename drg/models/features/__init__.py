"""A frozen backbone's features of images. Importing this does not load torch."""

from drg.models.features.cache import COARSE_REGIONS, FeatureCache, required
from drg.models.features.preprocessing import Preprocessing

__all__ = ["COARSE_REGIONS", "FeatureCache", "Preprocessing", "required"]
