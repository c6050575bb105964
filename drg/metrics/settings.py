"""How outputs are scored: the grid's `score` section."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from drg.metrics.registry import COLUMNS, METRICS
from drg.metrics.tokens import tokenize, tokenize_r2gen
from drg.registry import Settings, setting

# Raise it when the same texts and settings would get other scores.
SCORING_VERSION = 1


@dataclass(frozen=True)
class Preset:
    tokenize: Callable[[str], list[str]]
    sigma: float = 6.0
    cut: tuple[int, int] | None = None  # a known word's least count; a reference's most tokens


PRESETS = {
    "default": Preset(tokenize),
    "gaiic": Preset(tokenize, sigma=15.0),
    "r2gen": Preset(tokenize_r2gen, cut=(3, 59)),
    "r2gen-mimic": Preset(tokenize_r2gen, cut=(10, 99)),
}


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(Settings):
    section: ClassVar[str] = "score"

    preset: str = setting("default", choices=PRESETS)
    metric: str = setting("cider", choices=COLUMNS)
    cut_references: bool = setting(False, off=True)
    meteor: bool = setting(True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cut_references and PRESETS[self.preset].cut is None:
            raise self.error("cut_references", "needs score.preset r2gen or r2gen-mimic")
        if COLUMNS[self.metric] not in self.metrics:
            preset = METRICS[COLUMNS[self.metric]].preset
            remedy = f"score.preset {preset}" if preset else "score.meteor true"
            raise self.error("metric", f"can be {self.metric} only with {remedy}")

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that these settings report."""
        return [
            name
            for name, metric in METRICS.items()
            if metric.preset in (None, self.preset) and (self.meteor or name != "meteor")
        ]

    @property
    def convention(self) -> str:
        """The start of a signature: everything that decides a score, except the texts."""
        cut = "-cut" if self.cut_references else ""
        sigma = PRESETS[self.preset].sigma
        return f"v{SCORING_VERSION}+tok:{self.preset}{cut}+sigma:{sigma:g}+meteor:1.5"
