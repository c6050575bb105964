"""Every setting of a model, its training and its decoding. Importing this does not load torch."""

from drg.registry import Value
from drg.settings.decode import DECODERS, DecodeSettings
from drg.settings.recipe import Recipe, TrainSettings

__all__ = [
    "DECODERS",
    "DecodeSettings",
    "Recipe",
    "TrainSettings",
    "Value",
]
