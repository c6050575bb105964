"""A pretrained model that reads images itself. Weights with a vision tower choose this family."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from drg.data.samples import BOTH, IMAGES, TEXT, Reads, Sample
from drg.models.families.pretrained import Pretrained
from drg.models.limits import IMAGE_LIMITS
from drg.models.template import Template
from drg.registry import setting

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

    from drg.models.text.vision import Viewer

_REQUEST = "Write the findings of this study."


class VisionLanguage(Pretrained, name="vlm"):
    least_limits = IMAGE_LIMITS

    with_images: bool = setting(True, off=True)
    views: int = setting(2, at_least=1, at_most=16)
    tiles: bool = setting(True, off=True)

    def architecture(self, config: "PreTrainedConfig") -> Any:
        from transformers import AutoModelForImageTextToText

        return AutoModelForImageTextToText

    def viewer(self, name: str | Path, revision: str | None) -> "Viewer":
        from drg.models.text.vision import Viewer

        return Viewer.load(self, name, revision)

    @property
    def can_read(self) -> Reads:
        if not self.with_images:
            return TEXT
        return BOTH if self.prompt is None or Template(self.prompt).names else IMAGES

    @property
    def template(self) -> str:
        usual = "{source}\n" * self.reads.text + _REQUEST * self.reads.images
        return self.prompt or usual

    @property
    def learns_characters(self) -> bool:
        return False  # its processor has a tokenizer of its own

    def given(self, samples: Sequence[Sample]) -> Self:
        if not any(sample.images for sample in samples) and self.can_read == BOTH:
            return replace(self, with_images=False)
        if self.shots and self.with_images:
            raise self.error("shots", "cannot go with images; leave it out")
        return super().given(samples)

    def unused(self) -> dict[str, str]:
        keys = () if self.with_images else ("views", "tiles")
        return super().unused() | dict.fromkeys(keys, "the model reads no images")
