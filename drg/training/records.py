"""What a training reports while it runs and when it ends."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Progress:
    """One point of the loss curve: means over the steps since the last point."""

    step: int
    steps: int
    epoch: int  # from 1
    loss: float
    parts: dict[str, float]  # those of the loss, and "validation" after an epoch that is validated


@dataclass(frozen=True)
class TrainingResult:
    curve: list[Progress]  # whole, even when the training was resumed
    seconds: float
    parameters: int
    device: str
    precision: str  # what `auto` became
    truncated: dict[str, int] = field(default_factory=dict)  # "sources" and "targets"
