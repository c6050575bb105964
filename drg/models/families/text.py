"""What the families that read text share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from drg.data.samples import BOTH, TEXT, Reads, Sample
from drg.models.families.base import Backbone, Family
from drg.models.features import COARSE_REGIONS, FeatureCache
from drg.registry import setting

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

    from drg.models.text.model import TextModel
    from drg.models.text.vision import Viewer
    from drg.models.vocabulary import Vocabulary


class TextFamily(Family):
    """Its network is a transformers model, causal or encoder-decoder."""

    weights_key = "pretrained"

    pretrained: str | None = setting(None, off=True)
    shots: int = setting(0, off=True, at_least=0, at_most=256)
    backbone: str | None = setting(None, off=True)
    backbone_revision: str | None = setting(None, off=True)
    views: int = setting(2, at_least=1, at_most=16)

    @property
    def can_read(self) -> Reads:
        return BOTH if self.backbone else TEXT

    @property
    def vision(self) -> Backbone | None:
        if self.backbone is None:
            return None
        return Backbone(self.backbone, str(self.backbone_revision), self.views)

    @property
    def regions(self) -> int:
        """How many of a prompt's positions the backbone's regions take."""
        return COARSE_REGIONS if self.backbone else 0

    @property
    def downloads(self) -> dict[str, str]:
        return super().downloads | ({"backbone": "backbone_revision"} if self.backbone else {})

    def given(self, samples: Sequence[Sample]) -> Self:
        if self.shots and self.reads.images:
            raise self.error("shots", "cannot go with images; leave it out")
        return super().given(samples)

    def unused(self) -> dict[str, str]:
        keys = ["backbone_revision"] * (not self.backbone) + ["views"] * (not self.reads.images)
        return super().unused() | dict.fromkeys(keys, "it applies only with model.backbone")

    @property
    def template(self) -> str | None:
        return "{source}" if self.shots else None

    @property
    def learns_characters(self) -> bool:
        """Whether characters that its vocabulary lacks get embeddings, which must be trained."""
        return self.holds_weights

    def architecture(self, config: "PreTrainedConfig") -> Any:
        """The transformers class that makes and loads its network."""
        from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

        return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM

    def viewer(self, name: str | Path, revision: str | None) -> "Viewer | None":
        """What prepares images for a network that has a vision tower of its own."""
        return None

    def load(self, folder: str | Path) -> "TextModel":
        from drg.models.text.model import TextModel

        return TextModel.load(folder, self)


class Transformer(TextFamily):
    """A network that is trained from scratch. A family of this kind defines `configure`."""

    layers: int = setting(6, at_least=1, at_most=256)
    width: int = setting(768, at_least=2, at_most=65_536)
    heads: int = setting(12, at_least=1)
    vocab_size: int = setting(4096, at_least=300, at_most=1_000_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_heads(self.width, self.heads)

    @classmethod
    def take(cls, given: Mapping[str, Any]) -> Self:
        if given.get("pretrained") is None:
            return super().take(given)
        if not cls.is_built_in():
            problem = f"cannot go with the family {cls.name}, which trains from scratch"
            raise cls.error("pretrained", f"{problem}; derive that from drg.Pretrained")
        # The weights bring their own architecture.
        return cls.find("pretrained", "family").take(given)

    def unused(self) -> dict[str, str]:
        return super().unused() | {"revision": "it applies only to a pretrained model"}

    def configure(self, vocabulary: "Vocabulary") -> "PreTrainedConfig":
        """The network's configuration, as a rule from `config`."""
        raise NotImplementedError(f"the family {self.name} needs a configure method")

    def config(self, kind: str, vocabulary: "Vocabulary", **options: Any) -> "PreTrainedConfig":
        """That of a transformers model type, with this family's size and these markers."""
        from transformers import AutoConfig

        markers = 7 if self.shots else 3  # around a source and its target
        sizes = {
            "vocab_size": len(vocabulary),
            "hidden_size": self.width,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "max_position_embeddings": (1 + self.shots) * (sum(self.limits) + markers)
            + self.regions,
            "bos_token_id": vocabulary.opening,
            "eos_token_id": vocabulary.end,
        }
        config: PreTrainedConfig = AutoConfig.for_model(kind, **sizes | options)
        return config

    def create(
        self, samples: Sequence[Sample], features: FeatureCache | None = None
    ) -> "TextModel":
        from drg.models.text.model import TextModel

        return TextModel.from_scratch(self, samples, features)
