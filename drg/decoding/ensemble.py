"""Several models that decode as one, by the mean of their probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from drg.decoding.session import Paths, Predictor, Prompt, Session, Sizes
from drg.decoding.workspace import Workspace


@dataclass(frozen=True)
class EnsemblePredictor:
    members: Sequence[Predictor]

    @property
    def device(self) -> torch.device:
        return self.members[0].device

    def sample_bytes(self, prompt: Prompt, sizes: Sizes) -> int:
        return sum(member.sample_bytes(prompt, sizes) for member in self.members)

    def open(self, prompts: Sequence[Prompt], sizes: Sizes, workspace: Workspace) -> Session:
        return EnsembleSession([member.open(prompts, sizes, workspace) for member in self.members])

    def refresh(self) -> None:
        for member in self.members:
            member.refresh()


class EnsembleSession(Session):
    """Its hidden state is the members', side by side."""

    def __init__(self, members: Sequence[Session]) -> None:
        self.members = members
        self.leads = members[0].leads
        self.hidden = torch.cat([member.hidden for member in members], -1)
        self._sizes = [member.hidden.size(-1) for member in members]

    def logits(self, hidden: Tensor) -> Tensor:
        parts = zip(self.members, hidden.split(self._sizes, -1), strict=True)
        first, *others = (member.logits(part.contiguous()).softmax(1) for member, part in parts)
        # An impossible token gets a finite score, since an infinite one means an overflow.
        return sum(others, first).clamp_(min=torch.finfo(first.dtype).tiny).log_()

    def directions(self, hidden: Tensor) -> Tensor:
        """The dot product of two such vectors is the mean of the members' cosines."""
        parts = zip(self.members, hidden.split(self._sizes, -1), strict=True)
        joined = torch.cat([member.directions(part) for member, part in parts], -1)
        return functional.normalize(joined, dim=-1)

    def select(self, samples: Tensor) -> None:
        for member in self.members:
            member.select(samples)

    def extend(self, paths: Paths, tokens: Tensor) -> Tensor:
        return torch.cat([member.extend(paths, tokens) for member in self.members], -1)

    def commit(self, paths: Paths, picks: Tensor) -> None:
        for member in self.members:
            member.commit(paths, picks)
