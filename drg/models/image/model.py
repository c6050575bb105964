"""An image family as a report model: its vocabulary, features, training and files."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from drg.data.samples import Sample
from drg.decoding.ancestral import draw
from drg.decoding.search import Rules
from drg.decoding.session import Predictor, Prompt
from drg.models.base import Policy, ReportModel
from drg.models.features import FeatureCache, required
from drg.models.features.preprocessing import Preprocessing
from drg.models.frozen import freeze
from drg.models.image.session import ImagePredictor
from drg.models.image.unroll import restart, unrolled
from drg.models.limits import Capacity, fitted
from drg.models.modules import twin
from drg.models.standardise import some_of
from drg.models.tokenization import texts_of
from drg.models.vocabulary import Vocabulary

if TYPE_CHECKING:
    from drg.models.families import ImageFamily


class ImageModel(ReportModel):
    settings: ImageFamily
    features: FeatureCache  # the one behind the latest prompts

    def __init__(
        self,
        settings: ImageFamily,
        vocabulary: Vocabulary,
        views: int,
        channels: int,
        preprocessing: Preprocessing | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        self.views = views
        self.channels = channels
        self.preprocessing = preprocessing or Preprocessing()
        self.outputs = len(vocabulary)
        self.network = settings.network(views * channels, self.outputs)

    @classmethod
    def create(
        cls, settings: ImageFamily, samples: Sequence[Sample], features: FeatureCache | None
    ) -> Self:
        features = required(features, samples)
        vocabulary = Vocabulary.learn(texts_of(samples, sources=False), settings.vocab_size)
        settings = fitted(settings, vocabulary, samples, Capacity())
        views = min(settings.views, max(len(sample.images) for sample in samples))
        channels = features.pooled(samples[:1], views=1).shape[1]
        model = cls(settings, vocabulary, views, channels, features.preprocessing)
        model.network.standardise.fit(model.maps(model.prompts(some_of(samples), features)[0]))
        return model

    @classmethod
    def load(cls, name: str | Path, settings: ImageFamily) -> Self:
        folder = Path(name)
        inputs = json.loads((folder / "inputs.json").read_bytes())
        preprocessing = Preprocessing(**inputs.pop("preprocessing", {}))
        with torch.device("meta"):
            model = cls(settings, Vocabulary.load(folder), **inputs, preprocessing=preprocessing)
        model.network.load_state_dict(load_file(folder / "model.safetensors"), assign=True)
        return model

    def save(self, folder: Path) -> None:
        save_file(self.network.state_dict(), folder / "model.safetensors")
        inputs = {
            "views": self.views,
            "channels": self.channels,
            "preprocessing": asdict(self.preprocessing),
        }
        (folder / "inputs.json").write_text(json.dumps(inputs), encoding="utf-8")
        self.vocabulary.save(folder)

    def prompts(
        self, samples: Sequence[Sample], features: FeatureCache | None
    ) -> tuple[list[Prompt], int]:
        self.features = required(features, samples)
        prompts = [tuple(image.digest for image in s.images[: self.views]) for s in samples]
        return prompts, 0

    def feature_cache(self, folder: Path) -> FeatureCache:
        return self.settings.feature_cache(folder, self.views, self.preprocessing)

    def maps(self, prompts: Sequence[Prompt]) -> Tensor:
        return torch.from_numpy(self.features.batch(prompts, self.views))

    def predictor(self, dtype: torch.dtype | None) -> ImagePredictor:
        network = self.network
        if dtype is not None:
            freeze(network := twin(network), dtype)
        return ImagePredictor(network, self.maps, self.vocabulary.opening)

    def policy(self, frozen: Predictor, rules: Rules, count: int) -> Policy:
        # The draws are made under dropout, so their own pass has to carry the gradients.
        network = unrolled(self.network).train()
        network.prepare_for_scst()
        learner = ImagePredictor(network, self.maps, self.vocabulary.opening)

        def rollouts(prompts: list[Prompt]) -> tuple[list[list[int]], Tensor]:
            restart(network)
            return draw(learner, prompts, rules, count)

        return rollouts
