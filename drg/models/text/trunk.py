"""A stock transformers causal LM, run with an attention pattern of our choice.

One function is registered through `AttentionInterface`. It hands each layer's queries, keys and
values to the `Attention` of the current pass: packed sequences, or a decoding cache.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from drg.decoding.session import Prompt
from drg.models.frozen import freeze
from drg.models.limits import max_tokens
from drg.models.modules import swap, twin
from drg.models.text.attention import Attention, Heads
from drg.models.text.base import FastTrunk, faster
from drg.models.text.packing import Grouping, Groups, Indices, Shape, Stream, lengths_of, pack
from drg.models.text.regions import embed


@dataclass
class _Pass:
    attention: Attention
    wanted: Tensor | None
    layers: int = 0


_PASS: ContextVar[_Pass] = ContextVar("pass")


def _dispatch(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    **options: Any,
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(options.get(o) is not None for o in ("softcap", "s_aux")):
        raise NotImplementedError("its attention is not plain softmax attention")
    current = _PASS.get()
    scale = query.size(-1) ** -0.5 if scaling is None else scaling
    # Under autocast, rotary embeddings hand back float32 queries and keys.
    heads = Heads(current.layers, query.to(value.dtype), key.to(value.dtype), value, scale, dropout)
    current.layers += 1
    return current.attention(heads), None


AttentionInterface.register("drg", _dispatch)


class _WantedOnly(nn.Module):
    """The last feed-forward block, which no other token reads, run on the wanted tokens alone."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        wanted = _PASS.get().wanted
        y: Tensor = self.block(x if wanted is None else x.flatten(0, 1).index_select(0, wanted))
        if wanted is None:
            return y
        return y.new_zeros(x.shape).flatten(0, 1).index_copy_(0, wanted, y).view(x.shape)


# Architectures whose equality with the stock forward pass is a test, and their list of blocks.
TESTED = {"gpt2": "h"} | dict.fromkeys(("gpt_neox", "llama", "mistral", "qwen2", "qwen3"), "layers")


class Trunk(FastTrunk):
    sees_ahead = False

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype | None = None) -> None:
        super().__init__(model, dtype)
        self.body: Any = twin(model.base_model)
        self.config = self.body.config
        self.layers = self.config.num_hidden_layers
        self.config._attn_implementation = "drg"
        swap(self.body, faster)
        if blocks := TESTED.get(self.config.model_type):
            last = getattr(self.body, blocks)[-1]
            last.mlp = _WantedOnly(last.mlp)
        if dtype is not None:
            freeze(self.body, dtype)

    @property
    def capturable(self) -> bool:
        # These rotary embeddings look at the largest position, to choose their frequencies.
        rope = getattr(self.config, "rope_parameters", None) or {}
        adaptive = rope.get("rope_type") in ("dynamic", "longrope")
        return self.config.model_type in TESTED and not adaptive

    @property
    def max_tokens(self) -> int:
        return max_tokens(self.config)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        attention: Attention,
        wanted: Tensor | None = None,
        *,
        regions: Tensor | None = None,
    ) -> Tensor:
        """Last hidden states [n, width] of tokens [rows, length], or of the flat indices wanted."""
        current = _Pass(attention, wanted)
        mark = _PASS.set(current)
        try:
            # Given ids, GPT-2 searches them for padding, which waits for the GPU.
            embedded = embed(self.body.get_input_embeddings(), tokens, regions)
            output = self.body(inputs_embeds=embedded, position_ids=positions, use_cache=False)
        finally:
            _PASS.reset(mark)
        if current.layers != self.layers:
            raise NotImplementedError("not all its layers use transformers' attention interface")
        hidden: Tensor = output.last_hidden_state.flatten(0, 1)
        return hidden if wanted is None else hidden.index_select(0, wanted)

    def room(self, prompt: int) -> int:
        return self.max_tokens - prompt

    def arrange(self, prompts: Indices, outputs: Indices) -> tuple[Indices, list[Indices]]:
        lengths = prompts + outputs
        order = np.argsort(-lengths, kind="stable")
        return order, [lengths[order]]

    def _pack(
        self,
        prompts: Sequence[Prompt],
        outputs: Sequence[Sequence[int]],
        order: Indices,
        shapes: Sequence[Shape],
    ) -> Stream:
        pairs = [(*prompt, *output) for prompt, output in zip(prompts, outputs, strict=True)]
        stream = pack(pairs, order, shapes[0])
        return replace(stream, firsts=stream.starts + lengths_of(prompts) - 1)

    def run_packed(
        self, stream: dict[str, Tensor], layout: tuple[Groups, ...], wanted: Tensor
    ) -> Tensor:
        attention = Grouping.of(stream, layout[0]).attend
        tokens, positions = stream["tokens"][None], stream["positions"][None]
        regions = self.regions(stream["regions"]) if self.regions else None
        hidden: Tensor = self(tokens, positions, attention, wanted, regions=regions)
        return hidden
