"""A stock encoder-decoder model, on packed sequences."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from drg.decoding.session import Prompt
from drg.models.frozen import freeze
from drg.models.modules import swap, twin
from drg.models.text.attention import Heads
from drg.models.text.base import FastTrunk, faster
from drg.models.text.packing import Grouping, Groups, Indices, Shape, Stream, pack
from drg.models.text.stacks import STACKS


class _HalfNorm(nn.Module):
    """BART's first norm, after which a CPU that trains in bfloat16 keeps its states in that.

    Otherwise each layer that reads a state would cast it, and cast its gradient back.
    """

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(x)
        if y.is_cpu and torch.is_autocast_enabled("cpu"):
            return y.bfloat16() if torch.get_autocast_dtype("cpu") == torch.bfloat16 else y
        return y


class Seq2SeqTrunk(FastTrunk):
    sees_ahead = True

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype | None = None) -> None:
        super().__init__(model, dtype)
        self.config = config = model.config
        self.encoder = STACKS[config.model_type](twin(model.get_encoder()))
        self.decoder = STACKS[config.model_type](twin(model.get_decoder()))
        self.layers = len(self.decoder.blocks)
        for stack in (self.encoder, self.decoder):
            swap(stack, faster)
            if dtype is not None:
                stack.fuse(dtype)
                freeze(stack, dtype)
            elif config.model_type == "bart":
                stack.stock.layernorm_embedding = _HalfNorm(stack.stock.layernorm_embedding)
        # What the decoder reads before an output: BART was trained on two markers.
        lead = config.decoder_start_token_id, getattr(config, "bos_token_id", None)
        self.lead: Prompt = tuple(dict.fromkeys(token for token in lead if token is not None))
        self._scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1
        shift = getattr(model, "final_logits_bias", None)  # never trained, and mostly zeros
        self._shift: Tensor | None = shift if shift is not None and shift.any() else None

    @property
    def capturable(self) -> bool:
        return True

    def recompute(self) -> None:
        self.encoder.recomputes = self.decoder.recomputes = True

    def room(self, prompt: int) -> int:
        limit: int = getattr(self.config, "max_position_embeddings", 2**31)
        return limit - len(self.lead) if prompt <= limit else limit - prompt

    def rounded_logits(self, hidden: Tensor) -> Tensor:
        logits = super().rounded_logits(hidden if self._scale == 1 else hidden * self._scale)
        return logits if self._shift is None else logits + self._shift

    def arrange(self, prompts: Indices, outputs: Indices) -> tuple[Indices, list[Indices]]:
        order = np.lexsort((-outputs, -prompts))
        return order, [len(self.lead) + outputs[order], prompts[order]]

    def _pack(
        self,
        prompts: Sequence[Prompt],
        outputs: Sequence[Sequence[int]],
        order: Indices,
        shapes: Sequence[Shape],
    ) -> Stream:
        """The decoder's stream, then the encoder's. A pair has the same place in both groupings."""
        written = pack([(*self.lead, *output) for output in outputs], order, shapes[0])
        read = pack(prompts, order, shapes[1])
        arrays = written.arrays | {f"source_{name}": read.arrays[name] for name in Grouping.MAPS}
        for name in ("tokens", "positions"):
            arrays[name] = np.concatenate([written.arrays[name], read.arrays[name]])
        return replace(
            written,
            arrays=arrays,
            layout=written.layout + read.layout,
            starts=read.starts + len(written.arrays["tokens"]),
            firsts=written.starts + len(self.lead) - 1,
        )

    def run_packed(
        self, stream: dict[str, Tensor], layout: tuple[Groups, ...], wanted: Tensor
    ) -> Tensor:
        written, read = Grouping.of(stream, layout[0]), Grouping.of(stream, layout[1], "source_")
        sizes = [len(written.to_stream), len(read.to_stream)]
        outputs, sources = zip(
            stream["tokens"][None].split(sizes, 1),
            stream["positions"][None].split(sizes, 1),
            strict=True,
        )
        biases = causal = None
        if self.encoder.has_distances:
            biases = [self.source_bias(mask) for mask in read.masks]
            causal = [self._causal_bias(length) for _, length in written.groups]
        regions = self.regions(stream["regions"]) if self.regions else None
        source = self.encoder(
            *sources, lambda heads: read.attend(heads, read, biases), regions=regions
        )
        projected, p = self.decoder.project_source(source), self.decoder.attention_dropout

        def to_source(layer: int, query: Tensor, scale: float) -> Tensor:
            return written.attend(Heads(layer, query, *projected[layer], scale, p), read)

        output = self.decoder(
            *outputs, lambda heads: written.attend(heads, None, causal), to_source
        )
        return torch.cat([output[0], source[0]]).index_select(0, wanted)

    def source_bias(self, mask: Tensor) -> Tensor:
        """The encoder's attention bias, given that of its padding: [rows, 1, 1, length]."""
        places = torch.arange(mask.size(-1), device=self.device)
        return self.encoder.with_distances(mask, places, places)

    def _causal_bias(self, length: int) -> Tensor:
        places = torch.arange(length, device=self.device)
        future = torch.where(places > places[:, None], -math.inf, 0.0)
        return self.decoder.with_distances(future[None, None], places, places)
