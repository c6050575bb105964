"""Decoding with a transformer, whose keys and values are kept in a `Cache`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from drg.decoding.cache import Cache, View, attend_short, output_columns
from drg.decoding.session import Paths, Prompt, Session, Sizes
from drg.decoding.workspace import Workspace
from drg.models.frozen import refresh
from drg.models.text.attention import Attention, Heads
from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.stacks import Source
from drg.models.text.trunk import Trunk

# Elements in a hidden state while prompts are read: within the CPU's cache, or filling a GPU.
_CHUNK = {"cpu": 2**18, "cuda": 2**25}
# Up to this many tokens times a head's size, compiled loops beat the CPU's matrix products.
_SHORT = 2048
_LEAST_SHARED = 16  # tokens
_LOGIT_BYTES = 16  # a logit, its probability, and a decoder's work on them


@dataclass(frozen=True)
class TextPredictor:
    trunk: Trunk | Seq2SeqTrunk

    @property
    def device(self) -> torch.device:
        return self.trunk.device

    def sample_bytes(self, prompt: Prompt, sizes: Sizes) -> int:
        config, item = self.trunk.config, self.trunk.dtype.itemsize
        width, heads = config.hidden_size, config.num_attention_heads
        head = getattr(config, "head_dim", None) or width // heads
        keys = (getattr(config, "num_key_value_heads", None) or heads) * head
        tokens = sizes.width * max(1, sizes.probes)
        column = 2 * self.trunk.layers * keys * item + 2 * heads * tokens  # the cache, and masks
        column += 8 * width if sizes.probes else 0  # the context of contrastive search
        step = sizes.width * _LOGIT_BYTES * config.vocab_size + 16 * tokens * width * item
        return int(column * (sizes.prompt + output_columns(sizes)) + step)

    def open(self, prompts: Sequence[Prompt], sizes: Sizes, workspace: Workspace) -> Session:
        workspace.capturable &= self.trunk.capturable
        if isinstance(self.trunk, Trunk):
            return CausalSession(self.trunk, prompts, sizes, workspace)
        return Seq2SeqSession(self.trunk, prompts, sizes, workspace)

    def refresh(self) -> None:
        refresh(self.trunk)


class _Chunk(NamedTuple):
    """Prompts to read at once. Padding repeats a prompt's last position, which is within range."""

    first: int  # the number of the first
    tokens: Tensor
    positions: Tensor
    regions: Tensor | None


def _chunks(prompts: Sequence[Prompt], trunk: Trunk | Seq2SeqTrunk) -> Iterator[_Chunk]:
    lengths = np.array([len(prompt) for prompt in prompts])[:, None]
    columns = np.arange(len(prompts[0]))
    tokens = np.zeros((len(prompts), len(columns)), np.int64)
    tokens[columns < lengths] = np.fromiter(chain.from_iterable(prompts), np.int64)
    regions = None
    if trunk.regions:
        maps = trunk.regions.gather(prompts, tokens, len(prompts))
        regions = trunk.regions(torch.from_numpy(maps).to(trunk.device))
    both = torch.from_numpy(np.stack([tokens, np.minimum(columns, lengths - 1)])).to(trunk.device)
    budget = _CHUNK.get(trunk.device.type, _CHUNK["cpu"]) // trunk.config.hidden_size
    first = 0
    while first < len(prompts):
        length = len(prompts[first])
        rows = slice(first, first + max(1, budget // length))
        yield _Chunk(first, both[0, rows, :length], both[1, rows, :length], regions)
        first = rows.stop


def _shared_length(prompts: Sequence[Prompt]) -> int:
    """The tokens that all prompts start with, if reading them only once is worth a pass."""
    first, last = min(prompts), max(prompts)
    most = min(map(len, prompts)) - 1  # each must read a token of its own, to predict from
    shared = next((place for place in range(most) if first[place] != last[place]), most)
    return shared if shared >= _LEAST_SHARED and len(prompts) > 1 else 0


class _CachedSession(Session):
    def __init__(
        self,
        trunk: Trunk | Seq2SeqTrunk,
        leads: Sequence[Prompt],
        start: int,
        sizes: Sizes,
        workspace: Workspace,
    ) -> None:
        self.leads = leads
        self._logits = trunk.logits
        lengths = [len(lead) for lead in leads]
        self.cache = Cache(workspace, trunk.layers, lengths, start, output_columns(sizes))

    def logits(self, hidden: Tensor) -> Tensor:
        return self._logits(hidden)

    def select(self, samples: Tensor) -> None:
        self._lead_lengths = self.cache.lengths[samples, None]

    def commit(self, paths: Paths, picks: Tensor) -> None:
        self._latest.commit(paths, picks)

    def _reading(self, first: int, positions: Tensor) -> Attention:
        """Attention within the leads from `first` on, which keeps their keys and values."""

        def attention(heads: Heads) -> Tensor:
            self.cache.fill(heads.layer, first, heads.key, heads.value)
            return self._within(heads, positions + 1)

        return attention

    def _within(self, heads: Heads, counts: Tensor | None, bias: Tensor | None = None) -> Tensor:
        """`heads.attend(bias)`. If that only shows each query its first keys, `counts` says so."""
        short = heads.key.size(2) * heads.key.size(3) <= _SHORT
        if counts is not None and short and self.cache.is_compiled(heads.key):
            return attend_short(heads.query, heads.key, heads.value, counts, heads.scale)
        return heads.attend(bias)

    def _extending(
        self, paths: Paths, tokens: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Attention]:
        """The positions of new tokens, and their attention to the cache, which they join."""
        self._latest: View = self.cache.view(paths, tokens.size(1), bias)

        def attention(heads: Heads) -> Tensor:
            self._latest.write(heads.layer, heads.key, heads.value)
            return self._latest.attend(heads.layer, heads.query, heads.scale)

        return (self._lead_lengths + paths.depth).expand_as(tokens), attention


class CausalSession(_CachedSession):
    def __init__(
        self, trunk: Trunk, prompts: Sequence[Prompt], sizes: Sizes, workspace: Workspace
    ) -> None:
        super().__init__(trunk, prompts, sizes.prompt, sizes, workspace)
        self.trunk = trunk
        self._shared = shared = 0 if trunk.regions else _shared_length(prompts)
        self._prefix: list[Heads] = []  # by layer
        if shared:
            ((_, tokens, positions, _),) = _chunks([prompts[0][:shared]], trunk)
            self._prefix_states = trunk(tokens, positions, self._keep_prefix)
            prompts = [prompt[shared:] for prompt in prompts]
        self.hidden = torch.cat([self._read(chunk, sizes) for chunk in _chunks(prompts, trunk)])

    def _keep_prefix(self, heads: Heads) -> Tensor:
        self._prefix.append(heads)
        return heads.attend()

    def _after_prefix(self, first: int, length: int) -> Attention:
        """As `_reading`, for the `length` tokens that follow the prefix in each prompt."""
        bias = torch.full((length, self._shared + length), -math.inf, device=self.trunk.device)
        bias.triu_(self._shared + 1)

        def attention(heads: Heads) -> Tensor:
            prefix = self._prefix[heads.layer]
            key, value = (
                torch.cat([shared.expand(len(own), -1, -1, -1), own], 2)
                for shared, own in ((prefix.key, heads.key), (prefix.value, heads.value))
            )
            self.cache.fill(heads.layer, first, key, value)
            return heads._replace(key=key, value=value).attend(bias)

        return attention

    def _read(self, chunk: _Chunk, sizes: Sizes) -> Tensor:
        first, tokens, positions, regions = chunk
        (count, length), shared = tokens.shape, self._shared
        starts = torch.arange(0, count * length, length, device=tokens.device)[:, None]
        attention = self._after_prefix(first, length) if shared else self._reading(first, positions)
        run = partial(self.trunk, tokens, positions + shared, attention, regions=regions)
        if not sizes.probes:
            lasts: Tensor = run((starts + positions[:, -1:]).flatten())
            return lasts[:, None]
        # As many states as the cache has columns for a prompt: the last one fills them up.
        columns = torch.arange(sizes.prompt - shared, device=tokens.device).minimum(
            positions[:, -1:]
        )
        states: Tensor = (
            run().index_select(0, (starts + columns).flatten()).view(*columns.shape, -1)
        )
        return (
            torch.cat([self._prefix_states.expand(count, -1, -1), states], 1) if shared else states
        )

    def extend(self, paths: Paths, tokens: Tensor) -> Tensor:
        hidden: Tensor = self.trunk(tokens, *self._extending(paths, tokens))
        return hidden.view(*tokens.shape, -1)


class Seq2SeqSession(_CachedSession):
    """A second cache has the decoder's keys and values for the encoder's states."""

    def __init__(
        self, trunk: Seq2SeqTrunk, prompts: Sequence[Prompt], sizes: Sizes, workspace: Workspace
    ) -> None:
        count, device = len(prompts), trunk.device
        super().__init__(trunk, [trunk.lead] * count, len(trunk.lead), sizes, workspace)
        self.trunk = trunk
        lengths = [len(prompt) for prompt in prompts]
        self.source = Cache(workspace, trunk.layers, lengths, sizes.prompt, 0)
        for chunk in _chunks(prompts, trunk):
            self._encode(chunk)
        tokens = torch.tensor(trunk.lead, device=device).expand(count, -1)
        positions = torch.arange(len(trunk.lead), device=device).expand(count, -1)
        source = self._source(Paths.of_prompts(count, device))
        self.hidden = trunk.decoder(tokens, positions, self._reading(0, positions), source)

    def _encode(self, chunk: _Chunk) -> None:
        first, tokens, positions, regions = chunk
        padding = torch.arange(tokens.size(1), device=tokens.device) > positions
        bias = self.trunk.source_bias(torch.where(padding, -math.inf, 0.0)[:, None, None])
        counts = None if self.trunk.encoder.has_distances else positions[:, -1:] + 1
        states = self.trunk.encoder(
            tokens, positions, lambda h: self._within(h, counts, bias), regions=regions
        )
        for layer, pair in enumerate(self.trunk.decoder.project_source(states)):
            self.source.fill(layer, first, *pair)

    def _source(self, paths: Paths) -> Source:
        return self.source.view(paths).attend

    def extend(self, paths: Paths, tokens: Tensor) -> Tensor:
        decoder, bias = self.trunk.decoder, None
        if decoder.has_distances:
            steps = self.cache.steps_of(paths)
            bias = decoder.distances(paths.depth, steps)[:, 0]
        hidden: Tensor = decoder(tokens, *self._extending(paths, tokens, bias), self._source(paths))
        return hidden
