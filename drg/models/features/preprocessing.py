"""How a backbone wants its images. Importing this does not load torch."""

import hashlib
import json
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np

from drg.errors import InputError
from drg.hub import read_json

# Raise an architecture's when the same pixels would give other features.
_VERSIONS = {"vit_mae": 2}


@dataclass(frozen=True)
class Preprocessing:
    """The whole image is resized, since a crop would cut off the lungs' apices and bases.

    The statistics are those of pixels from 0 to 1. The defaults are ImageNet's.
    """

    height: int = 224
    width: int = 224
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    version: int = 1

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            # Files give one number or three, some of them rounded to float32.
            channels = np.broadcast_to(getattr(self, name), 3)
            object.__setattr__(self, name, tuple(round(float(value), 6) for value in channels))

    @classmethod
    def of(cls, name: str, revision: str) -> Self:
        """From the files of a hub model or a folder. What they do not say keeps its default."""
        config = read_json(name, revision, "config.json") or {}
        processor = _processor(name, revision, config)
        scale = 255 * processor.get("rescale_factor", 1 / 255)
        scale = scale if processor.get("do_rescale", True) else 255
        mean, std = processor.get("image_mean") or cls.mean, processor.get("image_std") or cls.std
        if not processor.get("do_normalize", True):
            mean, std = 0, 1
        size = (
            (processor.get("do_center_crop", True) and processor.get("crop_size"))
            or processor.get("size")
            or (config.get("vision_config") or config).get("image_size")
            or cls.height
        )
        version = _VERSIONS.get(config.get("model_type", ""), cls.version)
        try:
            mean, std = np.divide(mean, scale).tolist(), np.divide(std, scale).tolist()
            return cls(*_sides(size), mean, std, version)
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{name} gives no usable image size and statistics; "
                "set size, image_mean and image_std in its preprocessor_config.json"
            ) from None

    def identity(self) -> list[str]:
        """What this adds to an id. As with a setting, the default adds nothing."""
        digest = hashlib.sha256(json.dumps(astuple(self)).encode()).hexdigest()
        return [] if self == Preprocessing() else [digest[:8]]


def _processor(name: str, revision: str, config: dict[str, Any]) -> dict[str, Any]:
    """The image processor's settings, from wherever timm or transformers keeps them."""
    if timm := config.get("pretrained_cfg"):
        return {
            "size": timm["input_size"][1:],
            "image_mean": timm["mean"],
            "image_std": timm["std"],
        }
    if alone := read_json(name, revision, "preprocessor_config.json"):
        return alone
    joint = read_json(name, revision, "processor_config.json") or {}
    return dict(joint.get("image_processor") or {})


def _sides(size: Any) -> tuple[int, int]:
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    height, width = np.broadcast_to(size, 2)
    return int(height), int(width)
