"""The data and models that the cases share."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

import drg
from benchmarks.measure import side_by_side
from drg.data import Dataset, Sample
from drg.hardware import default_device, has_bfloat16, precision_of
from drg.models.families import Gpt2
from drg.models.frozen import FrozenLinear
from drg.models.text.model import TextModel
from drg.settings import Recipe
from drg.training.run import train

SMALL = Recipe.build(
    {"layers": 2, "width": 128, "heads": 4, "dropout": 0},
    {"epochs": 5, "lr": 3e-3, "weight_decay": 0.1},
)


@dataclass
class Bench:
    data: Dataset
    folder: Path  # keeps the trained model and the old transformers between runs
    repeats: int
    compile: bool
    scale: float
    against: Path | None = None  # another checkout of drgctl

    @property
    def device(self) -> torch.device:
        return default_device()

    @property
    def precisions(self) -> list[str]:
        return ["float32", "bfloat16"] if has_bfloat16(self.device) else ["float32"]

    def size(self, cpu: int, gpu: int | None = None) -> int:
        """How many of something to use on this device."""
        count = gpu if gpu is not None and self.device.type == "cuda" else cpu
        return max(2, round(count * self.scale))

    def batch_sizes(self, cpu: Sequence[int]) -> Sequence[int]:
        return (128, 256, 512, 1024, 2048) if self.device.type == "cuda" else cpu

    def samples(self, count: int, split: str = "test") -> list[Sample]:
        """Samples with distinct sources, since drg would decode equal ones only once.

        When the split runs out, its rows return with one word of the source replaced.
        """
        rows = getattr(self.data, split)
        rng = random.Random(0)
        found = {sample.source: sample for sample in rows}
        words = sorted({word for source in found for word in source.split()})
        while len(found) < count:
            sample = rng.choice(rows)
            source = sample.source.split()
            source[rng.randrange(len(source))] = rng.choice(words)
            found.setdefault(text := " ".join(source), replace(sample, source=text))
        return list(found.values())[:count]

    @cached_property
    def small(self) -> Path:
        """The checkpoint of a model of 2 layers and width 128, trained on the data."""
        folder = self.folder / f"small-{self.data.digests['train'][:12]}"
        if not (folder / "drg.json").exists():
            train(SMALL, self.data.train, folder)
        return folder

    def paper(self, **settings: float) -> TextModel:
        """An untrained model of the paper's size: 6 layers of width 768."""
        torch.manual_seed(0)
        model = Gpt2.take(settings).create(self.data.train)
        return model.to(self.device)

    def trained(self) -> TextModel:
        model = drg.load(self.small).model
        assert isinstance(model, TextModel)
        return model

    def share_of_limit(self, operations: float, seconds: float, dtype: torch.dtype) -> str:
        """Compare a rate with that of one large matrix product on this device."""
        rows = 4096 if self.device.type == "cpu" else 65_536
        layer = FrozenLinear(lambda: (torch.randn(768, 3072, device=self.device), None), dtype)
        inputs = torch.randn(rows, 3072, device=self.device, dtype=dtype)
        (timing,) = side_by_side(lambda: layer(inputs), repeats=9)
        limit = 2 * inputs.numel() * 768 / timing.median
        share = operations / seconds / limit
        return f"{share:.0%} of the {precision_of(dtype)} matrix rate, {limit / 1e9:,.0f} GFLOP/s"


def dense_weights(model: TextModel) -> int:
    """The weights that every token is multiplied by."""
    return int(12 * model.lm.config.num_hidden_layers * model.lm.config.hidden_size**2)
