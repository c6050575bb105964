"""A pretrained text model. Setting `pretrained` chooses this family."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from drg.models.families.text import TextFamily
from drg.registry import Value

if TYPE_CHECKING:
    from drg.data.samples import Sample
    from drg.models.text.model import TextModel


class Pretrained(TextFamily, name="pretrained"):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pretrained is None:
            raise self.error("family", f"{self.name} needs model.pretrained: a hub name or folder")

    def unused(self) -> dict[str, str]:
        sizes = {"layers", "width", "heads", "vocab_size"}.difference(self.keys())
        return super().unused() | dict.fromkeys(sizes, "a pretrained model has its own size")

    def resolved(self) -> dict[str, Value]:
        resolved = super().resolved()
        if type(self) is Pretrained:
            del resolved["family"]  # the weights' name says it
        return resolved

    def create(self, samples: "Sequence[Sample]", features: object = None) -> "TextModel":
        from drg.models.text.model import TextModel

        return TextModel.from_pretrained(self, samples)
