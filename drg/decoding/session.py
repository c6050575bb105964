"""What the decoding engine needs of a model.

Every sample of a batch has `width` rows, one for each branch of its search, and they never move:
row `sample * width + branch`. A step works on a list of them, its `Paths`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from drg.decoding.workspace import Workspace

# Token ids, or the digests of a study's images.
type Prompt = tuple[Any, ...]


class Sizes(NamedTuple):
    """The room that each sample of a batch needs."""

    prompt: int  # at least the longest prompt's length
    width: int  # branches
    steps: int  # tokens in an output
    probes: int  # rival tokens that a row tries before it keeps one, or 0


class Paths(NamedTuple):
    """The rows of one step, and where their earlier tokens were written."""

    rows: Tensor
    sample: Tensor  # of each of these rows
    branch: Tensor
    width: int
    # For all the batch's rows, [rows, steps]: the branch that wrote each token of the output.
    ancestors: Tensor
    ended: Tensor  # for all the batch's rows. Nothing is read of what an ended row computes.
    depth: Tensor  # [1]: how many tokens of each output the model has read
    reach: int  # above `depth`. A static step knows no more than this on the host.

    @classmethod
    def of_prompts(cls, count: int, device: torch.device) -> "Paths":
        """One row for each sample, before any output."""
        rows = torch.arange(count, device=device)
        zeros = torch.zeros_like(rows)
        return cls(rows, rows, zeros, 1, zeros[:, None], zeros.bool(), zeros[:1], 1)


class Session(ABC):
    """A model that has read a batch's prompts. What it keeps between steps is in the workspace."""

    leads: Sequence[Sequence[int]]  # the tokens that each output follows in the decoder
    hidden: Tensor  # [samples, n, size]: the last state of each lead or, for probes, all of them

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor:
        """Float32 [rows, vocabulary] for states [rows, size]. The caller may overwrite them."""

    def directions(self, hidden: Tensor) -> Tensor:
        """Unit vectors. A trained model's states are often nearly parallel, so in float32."""
        return functional.normalize(hidden.float(), dim=-1)

    def select(self, samples: Tensor) -> None:  # noqa: B027
        """Take note of the sample behind each row of the next steps."""

    @abstractmethod
    def extend(self, paths: Paths, tokens: Tensor) -> Tensor:
        """Read each row's next token [rows, 1], or its probes. Return [rows, tokens, size]."""

    @abstractmethod
    def commit(self, paths: Paths, picks: Tensor) -> None:
        """Keep one of the latest probes in each row. `picks` index them as one flat list."""


class Predictor(Protocol):
    """A model that is ready to decode."""

    @property
    def device(self) -> torch.device: ...

    def sample_bytes(self, prompt: Prompt, sizes: Sizes) -> int:
        """Roughly the memory that one sample takes."""

    def open(self, prompts: Sequence[Prompt], sizes: Sizes, workspace: Workspace) -> Session:
        """Read the prompts, longest first."""

    def refresh(self) -> None:
        """Catch up with weights that training has changed."""
