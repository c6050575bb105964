"""A pretrained text model. Setting `pretrained` chooses this family."""

from collections.abc import Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from drg.data.samples import BOTH, IMAGES, Reads, Sample
from drg.hub import read_json
from drg.models.families.text import TextFamily
from drg.models.features import FeatureCache
from drg.models.template import Template
from drg.registry import Value, setting

if TYPE_CHECKING:
    from drg.models.text.model import TextModel


class Pretrained(TextFamily, name="pretrained"):
    prompt: str | None = setting(None, off=True)
    lora_rank: int = setting(0, off=True, at_least=0, at_most=1024)
    as_it_is: bool = field(default=False, repr=False)  # follows from `train.epochs: 0`

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pretrained is None:
            raise self.error("family", f"{self.name} needs model.pretrained: a hub name or folder")
        try:
            Template(self.prompt or "")
        except ValueError:
            problem = "may have only a column's name in braces, as in {source}; write others twice"
            raise self.error("prompt", problem) from None

    @property
    def template(self) -> str | None:
        return super().template if self.prompt is None else self.prompt

    @property
    def tuned(self) -> bool:
        return not self.as_it_is

    @property
    def holds_weights(self) -> bool:
        return self.tuned and not self.lora_rank

    @property
    def can_read(self) -> Reads:
        return self._with_images if self.backbone else super().can_read

    @property
    def _with_images(self) -> Reads:
        """A prompt that names no column leaves only the images to read."""
        return BOTH if self.prompt is None or Template(self.prompt).names else IMAGES

    def untuned(self) -> Self:
        if self.backbone:
            problem = "needs training, since the model has never seen its features"
            raise self.error("backbone", f"{problem}; set train.epochs above 0")
        return replace(self, as_it_is=True, lora_rank=0, dropout=0.0)

    def pinned(self) -> Self:
        pinned = super().pinned()
        config = read_json(str(pinned.pretrained), pinned.revision, "config.json") or {}
        if type(self) is Pretrained and "vision_config" in config:
            return self.find("vlm", "family")(**vars(pinned))
        if not (self.prompt is None or self.reads.images or Template(self.prompt).names):
            raise self.error("prompt", "must say where the input goes; add {source} to it")
        return pinned

    def unused(self) -> dict[str, str]:
        sizes = {"layers", "width", "heads", "vocab_size"}.difference(self.keys())
        unused = super().unused() | dict.fromkeys(sizes, "a pretrained model has its own size")
        return unused | dict.fromkeys(("lora_rank", "dropout") * self.as_it_is, "train.epochs is 0")

    def resolved(self) -> dict[str, Value]:
        resolved = super().resolved()
        if type(self) is Pretrained:
            del resolved["family"]  # the weights' name says it
        return resolved

    def create(
        self, samples: Sequence[Sample], features: FeatureCache | None = None
    ) -> "TextModel":
        from drg.models.text.model import TextModel

        return TextModel.from_pretrained(self, samples, features)

    def load(self, folder: str | Path) -> "TextModel":
        from drg.models.text.model import TextModel

        # A checkpoint that was merged has a configuration of its own.
        if self.holds_weights or Path(folder, "config.json").is_file():
            return super().load(folder)
        return TextModel.on_its_base(Path(folder), self)
