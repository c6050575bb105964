"""The rows of one batch as they grow, fork and end, and the rule that extends them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import torch
from torch import Tensor

from drg.decoding.session import Paths, Prompt, Session, Sizes
from drg.decoding.workspace import Workspace, round_up
from drg.metrics.cider import UNWEIGHTED, Cider
from drg.settings import DecodeSettings

# Edits the log-probabilities [n, vocabulary] that follow token ids [n, length], as a transformers
# `LogitsProcessor` does. The ids are what the decoder has read: for a causal model, prompt and all.
Processor: TypeAlias = Callable[[Tensor, Tensor], Tensor]
# Given one sample's finished candidates, without end markers, the index of the one to keep.
Picker: TypeAlias = Callable[[list[list[int]]], int]

UNWRITTEN = -1
_FEW_ROWS = 64  # a GPU is no faster with fewer


@dataclass(frozen=True)
class Rules:
    """What every decoder obeys."""

    settings: DecodeSettings
    steps: int
    ends: tuple[int, ...]
    banned: tuple[int, ...] = ()
    cider: Cider = UNWEIGHTED  # with the training targets' document frequencies, if known
    processors: tuple[Processor, ...] = ()
    picker: Picker | None = None  # in place of the decoder's own choice

    def __post_init__(self) -> None:
        if self.settings.min_new_tokens > self.steps:
            problem = f"must be at most the longest output, {self.steps} tokens"
            raise self.settings.error("min_new_tokens", problem)

    def closed(self, output: list[int]) -> list[int]:
        """An output with its end marker back on, unless it ran out of steps."""
        return [*output, self.ends[0]] if len(output) < self.steps else output


class Search:
    """Its tables have an entry for every row of the batch. A step works on `rows` alone."""

    # These describe the step that is running, and mean nothing between steps.
    rows: Tensor
    sample: Tensor  # of each of those rows
    branch: Tensor
    step: Tensor  # [1]: the tokens in each output so far
    reach: int  # above `step`

    def __init__(
        self,
        session: Session,
        prompts: Sequence[Prompt],
        rules: Rules,
        sizes: Sizes,
        workspace: Workspace,
    ) -> None:
        self.session = session
        self.prompts = prompts
        self.rules = rules
        self.sizes = sizes
        self.workspace = workspace
        self.size = len(prompts) * sizes.width
        self.ends = workspace.copy(torch.tensor(rules.ends, dtype=torch.long))
        self.ended = self.table(value=False, dtype=torch.bool)
        # A row that has ended may go on writing, which `branches` cuts off.
        self.tokens = self.table(sizes.steps, value=UNWRITTEN, dtype=torch.long)
        self.active = torch.arange(self.size, device=workspace.device)  # the next step's rows
        self.ancestors = workspace.copy((self.active % sizes.width)[:, None].expand_as(self.tokens))
        self._selected: Tensor | None = None

    def table(self, *columns: int, value: float, dtype: torch.dtype = torch.float32) -> Tensor:
        """A tensor with an entry for every row. Strategies keep their state in these."""
        return self.workspace.full(self.size, *columns, value=value, dtype=dtype)

    def by_sample(self, table: Tensor) -> Tensor:
        """A view as [samples, width]."""
        return table.view(-1, self.sizes.width)

    def enter(self, rows: Tensor, step: Tensor, reach: int) -> None:
        self.step, self.reach = step, reach
        # A graph must hold this work, since its next replay may be for other rows.
        if rows is not self._selected or self.workspace.replays:
            self.rows = self._selected = rows
            self.sample, self.branch = rows // self.sizes.width, rows % self.sizes.width
            self.session.select(self.sample)

    def paths(self, depth: Tensor) -> Paths:
        rows = self.rows, self.sample, self.branch, self.sizes.width
        return Paths(*rows, self.ancestors, self.ended, depth, self.reach)

    def follow(self, parents: Tensor) -> None:
        """Let each row continue the output of a row of the same sample."""
        rows, steps = self.rows, torch.arange(self.reach, device=parents.device)
        tokens, ancestors = self.tokens[:, : self.reach], self.ancestors[:, : self.reach]
        inherited = ancestors.index_select(0, parents)
        ancestors[rows] = inherited.where(steps < self.step, self.branch[:, None])
        tokens[rows] = tokens.index_select(0, parents)
        self.ended[rows] = self.ended[parents]

    def append(self, tokens: Tensor) -> None:
        self.tokens[self.rows, self.step] = tokens
        self.ended[self.rows] |= (tokens[:, None] == self.ends).any(1)

    def narrow(self, needed: Tensor, group: int = 1, *, grown: bool = False) -> bool:
        """Leave rows out of the next steps, and say whether any is needed. This waits for a GPU.

        Some that are not needed stay, since every new number of rows costs a CUDA graph, or a
        kernel in oneDNN. Rows are needed in whole groups, and never again unless `grown`.
        """
        count = int(needed.sum()) // group
        if self.workspace.static:
            size = max(1 << (count - 1).bit_length(), _FEW_ROWS // group)
        else:
            size = round_up(count, 1 << max(0, count.bit_length() - 4))  # an eighth more at most
        if count and (grown or size * group < len(self.active)):
            self.active = needed.argsort(descending=True, stable=True)[: size * group]
        return count > 0

    def branches(self) -> list[list[list[int]]]:
        """Each sample's outputs by branch, without their end markers."""
        tokens = self.tokens.cpu().numpy()
        over = np.any([tokens == mark for mark in (UNWRITTEN, *self.rules.ends)], axis=0)
        lengths = np.where(over.any(1), over.argmax(1), self.sizes.steps).tolist()
        outputs = [row[:length].tolist() for row, length in zip(tokens, lengths, strict=True)]
        width = self.sizes.width
        return [outputs[first : first + width] for first in range(0, self.size, width)]


class Strategy(ABC):
    """One decoder at work on one batch.

    On a GPU, `hidden` and `choose` are captured in a CUDA graph, under the rules of `drg.graphs`.
    """

    # Without this, `choose` gets logits in place of log-probabilities, which saves a softmax.
    normalised: ClassVar[bool] = True
    # Whether users are shown the branches that were not chosen.
    shows_branches: ClassVar[bool] = False

    def __init__(self, search: Search) -> None:
        self.search = search
        self.settings = search.rules.settings

    @classmethod
    def width(cls, settings: DecodeSettings) -> int:
        """The most branches that a sample can have."""
        return 1

    @classmethod
    def probes(cls, settings: DecodeSettings) -> int:
        """How many tokens a row has the model try, before it keeps one."""
        return 0

    def hidden(self) -> Tensor:
        """The rows' last hidden states, at any step but the first."""
        search, before = self.search, self.search.step - 1
        latest = search.tokens[search.rows, before][:, None].clamp_(min=0)
        return search.session.extend(search.paths(before), latest)[:, 0]

    @abstractmethod
    def choose(self, scores: Tensor) -> Tensor:
        """The next token of each row, given scores [rows, vocabulary]."""

    def goes_on(self, step: int) -> bool:
        """Between steps: leave out the rows that are done, and say whether any is not."""
        return self.search.narrow(~self.search.ended)

    def candidates(self) -> list[list[list[int]]]:
        """At the end: each sample's outputs."""
        return self.search.branches()

    def unsettled(self) -> list[int]:
        """At the end: the samples to decode again, since static steps were not enough for them."""
        return []

    @classmethod
    def best(cls, found: list[list[list[int]]], rules: Rules) -> list[int]:
        """For each sample's candidates, the one to keep."""
        return [0] * len(found)
