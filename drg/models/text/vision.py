"""A vision-language model, whose own processor turns a study's images into tokens and pixels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoProcessor

from drg.data.images import files
from drg.data.samples import Image, Sample
from drg.decoding.session import Prompt
from drg.errors import InputError
from drg.models.text.pictured import Pictured
from drg.models.text.prompting import Prompter
from drg.models.text.turns import Turns
from drg.pretrained import loading, quietly, source_options

if TYPE_CHECKING:
    from drg.models.families import VisionLanguage

_SIDE = 1024  # pixels; a larger JPEG is decoded at a fraction of its size


class _Pictured(Pictured):
    text: str  # which the processor reads again, for each batch


class Viewer:
    def __init__(self, settings: VisionLanguage, processor: Any) -> None:
        self.settings = settings
        self.processor = processor

    @classmethod
    def load(cls, settings: VisionLanguage, name: str | Path, revision: str | None) -> Self:
        with loading(name), quietly():
            processor = AutoProcessor.from_pretrained(name, **source_options(name, revision))
        if not hasattr(processor, "image_processor"):
            raise InputError(f"{name} has no processor for images; save one with it")
        if not settings.tiles:
            if not hasattr(processor.image_processor, "do_image_splitting"):
                raise settings.error("tiles", f"has no effect: {name} has no such switch")
            processor.image_processor.do_image_splitting = False
        return cls(settings, processor)

    def save(self, folder: Path) -> None:
        self.processor.save_pretrained(folder)

    def turns(self, images: int = 0) -> Turns:
        if self.processor.chat_template:
            return Turns.of_chat(self.processor.tokenizer, self.processor.chat_template, images)
        return Turns(str(getattr(self.processor, "image_token", "")) * images, "\n", "\n\n", "")

    def prompts(self, samples: Sequence[Sample], prompter: Prompter) -> tuple[list[Prompt], int]:
        requests, cut = prompter.requests(samples)
        turns, prompts = cache(self.turns), list[Prompt]()
        for sample, request in zip(samples, requests, strict=True):
            images = sample.images[: self.settings.views]
            text = turns(len(images)).opening + request + turns(len(images)).cue
            prompt = _Pictured(self._process([text], [images])["input_ids"][0].tolist())
            prompt.text, prompt.images = text, images
            if len(prompt) > prompter.room:
                problem = f"makes a prompt of {len(prompt):,} tokens, where {prompter.room:,} fit"
                raise self.settings.error("views", f"{problem}; lower it, or max_source_tokens")
            prompts.append(prompt)
        return prompts, len(cut)

    def extras(self, prompts: Sequence[Prompt], mask: NDArray[np.bool_]) -> dict[str, Any]:
        """Pixels are made for each batch anew: a data set's would not fit the memory."""
        pictured = [prompt for prompt in prompts if isinstance(prompt, _Pictured)]
        if not pictured:
            return {}
        inputs = self._process([one.text for one in pictured], [one.images for one in pictured])
        tokens, theirs = inputs.pop("input_ids"), inputs.pop("attention_mask").bool()
        ours = torch.from_numpy(mask & [[isinstance(prompt, _Pictured)] for prompt in prompts])
        for name, value in inputs.items():
            if value.shape == tokens.shape:  # it says something of each token
                inputs[name] = value.new_zeros(ours.shape).masked_scatter_(ours, value[theirs])
        return inputs

    def _process(self, texts: list[str], studies: list[tuple[Image, ...]]) -> dict[str, Any]:
        images = [
            [files.picture(image, _SIDE, _SIDE).convert("RGB") for image in s] for s in studies
        ]
        options = {"padding": True, "add_special_tokens": False, "return_tensors": "pt"}
        return dict(self.processor(text=texts, images=images, **options))
