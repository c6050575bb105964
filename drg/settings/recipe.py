"""What decides a model's weights: its architecture and its training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

from drg.hub import revision_of
from drg.registry import PRECISIONS, Settings, Value, setting

# Raise it when the same settings and data would give other weights.
TRAINING_VERSION = 1

MOST_TOKENS = 100_000


class Limits(NamedTuple):
    source: int
    target: int


@dataclass(frozen=True)
class Family:
    model: str  # module:class, imported when it is used
    reads: Literal["text", "images"]
    model_defaults: Mapping[str, Value] = field(default_factory=dict)
    train_defaults: Mapping[str, Value] = field(default_factory=dict)


_IMAGE_MODEL = {"width": 1024, "heads": 8, "dropout": 0.5}
_IMAGE_TRAIN = {"epochs": 60, "lr": 1e-4, "weight_decay": 0.0, "batch_size": 8}

_TEXT_ONLY = ("beta", "source_loss", "masking", "denoise_epochs")

FAMILIES = {
    "gpt2": Family("drg.models.text.families:Gpt2", "text"),
    "bart": Family("drg.models.text.families:Bart", "text"),
    "xlinear": Family(
        "drg.models.image.xlinear:XLinear", "images", {**_IMAGE_MODEL, "layers": 4}, _IMAGE_TRAIN
    ),
    "topdown": Family("drg.models.image.topdown:TopDown", "images", _IMAGE_MODEL, _IMAGE_TRAIN),
}


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    section: ClassVar[str] = "model"

    family: str = setting("gpt2", choices=FAMILIES)
    pretrained: str | None = setting(None, off=True)
    backbone: str = setting("microsoft/resnet-101")
    revision: str | None = setting(None, off=True)
    views: int = setting(2, at_least=1, at_most=16)
    layers: int = setting(6, at_least=1, at_most=256)
    width: int = setting(768, at_least=2, at_most=65_536)
    heads: int = setting(12, at_least=1)
    dropout: float = setting(0.1, at_least=0, below=1)
    vocab_size: int = setting(4096, at_least=300, at_most=1_000_000)
    # None is filled in from the training data, by drg.models.limits.
    max_source_tokens: int | None = setting(None, off=True, at_least=1, at_most=MOST_TOKENS)
    max_target_tokens: int | None = setting(None, off=True, at_least=1, at_most=MOST_TOKENS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if "heads" not in self.unused() and self.width % self.heads:
            raise self.error(
                "width", f"({self.width}) must be a multiple of model.heads ({self.heads})"
            )

    @property
    def reads_images(self) -> bool:
        return FAMILIES[self.family].reads == "images"

    @property
    def limits(self) -> Limits:
        """The token limits. One that is not filled in yet is the paper's."""
        target = 114 if self.reads_images else 80
        return Limits(self.max_source_tokens or 230, self.max_target_tokens or target)

    @property
    def weights_key(self) -> str:
        """The setting that may name pretrained weights: a hub name or a folder."""
        return "backbone" if self.reads_images else "pretrained"

    def resolved(self) -> dict[str, Value]:
        resolved = super().resolved()
        if "pretrained" in resolved:
            del resolved["family"]  # the weights bring their own architecture
        return resolved

    def unused(self) -> dict[str, str]:
        if self.reads_images:
            keys = ["pretrained", "max_source_tokens"]
            keys += ["layers", "heads"] if self.family == "topdown" else []
            return dict.fromkeys(keys, f"the {self.family} family does not use it")
        unused = dict.fromkeys(("backbone", "views"), "it applies only to image families")
        if self.pretrained is None:
            return unused | {"revision": "it applies only to a pretrained model"}
        sizes = ("layers", "width", "heads", "vocab_size")
        return unused | dict.fromkeys(sizes, "a pretrained model has its own size")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    section: ClassVar[str] = "train"

    beta: float = setting(0.0, at_least=0, at_most=1)
    epochs: int = setting(10, at_least=1, at_most=100_000)
    lr: float = setting(5e-4, above=0)
    weight_decay: float = setting(0.01, at_least=0)
    batch_size: int = setting(32, at_least=1)
    seed: int = setting(0, at_least=0, below=2**63)
    precision: str = setting("auto", choices=PRECISIONS)
    optimizer: str = setting("adamw", choices=("adamw", "muon"), off=True)
    source_loss: float = setting(0.0, off=True, at_least=0)
    masking: float = setting(0.0, off=True, at_least=0, below=1)
    denoise_epochs: int = setting(0, off=True, at_least=0, at_most=100_000)
    keep_best: bool = setting(False, off=True)
    ensemble: int = setting(1, off=True, at_least=1, at_most=64)
    scst_epochs: int = setting(0, off=True, at_least=0, at_most=100_000)
    scst_lr: float = setting(1e-5, above=0)
    scst_batch_size: int = setting(2, at_least=1)
    scst_penalty: float = setting(2.0, at_least=0)

    def unused(self) -> dict[str, str]:
        keys = () if self.scst_epochs else ("scst_lr", "scst_batch_size", "scst_penalty")
        return dict.fromkeys(keys, "it applies only when train.scst_epochs is above 0")

    def require_masking(self) -> None:
        """For a model with an encoder, which sees every token that is not masked."""
        if self.source_loss and not self.masking:
            raise self.error("source_loss", "needs train.masking above 0 in an encoder-decoder")


@dataclass(frozen=True)
class Recipe:
    model: ModelSettings
    train: TrainSettings

    def __post_init__(self) -> None:
        for key in _TEXT_ONLY:
            if self.model.reads_images and getattr(self.train, key):
                raise self.train.error(key, "applies only to text models; leave it out")
        if self.model.family == "bart":
            self.train.require_masking()
        if self.train.beta and self.model.dropout == 0:
            raise self.train.error(
                "beta",
                "above 0 needs dropout to tell a target's two views apart; "
                "set model.dropout above 0, or beta to 0",
            )

    @classmethod
    def build(cls, model: Mapping[str, Any], train: Mapping[str, Any]) -> Self:
        """Fill what is not given with the model family's defaults."""
        family = FAMILIES[ModelSettings.build({"family": model.get("family", "gpt2")}).family]
        return cls(
            ModelSettings.build({**family.model_defaults, **model}),
            TrainSettings.build({**family.train_defaults, **train}),
        )

    def pinned(self) -> Self:
        """Fix the pretrained weights, if any, to their present revision."""
        name = getattr(self.model, self.model.weights_key)
        if name is None:
            return self
        revision = revision_of(name, self.model.revision, key=f"model.{self.model.weights_key}")
        return replace(self, model=replace(self.model, revision=revision))

    def base(self) -> Self | None:
        """The cross-entropy stage that an SCST recipe starts from."""
        if not self.train.scst_epochs or self.members():
            return None
        return replace(self, train=replace(self.train, scst_epochs=0))

    def members(self) -> list[Self]:
        """The recipes that an ensemble joins: seeds of its own, so that no two share a member."""
        train, size = self.train, self.train.ensemble
        seeds = range(train.seed * size, (train.seed + 1) * size) if size > 1 else ()
        return [replace(self, train=replace(train, seed=seed, ensemble=1)) for seed in seeds]

    def resolved(self) -> dict[str, dict[str, Value]]:
        """The settings that have an effect, by section."""
        train = self.train.resolved()
        if self.model.reads_images:
            del train["beta"]
        return {"model": self.model.resolved(), "train": train}

    def identity(self) -> dict[str, object]:
        """What decides a pinned recipe's weights, beside the data."""
        resolved = self.resolved()
        if self.model.revision is not None:
            # The revision names the weights, wherever their folder is moved.
            resolved["model"].pop(self.model.weights_key, None)
        return {"version": TRAINING_VERSION, **resolved}
