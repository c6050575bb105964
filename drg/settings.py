"""What decides a model's weights: its architecture and its training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from drg.losses import Contrastive, Loss, SourceLoss
from drg.metrics.utility import CIDER, Utility
from drg.models.families import DirectFamily, Family, ImageFamily, VisionLanguage
from drg.registry import PRECISIONS, Settings, Value, discover, setting

# Raise it when the same settings and data would give other weights in every family.
TRAINING_VERSION = 1
_SCST_KEYS = ("scst_lr", "scst_batch_size", "scst_penalty", "scst_entropy", "scst_reward")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    section: ClassVar[str] = "train"

    epochs: int = setting(10, at_least=0, at_most=100_000)
    lr: float = setting(5e-4, above=0)
    weight_decay: float = setting(0.01, at_least=0)
    batch_size: int = setting(32, at_least=1)
    seed: int = setting(0, at_least=0, below=2**63)
    precision: str = setting("auto", choices=PRECISIONS)
    optimizer: str = setting("adamw", choices=("adamw", "muon"), off=True)
    masking: float = setting(0.0, off=True, at_least=0, below=1)
    denoise_epochs: int = setting(0, off=True, at_least=0, at_most=100_000)
    keep_best: bool = setting(False, off=True)
    patience: int = setting(0, off=True, at_least=0)
    recompute: bool = setting(False, off=True)
    ensemble: int = setting(1, off=True, at_least=1, at_most=64)
    scst_epochs: int = setting(0, off=True, at_least=0, at_most=100_000)
    scst_lr: float = setting(1e-5, above=0)
    scst_batch_size: int = setting(2, at_least=1)
    scst_penalty: float = setting(2.0, at_least=0)
    scst_entropy: float = setting(0.0, off=True, at_least=0)
    scst_reward: str = setting(CIDER, off=True)
    reward: Utility | None = field(default=None, repr=False, compare=False)  # None for CIDEr-D
    losses: tuple[Loss, ...] = field(default=(), repr=False)  # those whose weight is above 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "reward", Utility.of(self, "scst_reward", self.reward))

    @classmethod
    def section_keys(cls) -> list[str]:
        return [*Loss.users(), *cls.keys()]

    @classmethod
    def build(cls, given: Mapping[str, Any]) -> Self:
        if given.keys() - {*cls.keys(), Contrastive.weight_key(), SourceLoss.weight_key()}:
            discover()
        cls.refuse_unknown(given, cls.section_keys())
        for key in Loss.users().keys() & cls.keys():
            raise cls.error(key, f"cannot also be a setting of {Loss.users()[key][0]}; rename it")
        # In a fixed order, since that of a sum changes its rounding.
        losses = (loss.take(given) for _, loss in sorted(Loss.registered().items()))
        own = {key: given[key] for key in given.keys() & cls.keys()}
        settings = cls(**own, losses=tuple(loss for loss in losses if loss.weight))
        return settings if settings.epochs else cls(epochs=0)

    @property
    def steering(self) -> list[str]:
        """The settings through which validation decides the weights."""
        return [key for key in ("keep_best", "patience") if getattr(self, key)]

    def weight(self, kind: type[Loss]) -> float:
        return sum((loss.weight for loss in self.losses if type(loss) is kind), 0.0)

    def unused(self) -> dict[str, str]:
        if not self.epochs:
            return {key: "train.epochs is 0" for key in self.section_keys() if key != "epochs"}
        keys = () if self.scst_epochs else _SCST_KEYS
        unused = dict.fromkeys(keys, "it applies only when train.scst_epochs is above 0")
        used = self._loss_settings()
        for key, (name, *_) in Loss.users().items():
            if key not in used:
                weight = Loss.registered()[name].weight_key()
                unused[key] = f"it applies only when train.{weight} is above 0"
        return unused

    def in_effect(self) -> dict[str, Any]:
        return (self._loss_settings() if self.epochs else {}) | super().in_effect()

    def resolved(self) -> dict[str, Value]:
        on = {key for loss in self.losses for key in loss.in_effect()} | {"beta", *self.keys()}
        return {key: value for key, value in super().resolved().items() if key in on}

    def require_masking(self) -> None:
        """For a model with an encoder, which sees every token that is not masked."""
        if self.weight(SourceLoss) and not self.masking:
            raise self.error("source_loss", "needs train.masking above 0 in an encoder-decoder")

    def _loss_settings(self) -> dict[str, Any]:
        off = {loss.weight_key(): 0.0 for loss in Loss.registered().values()}
        return off | {key: value for loss in self.losses for key, value in loss.in_effect().items()}


class NoTraining(TrainSettings):
    """Stands for the `train` section of a model that is fitted in one go."""

    def unused(self) -> dict[str, str]:
        return dict.fromkeys(self.section_keys(), "the model is fitted in one go, without epochs")

    def in_effect(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Recipe:
    model: Family
    train: TrainSettings

    def __post_init__(self) -> None:
        if isinstance(self.model, DirectFamily):
            object.__setattr__(self, "train", NoTraining())
        train = self.train
        if not train.epochs:
            object.__setattr__(self, "model", self.model.untuned())
        text_only = [loss.weight_key() for loss in train.losses]
        text_only += [key for key in ("masking", "denoise_epochs") if getattr(train, key)]
        if isinstance(self.model, VisionLanguage):
            # Each would treat the tokens that stand for an image as text.
            for key in {*text_only} & {"masking", "denoise_epochs", SourceLoss.weight_key()}:
                raise train.error(key, "cannot go with a vision-language model; leave it out")
        text_only += ["recompute"] * train.recompute
        if isinstance(self.model, ImageFamily) and text_only:
            raise train.error(text_only[0], "applies only to text models; leave it out")
        if not self.model.reads.text:
            for key in sorted({*text_only} & {"denoise_epochs", SourceLoss.weight_key()}):
                raise train.error(key, "needs a source, but the model reads images alone")
        if self.model.has_encoder:
            train.require_masking()
        if train.weight(Contrastive) and self.model.dropout == 0:
            raise train.error(
                "beta",
                "above 0 needs dropout to tell a target's two views apart; "
                "set model.dropout above 0, or beta to 0",
            )

    @classmethod
    def build(cls, model: Mapping[str, Any], train: Mapping[str, Any]) -> Self:
        """Fill what is not given with the model family's defaults."""
        family = Family.build(model)
        return cls(family, TrainSettings.build({**family.train_defaults, **train}))

    def pinned(self) -> Self:
        """Fix the pretrained weights, if any, to their present revision."""
        return replace(self, model=self.model.pinned())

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
        if isinstance(self.model, ImageFamily):
            del train["beta"]
        return {"model": self.model.resolved(), "train": train}

    def identity(self) -> dict[str, object]:
        """What decides a pinned recipe's weights, beside the data."""
        resolved = self.resolved()
        resolved["train"].pop("recompute", None)  # it changes the memory, and not the weights
        # A revision names the weights, wherever their folder is moved.
        for key in self.model.downloads if self.model.is_pinned else ():
            resolved["model"].pop(key, None)
        # A component's first built-in version goes without saying.
        parts = (self.model, *self.train.losses)
        code = {
            f"{one.kind} {one.name}": one.code() for one in parts if one.code() != {"version": 1}
        }
        if self.train.scst_epochs and (reward := self.train.reward):
            code["reward"] = {"revision": reward.metric.revision}
        return {"version": TRAINING_VERSION, **resolved, **code}
