"""The rows of one batch as they grow, fork and end, and the rule that extends them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from drg.decoding.decoder import Decoder
from drg.decoding.session import Paths, Prompt, Session, Sizes
from drg.decoding.workspace import Workspace, round_up
from drg.metrics.cider import UNWEIGHTED, Cider

# Edits the log-probabilities [n, vocabulary] that follow token ids [n, length], as a transformers
# `LogitsProcessor` does. The ids are what the decoder has read: for a causal model, prompt and all.
type Processor = Callable[[Tensor, Tensor], Tensor]


UNWRITTEN = -1
_FEW_ROWS = 64  # a GPU is no faster with fewer


@dataclass(frozen=True)
class Rules:
    """What every decoder obeys."""

    decoder: Decoder
    steps: int
    ends: tuple[int, ...]
    banned: tuple[int, ...] = ()
    cider: Cider = UNWEIGHTED  # with the training targets' document frequencies, if known
    processors: tuple[Processor, ...] = ()

    def __post_init__(self) -> None:
        if self.decoder.min_new_tokens > self.steps:
            problem = f"must be at most the longest output, {self.steps} tokens"
            raise self.decoder.error("min_new_tokens", problem)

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
