"""A frozen backbone's regions, read by a text network as if they were tokens.

A region's token is negative. In a batch, ~token is its row among the batch's regions, so packing,
masking and the decoding cache need know nothing of images.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from drg.data.samples import Sample
from drg.decoding.session import Prompt
from drg.models.features import COARSE_REGIONS, FeatureCache, Preprocessing, required
from drg.models.standardise import Standardise, some_of
from drg.models.text.pictured import Pictured

_KEPT = 4096  # studies whose regions stay in memory between epochs
_WEIGHTS, _INPUTS = "regions.safetensors", "regions.json"


class _Study(Pictured):
    regions: Callable[[], NDArray[np.float16]]


class Regions(nn.Module):
    """Turns each region, with its views side by side, into an embedding."""

    def __init__(self, views: int, channels: int, width: int, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.views, self.preprocessing = views, preprocessing
        self.standardise = Standardise(COARSE_REGIONS * channels)
        self.linear = nn.Linear(channels, width)
        self.norm = nn.LayerNorm(width)

    @classmethod
    @torch.no_grad()
    def create(
        cls, views: int, samples: Sequence[Sample], features: FeatureCache | None, words: Tensor
    ) -> Self:
        """Its embeddings start as large as `words`, which are some of the network's own."""
        features = required(features, samples)
        views = min(views, max(len(sample.images) for sample in samples))
        maps = torch.from_numpy(features.coarse(some_of(samples), views))
        regions = cls(views, maps.size(2), words.size(1), features.preprocessing)
        regions.standardise.fit(maps.flatten(1)[:, None])
        regions.norm.weight.fill_(words.float().std())
        return regions

    @classmethod
    def load(cls, folder: Path) -> Self:
        inputs, weights = json.loads((folder / _INPUTS).read_bytes()), load_file(folder / _WEIGHTS)
        width, channels = weights["linear.weight"].shape
        regions = cls(inputs["views"], channels, width, Preprocessing(**inputs["preprocessing"]))
        regions.load_state_dict(weights)
        return regions

    def save(self, folder: Path) -> None:
        save_file(self.state_dict(), folder / _WEIGHTS)
        inputs = {"views": self.views, "preprocessing": asdict(self.preprocessing)}
        (folder / _INPUTS).write_text(json.dumps(inputs), encoding="utf-8")

    def added_to(
        self, prompts: Sequence[Prompt], samples: Sequence[Sample], features: FeatureCache | None
    ) -> list[Prompt]:
        """They follow a prompt's first token, which a pretrained model expects to be a marker."""
        cache, views = required(features, samples), self.views

        @lru_cache(_KEPT)
        def read(index: int) -> NDArray[np.float16]:
            return cache.coarse([samples[index]], views).squeeze(0).astype(np.float16)

        studies = [_Study((first, *[-1] * COARSE_REGIONS, *rest)) for first, *rest in prompts]
        for index, study in enumerate(studies):
            study.images, study.regions = samples[index].images[:views], partial(read, index)
        return list(studies)

    def gather(
        self, prompts: Sequence[Prompt], tokens: NDArray[np.int64], rows: int
    ) -> NDArray[np.float16]:
        """The prompts' regions, padded to `rows` studies. Numbers them in the prompts' `tokens`."""
        maps = np.zeros((rows, COARSE_REGIONS, self.linear.in_features), np.float16)
        studies = [prompt for prompt in prompts if isinstance(prompt, _Study)]
        for row, study in enumerate(studies):
            maps[row] = study.regions()
        tokens[tokens < 0] = ~np.arange(len(studies) * COARSE_REGIONS)
        return maps

    def forward(self, maps: Tensor) -> Tensor:
        """[studies × regions, width]"""
        standard = self.standardise(maps.flatten(1).float()).view(-1, maps.size(2))
        embeddings: Tensor = self.norm(self.linear(standard))
        return embeddings


def embed(embedding: nn.Module, tokens: Tensor, regions: Tensor | None) -> Tensor:
    """The embeddings of tokens, with a row of `regions` for each negative one."""
    if regions is None:
        words: Tensor = embedding(tokens)
        return words
    words = embedding(tokens.clamp(min=0))
    seen = functional.embedding((~tokens).clamp(min=0), regions)
    return torch.where(tokens[..., None] < 0, seen.to(words.dtype), words)
