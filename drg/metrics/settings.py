"""How outputs are scored: the grid's `score` section."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, ClassVar, Self

from drg.errors import suggest
from drg.metrics.base import Metric
from drg.metrics.standard import COLUMNS, METRICS
from drg.metrics.tokens import tokenize, tokenize_r2gen, tokenize_rouge, tokenize_rouge_stemmed
from drg.registry import Settings, discover, setting

# Raise it when the same texts and settings would get other scores.
SCORING_VERSION = 1
_MOST_VARIANTS = 100


@dataclass(frozen=True)
class Preset:
    tokenize: Callable[[str], list[str]]
    sigma: float = 6.0
    recall_weight: float = 1.2  # ROUGE-L's β
    cut: tuple[int, int] | None = None  # a known word's least count; a reference's most tokens


PRESETS = {
    "default": Preset(tokenize),
    "gaiic": Preset(tokenize, sigma=15.0),
    "r2gen": Preset(tokenize_r2gen, cut=(3, 59)),
    "r2gen-mimic": Preset(tokenize_r2gen, cut=(10, 99)),
    "rouge-score": Preset(tokenize_rouge, recall_weight=1.0),
    "rouge-score-stemmed": Preset(tokenize_rouge_stemmed, recall_weight=1.0),
}


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(Settings):
    section: ClassVar[str] = "score"

    preset: str = setting("default", choices=PRESETS)
    metric: str = setting("cider")
    cut_references: bool = setting(False, off=True)
    meteor: bool = setting(True)
    # The metrics that were asked for by name, in each variant of their settings.
    extra: tuple[Metric, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cut_references and PRESETS[self.preset].cut is None:
            raise self.error("cut_references", "needs score.preset r2gen or r2gen-mimic")
        columns = [column for metric in self.chosen for column in metric.headings]
        for metric in self.extra:
            for column in metric.headings:
                if columns.count(column) > 1 or COLUMNS.get(column, metric.key) != metric.key:
                    raise self.error("metrics", f"has two scores named {column}; rename one")
        if self.metric not in columns:
            object.__setattr__(self, "metric", self._variant(columns))

    @classmethod
    def section_keys(cls) -> list[str]:
        return [*cls.keys(), "metrics", *Metric.users()]

    @classmethod
    def build(cls, given: Mapping[str, Any], unasked: Sequence[str] = ()) -> Self:
        """`metrics` names more metrics. A list for one of their settings gives a column each."""
        names = [*unasked, *_listed(given.get("metrics") or [])]
        kinds = [Metric.find(name, "metrics") for name in names]
        own = cls.keys()
        if given.keys() - cls.section_keys():
            discover()
        cls.refuse_unknown(given, cls.section_keys())
        for key, names in Metric.users().items():
            if key in own:
                raise cls.error(key, f"cannot also be a setting of {names[0]}; rename it there")
            if key in given and not any(kind.name in names for kind in kinds):
                raise cls.error(key, f"has no effect: add {' or '.join(names)} to score.metrics")
        extra = dict.fromkeys(metric for kind in kinds for metric in _variants(kind, given))
        return cls(**{key: given[key] for key in own if key in given}, extra=tuple(extra))

    @property
    def chosen(self) -> list[Metric]:
        """Every metric that these settings report."""
        left_out = {"gaiic": self.preset != "gaiic", "meteor": not self.meteor}
        standard = (metric for key, metric in METRICS.items() if not left_out.get(key))
        return list(dict.fromkeys([*standard, *self.extra]))

    @property
    def ranking(self) -> Metric:
        """The metric whose column ranks."""
        return next(metric for metric in self.chosen if self.metric in metric.headings)

    @property
    def convention(self) -> str:
        """The start of a signature: everything that decides a score, except the texts."""
        cut = "-cut" if self.cut_references else ""
        sigma = PRESETS[self.preset].sigma
        return f"v{SCORING_VERSION}+tok:{self.preset}{cut}+sigma:{sigma:g}+meteor:1.5"

    def _variant(self, columns: list[str]) -> str:
        """The column that `metric` means when it is given without its settings."""
        variants = [
            heading
            for metric in self.extra
            for name, heading in zip(metric.columns or [metric.name], metric.headings, strict=True)
            if name == self.metric
        ]
        if len(variants) == 1:
            return variants[0]
        remedies = {"gaiic": "score.preset gaiic", "meteor": "score.meteor true"}
        for kind in Metric.registered().values():
            for name in kind.columns or [kind.name]:
                remedies.setdefault(name, f"{kind.name} in score.metrics")
        if self.metric in remedies and not variants:
            raise self.error("metric", f"can be {self.metric} only with {remedies[self.metric]}")
        choices = (
            f"choose from {', '.join(variants)}" if variants else suggest(self.metric, columns)
        )
        raise self.error("metric", f"cannot be {self.metric!r}; {choices}")


def _variants(kind: type[Metric], given: Mapping[str, Any]) -> list[Metric]:
    axes = {key: _listed(given[key]) for key in given.keys() & kind.keys()}
    for key in (key for key, values in axes.items() if not values):
        raise kind.error(key, "is an empty list; give it a value, or remove it")
    if math.prod(map(len, axes.values())) > _MOST_VARIANTS:
        raise kind.error(min(axes), f"gives {kind.name} over {_MOST_VARIANTS} columns; list fewer")
    axes = dict(sorted(axes.items()))
    return [kind(**dict(zip(axes, values, strict=True))) for values in product(*axes.values())]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
