"""A trial that picks among the stored outputs of others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from drg.baselines import shuffled
from drg.decoding import Consensus
from workers.ids import content_id
from workers.jobs.base import DRIVER, Context, Job, Resources
from workers.jobs.baselines import Baseline, Nearest, OutputsBySplit, Shuffled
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


@dataclass(frozen=True)
class ShuffledVote(Baseline):
    """A vote among its voters' outputs for shuffled images, so that the text stays."""

    kind = Vote.kind  # so it is given its voters' outputs
    plural = Vote.plural
    name = Shuffled.name
    vote: Vote
    voters: tuple[str, ...]
    by_image: frozenset[str]  # the voters that have no shuffled outputs stored

    @classmethod
    def of(cls, vote: Vote, baselines: Sequence[Baseline]) -> Self:
        controls = {baseline.parent_id: baseline.id for baseline in baselines}
        voters = tuple(controls.get(voter, voter) for voter in vote.voters)
        by_image = frozenset(b.id for b in baselines if isinstance(b, Nearest) and b.features)
        return cls(content_id("shuffled vote", vote.id, voters), vote, voters, by_image)

    @property
    def model_id(self) -> str:
        return self.vote.model_id

    @property
    def parent_id(self) -> str:
        return self.vote.id

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.vote.id, *self.voters)

    @property
    def resources(self) -> Resources:
        return self.vote.resources

    def run(self, context: Context, inputs: Votes) -> TrialOutputs:
        splits = context.workspace.data.splits
        outputs = [
            {name: shuffled(own[name], split) for name, split in splits.items()}
            if voter in self.by_image
            else own
            for voter, own in zip(self.voters, inputs.outputs, strict=True)
        ]
        agreed = self.vote.run(context, inputs._replace(outputs=outputs))
        return TrialOutputs(agreed.outputs, weights=inputs.weights)
