"""Decoding on the plain path: with the model's own cache, or by reading everything again."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from drg.decoding.session import Paths, Prompt, Session, Sizes
from drg.decoding.workspace import Workspace
from drg.hardware import upload
from drg.models.frozen import refresh
from drg.models.text.packing import lengths_of
from drg.models.text.plain import PlainTrunk, rectangle


@dataclass(frozen=True)
class PlainPredictor:
    trunk: PlainTrunk
    cached: bool = False  # whether the model's cache is known to give the same logits

    @property
    def device(self) -> torch.device:
        return self.trunk.device

    def sample_bytes(self, prompt: Prompt, sizes: Sizes) -> int:
        config = self.trunk.config
        layers, width = getattr(config, "num_hidden_layers", 1), getattr(config, "hidden_size", 1)
        token = (3 * layers + 16) * width + (0 if self.cached else config.vocab_size)
        row = (sizes.prompt + sizes.steps) * token + 4 * config.vocab_size
        return int(4 * row * sizes.width * max(1, sizes.probes))

    def open(self, prompts: Sequence[Prompt], sizes: Sizes, workspace: Workspace) -> Session:
        workspace.capturable = False
        return (_Cached if self.cached else _Rereading)(self.trunk, prompts, sizes)

    def refresh(self) -> None:
        refresh(self.trunk)


class _PlainSession(Session):
    """Each call of the model has a slot for every token that it reads, which later ones continue.

    A hidden state ends with the number of its slot, where its logits are found.
    """

    def __init__(self, trunk: PlainTrunk, prompts: Sequence[Prompt], sizes: Sizes) -> None:
        self.trunk, self.prompts = trunk, prompts
        self.leads = [trunk.lead] * len(prompts) if trunk.sees_ahead else prompts
        self._lengths = torch.from_numpy(lengths_of(self.leads)).to(trunk.device)
        self._samples = torch.arange(len(prompts), device=trunk.device)  # of each slot
        self._slots = self._samples.repeat_interleave(sizes.width)  # that each row wrote last
        self._fresh = True
        states, lasts, self._logits = self._read()
        # Probes need a state for each of the cache's columns: the last one fills them up.
        count = (len(trunk.lead) or sizes.prompt) if sizes.probes else 1
        ahead = (self._lengths[:, None] - 1 - torch.arange(count, device=trunk.device)).clamp(min=0)
        columns = lasts[:, None] - ahead * bool(sizes.probes)
        self.hidden = self._numbered(states[self._samples[:, None], columns])

    @abstractmethod
    def _read(self) -> tuple[Tensor, Tensor, Tensor]:
        """The leads' states, the column of each one's last, and the logits there."""

    @abstractmethod
    def _advance(self, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The states and logits of tokens [slots, 1] that continue the last call's `parents`."""

    def logits(self, hidden: Tensor) -> Tensor:
        # A row that has ended may name a slot of an earlier call.
        return self._logits[hidden[:, -1].long().clamp(max=len(self._logits) - 1)].float()

    def directions(self, hidden: Tensor) -> Tensor:
        self.trunk.checked(hidden[..., :-1])
        return super().directions(torch.nn.functional.pad(hidden[..., :-1], (0, 1)))

    def extend(self, paths: Paths, tokens: Tensor) -> Tensor:
        writers = paths.rows
        if not self._fresh:
            writers = paths.sample * paths.width + paths.ancestors[paths.rows, paths.depth - 1]
        parents = self._slots[writers].repeat_interleave(tokens.size(1))
        self._samples, self._fresh = self._samples[parents], False
        states, self._logits = self._advance(parents, tokens.reshape(-1, 1))
        self.commit(paths, torch.arange(len(tokens), device=tokens.device) * tokens.size(1))
        return self._numbered(states[:, None]).view(*tokens.shape, -1)

    def commit(self, paths: Paths, picks: Tensor) -> None:
        self._slots.zero_()[paths.rows] = picks

    def _numbered(self, states: Tensor) -> Tensor:
        numbers = torch.arange(len(states), dtype=torch.float32, device=states.device)
        return torch.cat([states.float(), numbers[:, None, None].expand(-1, states.size(1), 1)], 2)


class _Rereading(_PlainSession):
    """Right for every causal model, at the cost of a whole pass for each token."""

    def _read(self) -> tuple[Tensor, Tensor, Tensor]:
        self._outputs = self._samples.new_empty(len(self._samples), 0)
        return self._run()

    def _advance(self, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        self._outputs = torch.cat([self._outputs[parents], tokens], 1)
        states, lasts, logits = self._run()
        return states[torch.arange(len(lasts), device=lasts.device), lasts], logits

    def _run(self) -> tuple[Tensor, Tensor, Tensor]:
        prompts = [self.prompts[sample] for sample in self._samples.tolist()]
        stream = self.trunk.pack(prompts, self._outputs.tolist())
        lasts = self._lengths[self._samples] + self._outputs.size(1) - 1
        behind = lasts - lasts.max() - 1
        tensors = upload(stream.arrays, self.trunk.device)
        states, logits, _ = self.trunk.run_rows(tensors, stream.layout, -int(behind.min()))
        return states, lasts, logits[torch.arange(len(lasts), device=lasts.device), behind]


class _Cached(_PlainSession):
    """As transformers' `generate` calls a model: a causal one's prompts are padded on the left."""

    def _read(self) -> tuple[Tensor, Tensor, Tensor]:
        trunk = self.trunk
        tokens, mask = rectangle(self.prompts, left=not trunk.sees_ahead)
        arrays = {"input_ids": tokens, "attention_mask": mask.astype(tokens.dtype)}
        inputs = upload(arrays | trunk.extras(self.prompts, mask), trunk.device)
        self._mask = inputs["attention_mask"]
        if trunk.sees_ahead:
            inputs["decoder_input_ids"] = torch.tensor(self.leads, device=trunk.device)
        else:
            inputs["position_ids"] = (self._mask.cumsum(1) - 1).clamp(min=0)
        states, logits, output = trunk.forward(inputs, 1, cache=True)
        self._cache, self._source = (
            output[self.trunk.cache_key],
            output.get("encoder_last_hidden_state"),
        )
        return states, torch.full_like(self._samples, states.size(1) - 1), logits[:, -1]

    def _advance(self, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        if not parents.equal(torch.arange(len(self._mask), device=parents.device)):
            self._cache.reorder_cache(parents)
            self._mask = self._mask[parents]
            self._source = None if self._source is None else self._source[parents]
        inputs: dict[str, Any]
        if self.trunk.sees_ahead:
            source = BaseModelOutput(last_hidden_state=self._source)
            inputs = {"decoder_input_ids": tokens, "encoder_outputs": source}
        else:
            inputs = {"input_ids": tokens, "position_ids": self._mask.sum(1, keepdim=True)}
            self._mask = torch.cat([self._mask, torch.ones_like(tokens)], 1)
        inputs |= {"attention_mask": self._mask, self.trunk.cache_key: self._cache}
        states, logits, output = self.trunk.forward(inputs, 1, cache=True)
        self._cache = output[self.trunk.cache_key]
        return states[:, -1], logits[:, -1]
