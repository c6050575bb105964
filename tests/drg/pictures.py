"""Made-up radiographs, and a backbone small enough for tests."""

import numpy as np
import torch
from PIL import Image
from transformers import ResNetConfig, ResNetModel

from drg.data.images import inspect_all
from drg.data.samples import Sample
from drg.hub import folder_digest
from drg.models.features import FeatureCache

REPORTS = {
    "left": "Left lower opacity.",
    "right": "Right apical pneumothorax, small.",
    "none": "Clear.",
}


def backbone(folder):
    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 8, 16], depths=[1, 1, 1, 1])
    ResNetModel(config).save_pretrained(folder)
    return str(folder)


def cache(folder):
    name = backbone(folder / "net")
    return FeatureCache(folder / "cache", name, folder_digest(folder / "net"))


def studies(folder, count=24):
    """Each kind of report has its own texture. Every other study has a second view."""
    rng = np.random.default_rng(0)
    stripes = np.arange(64) // 4 % 2 * 200
    textures = {"left": stripes[:, None], "right": stripes[None], "none": 100}
    samples = []
    for number in range(count):
        kind = list(REPORTS)[number % 3]
        paths = [folder / f"{number}-{view}.png" for view in range(1 + number % 2)]
        for path in paths:
            Image.fromarray((rng.integers(0, 30, (64, 64)) + textures[kind]).astype("u1")).save(
                path
            )
        samples.append(Sample(str(number), "", REPORTS[kind], images=tuple(inspect_all(paths))))
    return samples
