"""Radiology report generation: data, models, training, decoding and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drg.data import Format as Format
    from drg.data import Row as Row
    from drg.decoding import Beam as Beam
    from drg.decoding import ContrastiveSearch as ContrastiveSearch
    from drg.decoding import Decoder as Decoder
    from drg.decoding import DiverseSearch as DiverseSearch
    from drg.decoding import Greedy as Greedy
    from drg.decoding import Mbr as Mbr
    from drg.decoding import Nucleus as Nucleus
    from drg.decoding import TopK as TopK
    from drg.generator import load as load
    from drg.losses import Loss as Loss
    from drg.losses import Predictions as Predictions
    from drg.metrics import Metric as Metric
    from drg.metrics import label as label
    from drg.metrics import score as score
    from drg.models.families import Pretrained as Pretrained
    from drg.models.families import Transformer as Transformer
    from drg.models.text.decode import decode as decode
    from drg.registry import load_plugins as load_plugins
    from drg.registry import setting as setting

__version__ = "0.1.0"

# Imported on first use, so that scoring and reading a store never pay for torch.
_HOMES = {
    "Beam": "drg.decoding",
    "ContrastiveSearch": "drg.decoding",
    "Decoder": "drg.decoding",
    "DiverseSearch": "drg.decoding",
    "Format": "drg.data",
    "Greedy": "drg.decoding",
    "Loss": "drg.losses",
    "Mbr": "drg.decoding",
    "Metric": "drg.metrics",
    "Nucleus": "drg.decoding",
    "Predictions": "drg.losses",
    "Pretrained": "drg.models.families",
    "Row": "drg.data",
    "TopK": "drg.decoding",
    "Transformer": "drg.models.families",
    "decode": "drg.models.text.decode",
    "label": "drg.metrics",
    "load": "drg.generator",
    "load_plugins": "drg.registry",
    "score": "drg.metrics",
    "setting": "drg.registry",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'drg' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
