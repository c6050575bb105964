"""Images to regions, through a frozen transformers vision model."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel

from drg.data.images import pixels
from drg.data.samples import Image
from drg.errors import InputError
from drg.hardware import default_device
from drg.hub import folder_digest
from drg.models.pretrained import load_pretrained

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's
_BATCH = {"cpu": 4, "cuda": 64}


@lru_cache(maxsize=1)
def _backbone(name: str, revision: str) -> torch.nn.Module:
    if Path(name).is_dir() and folder_digest(Path(name)) != revision:
        raise InputError(f"{name} no longer holds the backbone that was trained on; restore it")
    model: Any = load_pretrained(lambda config: AutoModel, name, revision)
    if model.main_input_name != "pixel_values":
        raise InputError(f"{name} is not a vision model; try microsoft/resnet-101")
    ready: torch.nn.Module = model.eval().to(default_device(), memory_format=torch.channels_last)
    return ready


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """ResNet-50's features of a radiograph are a fifth off in bfloat16, so TF32 is off too."""
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        yield


def extract(name: str, revision: str, images: Sequence[Image]) -> Iterator[NDArray[np.float16]]:
    """The backbone's last map of each image, as [regions, channels]."""
    model, device = _backbone(name, revision), default_device()
    mean, deviation = (torch.tensor(values, device=device) for values in (_MEAN, _DEVIATION))
    size = _BATCH[device.type]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        ahead = pool.map(pixels, images[:size])
        for first in range(0, len(images), size):
            batch = list(ahead)
            ahead = pool.map(pixels, images[first + size : first + 2 * size])
            # One shape throughout, so that an image's features do not depend on its company.
            padded = torch.from_numpy(np.stack(batch + batch[:1] * (size - len(batch))))
            with _full_precision(device):
                inputs = ((padded.to(device) / 255 - mean) / deviation).permute(0, 3, 1, 2)
                maps = model(pixel_values=inputs).last_hidden_state
                regions = maps.flatten(2).mT if maps.ndim == 4 else maps
                regions = regions[: len(batch)].half().contiguous().cpu().numpy()
            yield from regions
