"""What a loss is, and what it is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from drg.errors import SettingError
from drg.registry import Component, setting

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Predictions:
    """A row for each sample and a column for each token of its target, the end marker included.

    Padding has the label -100, which torch's cross-entropy skips, and zeros elsewhere.
    """

    hidden: "Tensor"  # [samples, tokens, width] in float32: the states that predict the labels
    logits: "Tensor"  # [samples, tokens, vocabulary] in float32, up to a constant for each token
    labels: "Tensor"  # [samples, tokens]

    @property
    def mask(self) -> "Tensor":
        """[samples, tokens]: true for a target's tokens, and false for padding."""
        return self.labels >= 0


class Loss(Component):
    """`weight` times the result of calling it joins the loss. The grid's key is `NAME_loss`."""

    kind = "loss"
    home = "drg.losses"
    section = "train"
    # What it is called with. Only "targets" gives `Predictions` by sample, and costs CUDA graphs.
    reads: ClassVar[Literal["targets", "sources", "views"]] = "targets"

    weight: float = setting(0.0, at_least=0)

    def __call__(self, given: Any, /) -> "Tensor":
        """A scalar, such as a mean over the batch."""
        raise NotImplementedError(f"the loss {self.name} needs a __call__ method")

    @classmethod
    def weight_key(cls) -> str:
        return f"{cls.name}_loss"

    @classmethod
    def key(cls, field: str) -> str:
        return cls.weight_key() if field == "weight" else field

    @classmethod
    def error(cls, key: str, problem: str) -> SettingError:
        return super().error(cls.key(key), problem)

    @classmethod
    def users(cls) -> dict[str, list[str]]:
        shared = super().users()
        del shared["weight"]
        return {loss.weight_key(): [name] for name, loss in cls.registered().items()} | shared

    @classmethod
    def take(cls, given: Mapping[str, Any]) -> Self:
        return super().take({**given, "weight": given.get(cls.weight_key(), 0.0)})

    def in_effect(self) -> dict[str, Any]:
        values = super().in_effect() if self.weight else {"weight": 0.0}
        return {self.key(field): value for field, value in values.items()}
