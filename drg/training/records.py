"""What a training reports while it runs and when it ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from drg.errors import DrgError

# An epoch's last point has these parts too: `val_loss`, and a metric such as `val_cider`.
VALIDATION = "val_"
LOSS = f"{VALIDATION}loss"
TOKEN_CIDER = "validation"  # CIDEr-D over the model's tokens, where `keep_best` chooses by it


class DivergedError(DrgError):
    def __init__(self, sign: str) -> None:
        super().__init__(sign)

    def __str__(self) -> str:
        return f"training diverged: {self.args[0]}; lower the learning rate, or train in float32"


@dataclass(frozen=True, slots=True)
class Progress:
    """One point of the loss curve: means over the steps since the last point."""

    step: int
    steps: int
    epoch: int  # from 1
    loss: float
    parts: dict[str, float]  # those of the loss, and the figures of validation

    @property
    def validation(self) -> dict[str, float]:
        return {name: value for name, value in self.parts.items() if name.startswith(VALIDATION)}


def spell_figures(figures: Mapping[str, float | None]) -> str:
    """Such as `loss 1.250, val_loss 1.310`."""
    return ", ".join(f"{name} {x:.3f}" for name, x in figures.items() if x is not None)


@dataclass(frozen=True)
class TrainingResult:
    curve: list[Progress]  # whole, even when the training was resumed
    seconds: float
    parameters: int
    device: str
    precision: str  # what `auto` became; empty if nothing was trained
    truncated: dict[str, int] = field(default_factory=dict)  # "sources" and "targets"


@dataclass
class Paused(Exception):
    """A training can go on from its state, and has no checkpoint yet."""

    epochs: int
    score: float | None  # on validation, by the ranking metric
    loss: float | None  # on validation
