"""Images to regions, through a frozen transformers vision model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel

from drg.data.images import pixels, thread_pool
from drg.data.samples import Image
from drg.errors import InputError
from drg.hardware import default_device
from drg.hub import folder_digest
from drg.models.features.preprocessing import Preprocessing
from drg.pretrained import load_pretrained

_BATCH = {"cpu": 4, "cuda": 64}


@lru_cache(maxsize=1)
def _backbone(name: str, revision: str) -> torch.nn.Module:
    if Path(name).is_dir() and folder_digest(Path(name)) != revision:
        raise InputError(f"{name} no longer holds the backbone that was trained on; restore it")
    model: Any = load_pretrained(lambda config: AutoModel, name, revision)
    model = getattr(model, "vision_model", model)  # CLIP and SigLIP have a text tower too
    if getattr(model, "main_input_name", None) != "pixel_values":
        raise InputError(f"{name} is not a vision model; try microsoft/resnet-101")
    if model.config.model_type == "vit_mae":
        # It hides patches by noise, and shuffles the rest, even in evaluation.
        model.config.mask_ratio = 0.0
        model.register_forward_pre_hook(_patches_in_order, with_kwargs=True)
    ready: torch.nn.Module = model.eval().to(default_device(), memory_format=torch.channels_last)
    return ready


def _patches_in_order(model: Any, args: Any, kwargs: dict[str, Any]) -> None:
    images = kwargs["pixel_values"]
    order = torch.arange(model.embeddings.patch_embeddings.num_patches, device=images.device)
    kwargs["noise"] = order.float().expand(len(images), -1)


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """ResNet-50's features of a radiograph are a fifth off in bfloat16, so TF32 is off too."""
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        yield


def extract(
    name: str, revision: str, preprocessing: Preprocessing, images: Sequence[Image]
) -> Iterator[NDArray[np.float16]]:
    """The backbone's last map of each image, as [regions, channels]."""
    model, device = _backbone(name, revision), default_device()
    read = partial(pixels, height=preprocessing.height, width=preprocessing.width)
    mean, std = (torch.tensor(v, device=device) for v in (preprocessing.mean, preprocessing.std))
    size = _BATCH[device.type]
    with thread_pool() as pool:
        ahead = pool.map(read, images[:size])
        for first in range(0, len(images), size):
            batch = list(ahead)
            ahead = pool.map(read, images[first + size : first + 2 * size])
            # One shape throughout, so that an image's features do not depend on its company.
            padded = torch.from_numpy(np.stack(batch + batch[:1] * (size - len(batch))))
            with _full_precision(device):
                inputs = ((padded.to(device) / 255 - mean) / std).permute(0, 3, 1, 2)
                maps = model(pixel_values=inputs).last_hidden_state
                regions = maps.flatten(2).mT if maps.ndim == 4 else maps
                regions = regions[: len(batch)].half().contiguous().cpu().numpy()
            if not np.isfinite(regions).all():
                raise InputError(f"{name}'s features do not fit in float16; use another backbone")
            yield from regions
