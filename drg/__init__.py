"""Radiology report generation: data, models, training, decoding and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drg.data import Format as Format
    from drg.data import Row as Row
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
    "Format": "drg.data",
    "Loss": "drg.losses",
    "Metric": "drg.metrics",
    "Predictions": "drg.losses",
    "Pretrained": "drg.models.families",
    "Row": "drg.data",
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
