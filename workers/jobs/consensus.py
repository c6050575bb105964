"""A trial that picks among the stored outputs of others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from drg.decoding import Consensus
from workers.ids import content_id
from workers.jobs.base import DRIVER, Context, Job, Resources
from workers.jobs.baselines import OutputsBySplit
from workers.jobs.decode import Decode, TrialOutputs


class Votes(NamedTuple):
    outputs: Sequence[OutputsBySplit]  # of each voter
    weights: str  # stands for all the weights that wrote them


@dataclass(frozen=True)
class Vote(Job[Votes, TrialOutputs]):
    """Its model is only a list of members, as an ensemble's is, and has no checkpoint."""

    kind = "consensus"
    plural = "consensus trials"
    settings: Consensus
    voters: tuple[str, ...]
    member_ids: tuple[str, ...]  # the trainings behind them

    @classmethod
    def of(cls, settings: Consensus, trials: Sequence[Decode], baselines: Sequence[str]) -> Self:
        # Ties go to the first voter, which must not depend on the order of the grid.
        voters = (*sorted(trial.id for trial in trials), *sorted(baselines))
        members = {key for t in trials for key in t.model.member_ids or [t.model.id]}
        key = content_id("trial", settings.identity(), voters)
        return cls(key, settings, voters, tuple(sorted(members)))

    @property
    def model_id(self) -> str:
        return content_id("model", self.voters)

    @property
    def needs(self) -> tuple[str, ...]:
        return self.voters

    @property
    def resources(self) -> Resources:
        scorer = self.settings.scorer
        return Resources() if scorer and "gpu" in scorer.metric.needs else Resources(DRIVER)

    def run(self, context: Context, inputs: Votes) -> TrialOutputs:
        data = context.workspace.data
        train = [sample.target for sample in data.train]
        votes = {
            name: list(zip(*(voter[name] for voter in inputs.outputs), strict=True))
            for name in data.splits
        }
        outputs = {name: self.settings.agreed(each, train) for name, each in votes.items()}
        candidates = {name: [list(dict.fromkeys(v)) for v in each] for name, each in votes.items()}
        return TrialOutputs(outputs, candidates, inputs.weights, details={"voters": self.voters})
