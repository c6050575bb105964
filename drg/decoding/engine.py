"""The one decoding loop, for every model family and decoder."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from drg.decoding.processors import penalise_trigrams, process
from drg.decoding.search import Rules, Search
from drg.decoding.session import Predictor, Prompt, Sizes
from drg.decoding.strategy import Strategy
from drg.decoding.workspace import Workspace
from drg.errors import DrgError

# Looking for finished rows waits for a GPU, so there it is done once in this many steps.
STRIDE = 8
# A static step reads the columns of this many steps, or of the next power of two that it needs.
_LEAST_REACH = 32


def sizes_of(rules: Rules, prompt: int) -> Sizes:
    return Sizes(prompt, rules.decoder.width, rules.steps, rules.decoder.probes)


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """For a frozen model, which has its precision already, whatever the caller's context says."""
    with torch.inference_mode(), torch.autocast(device.type, enabled=False):
        yield


def search_batch(
    predictor: Predictor,
    prompts: Sequence[Prompt],
    rules: Rules,
    workspace: Workspace | None = None,
) -> Strategy:
    """Run a strategy over prompts, longest first. Read it before reusing the workspace."""
    workspace = workspace or Workspace(predictor.device, may_wait=bool(rules.processors))
    columns = workspace.begin((predictor, rules, len(prompts)), len(prompts[0]))
    sizes = sizes_of(rules, columns)
    search = Search(predictor.open(prompts, sizes, workspace), prompts, rules, sizes, workspace)
    strategy = rules.decoder.strategy(search)
    step = _Step(strategy)
    numbers = torch.arange(rules.steps, device=predictor.device)[:, None]
    for done in range(1, rules.steps + 1):
        reach = max(_LEAST_REACH, 1 << (done - 1).bit_length()) if workspace.static else done
        run = partial(step, reach=min(reach, rules.steps), first=done == 1)
        if done == 1:
            run(rows=search.active, number=numbers[0])
        else:
            workspace.run(reach, run, rows=search.active, number=numbers[done - 1])
        if (not workspace.static or done % STRIDE == 0) and not strategy.goes_on(done):
            break
    if not step.checksum.isfinite():
        raise DrgError("the model's outputs are not finite; decode with precision float32")
    return strategy


class _Step:
    """Writes one token in each of some rows."""

    def __init__(self, strategy: Strategy) -> None:
        self.strategy = strategy
        self.search = search = strategy.search
        self.banned = search.workspace.copy(torch.tensor(search.rules.banned, dtype=torch.long))
        # Of one logit a row and step. An overflow anywhere in the model reaches all of a row's.
        self.checksum = search.workspace.full(value=0, dtype=torch.float32)

    def __call__(self, rows: Tensor, number: Tensor, *, reach: int, first: bool) -> None:
        search, session = self.search, self.search.session
        search.enter(rows, number, reach)
        hidden = session.hidden[search.sample, -1] if first else self.strategy.hidden()
        scores = session.logits(hidden)
        self.checksum.add_(scores.detach()[:, 0].sum())
        search.append(self.strategy.choose(self._adjusted(scores)))

    def _adjusted(self, scores: Tensor) -> Tensor:
        search, rules, decoder = self.search, self.search.rules, self.search.rules.decoder
        if rules.banned:
            scores.index_fill_(1, self.banned, -math.inf)
        if decoder.min_new_tokens:
            early = search.step < decoder.min_new_tokens
            scores[:, search.ends] = scores[:, search.ends].masked_fill_(early, -math.inf)
        if self.strategy.normalised or rules.processors:
            scores = scores.log_softmax(1)
        if decoder.trigram_penalty:
            written = search.tokens[search.rows, : search.reach]
            penalise_trigrams(scores, written, search.step, decoder.trigram_penalty)
        if rules.processors:
            process(search, scores)
        return scores
