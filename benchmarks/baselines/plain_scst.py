"""SCST the plain way: features recomputed, inputs repeated, and pycocoevalcap's CIDEr."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel

from drg.data import Sample
from drg.data.images import pixels
from drg.decoding.processors import penalise_trigrams
from drg.models.image.model import ImageModel
from drg.pretrained import load_pretrained
from drg.training.scst import DRAWS


class PlainScst:
    """It shares the network's definition, so keys and values are still projected once a pass."""

    def __init__(self, model: ImageModel, dtype: torch.dtype) -> None:
        self.model = model
        self.dtype = dtype
        self.network = copy.deepcopy(model.network)
        backbone = load_pretrained(lambda config: AutoModel, model.settings.backbone, None)
        self.backbone = backbone.to(model.device)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), lr=1e-5, fused=True)

    @torch.no_grad()
    def _maps(self, samples: Sequence[Sample]) -> Tensor:
        views = range(self.model.views)
        arrays = [pixels(s.images[view % len(s.images)]) for s in samples for view in views]
        images = torch.from_numpy(np.stack(arrays)).to(self.model.device) / 255
        images = (images - images.new_tensor([0.485, 0.456, 0.406])) / images.new_tensor(
            [0.229, 0.224, 0.225]
        )
        maps: Tensor = self.backbone(images.permute(0, 3, 1, 2)).last_hidden_state
        return maps.flatten(2).reshape(len(samples), -1, maps[0, 0].numel()).mT

    def _decode(self, maps: Tensor, *, sample: bool) -> tuple[list[list[int]], Tensor]:
        network, vocabulary = self.network.train(sample), self.model.vocabulary
        memory = network.encode(maps)
        state = network.start(memory)
        tokens = torch.full((len(maps), 1), vocabulary.opening, device=maps.device)
        total = torch.zeros(len(maps), device=maps.device)
        for _ in range(self.model.settings.limits.target):
            live = (tokens != vocabulary.end).all(1)
            if not live.any():
                break
            hidden, state = network.step(network.words(tokens[:, -1:]), memory, state)
            scores = network.logits(hidden[:, 0]).log_softmax(1)
            if not sample:
                count = tokens.new_tensor([tokens.size(1) - 1])
                penalise_trigrams(scores, tokens[:, 1:], count, 2.0)
            chosen = scores.exp().multinomial(1) if sample else scores.argmax(1, keepdim=True)
            total = total + scores.gather(1, chosen)[:, 0] * live
            tokens = torch.cat([tokens, chosen], 1)
        end, rows = vocabulary.end, tokens[:, 1:].tolist()
        return [row[: row.index(end) + 1] if end in row else row for row in rows], total

    def step(self, samples: Sequence[Sample]) -> None:
        from pycocoevalcap.cider.cider import Cider

        def texts(rows: list[list[int]]) -> dict[int, Any]:
            return {index: [" ".join(map(str, row))] for index, row in enumerate(rows)}

        with torch.autocast(self.model.device.type, self.dtype, self.dtype != torch.float32):
            maps = self._maps(samples)
            with torch.no_grad():
                greedy, _ = self._decode(maps, sample=False)
            torch.clear_autocast_cache()  # its weights would take no gradient
            drawn, totals = self._decode(maps.repeat(DRAWS, 1, 1), sample=True)
        outputs = greedy + drawn
        targets = self.model.targets(samples)[0] * (1 + DRAWS)
        rewards = Cider().compute_score(texts(targets), texts(outputs))[1].reshape(1 + DRAWS, -1)
        tokens = sum(map(len, drawn))
        (
            -(totals.new_tensor(rewards[1:] - rewards[0]).flatten() * totals).sum() / tokens
        ).backward()
        torch.nn.utils.clip_grad_value_(self.network.parameters(), 0.1, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
