"""A pretrained model that reads images itself. Weights with a vision tower choose this family."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from drg.data.samples import BOTH, TEXT, Reads, Sample
from drg.models.families.pretrained import Pretrained
from drg.models.limits import IMAGE_LIMITS
from drg.registry import setting

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

    from drg.models.text.vision import Viewer

_REQUEST = "Write the findings of this study."


class VisionLanguage(Pretrained, name="vlm"):
    least_limits = IMAGE_LIMITS

    with_images: bool = setting(True, off=True)
    tiles: bool = setting(True, off=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.backbone:
            raise self.error("backbone", f"has no effect: {self.pretrained} has a vision tower")

    def architecture(self, config: "PreTrainedConfig") -> Any:
        from transformers import AutoModelForImageTextToText

        return AutoModelForImageTextToText

    def viewer(self, name: str | Path, revision: str | None) -> "Viewer":
        from drg.models.text.vision import Viewer

        return Viewer.load(self, name, revision)

    @property
    def can_read(self) -> Reads:
        return self._with_images if self.with_images else TEXT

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
        return super().given(samples)

    def unused(self) -> dict[str, str]:
        keys = () if self.with_images else ("views", "tiles")
        return super().unused() | dict.fromkeys(keys, "the model reads no images")
