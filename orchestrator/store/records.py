"""What is written to the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from drg.metrics import ScoreSettings
    from workers.jobs.score import Scores

type Kind = Literal["model", "baseline", "shuffled", "imported"]
type Settings = Mapping[str, Any]


@dataclass(frozen=True)
class NewModel:
    id: str
    settings: Mapping[str, Settings]  # by section, as `Recipe.resolved()` gives them
    base_id: str | None = None
    member_ids: Sequence[str] = ()


@dataclass(frozen=True)
class NewTrial:
    id: str
    settings: Settings  # the decoder's; the other kinds have only a name, under "decoder"
    model_id: str | None = None
    kind: Kind = "model"
    parent_id: str | None = None  # the trial whose outputs a shuffled one takes


@dataclass(frozen=True)
class NewSearch:
    id: str
    trials: int
    finalists: Mapping[int, str]  # by number, the trial that it is at its first seed


@dataclass(frozen=True)
class NewSweep:
    name: str
    grid: str  # the file's text
    score: ScoreSettings
    models: Sequence[NewModel] = ()  # bases included
    trials: Sequence[NewTrial] = ()
    file: str | None = None
    data_id: str | None = None
    search: NewSearch | None = None


@dataclass(frozen=True)
class SplitResult:
    split_id: str
    outputs: Sequence[str]
    scores: Scores | None  # in a sweep they follow, from jobs of their own
    candidates: Sequence[Sequence[str]] | None = None


@dataclass(frozen=True)
class TrialResult:
    splits: Mapping[str, SplitResult]  # "val" and "test"
    weights: str | None = None  # the hash of those that wrote the outputs
    seconds: float | None = None
    details: Settings = field(default_factory=dict)  # such as precision and truncated sources
    environment: Settings = field(default_factory=dict)
