"""The encoders and decoders of BART and T5, run with an attention pattern of our choice.

Their stock `forward` takes no positions and wants a transformers cache, so the stock layers are
wired up here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from drg.models.frozen import FrozenLinear
from drg.models.kernels import dropout
from drg.models.low_rank import Weights
from drg.models.modules import is_plain, recomputed
from drg.models.text.attention import Attention, Heads
from drg.models.text.regions import embed

# A decoder's attention to its source, given the layer's number, its queries and their scale.
type Source = Callable[[int, Tensor, float], Tensor]


class Projections(NamedTuple):
    query: nn.Module
    key: nn.Module
    value: nn.Module
    output: nn.Module
    heads: int
    scale: float

    def split(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:2], self.heads, -1).transpose(1, 2)


class Stack(nn.Module, ABC):
    has_distances: ClassVar[bool] = False
    # What the stock attention module calls its query, key, value and output layers.
    projections: ClassVar[tuple[str, str, str, str]]

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.stock = stock
        self.fused = nn.ModuleList()  # by layer: queries, keys and values in one product
        self.recomputes = False

    @abstractmethod
    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        attention: Attention,
        source: Source | None = None,
        *,
        regions: Tensor | None = None,
    ) -> Tensor:
        """Last hidden states [rows, length, width] of tokens [rows, length]."""

    @abstractmethod
    def _layer(self, index: int, x: Tensor, attention: Attention, source: Source | None) -> Tensor:
        """One layer's output."""

    def _layers(self, x: Tensor, attention: Attention, source: Source | None) -> Tensor:
        layer = partial(recomputed, self._layer) if self.recomputes else self._layer
        for index in range(len(self.blocks)):
            x = layer(index, x, attention, source)
        return x

    @property
    @abstractmethod
    def blocks(self) -> list[tuple[Any, Any]]:
        """Each layer's stock modules for attention to itself and, in a decoder, to the source."""

    @abstractmethod
    def _heads(self, attention: Any) -> tuple[int, float]:
        """Their number, and the scale of their scores."""

    @property
    def attention_dropout(self) -> float:
        return float(self.blocks[0][0].dropout * self.training)

    def project_source(self, states: Tensor) -> list[tuple[Tensor, Tensor]]:
        """A decoder's keys and values for the encoder's states, by layer."""
        crosses = (self._parts(cross) for _, cross in self.blocks)
        return [(p.split(p.key(states)), p.split(p.value(states))) for p in crosses]

    def distances(self, queries: Tensor, keys: Tensor) -> Tensor:
        """If it has them, the bias [heads, queries, keys] for attention between these positions."""
        raise NotImplementedError

    def with_distances(self, bias: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
        return bias + self.distances(queries, keys) if self.has_distances else bias

    def fuse(self, dtype: torch.dtype) -> None:
        """Before freezing: replace each self-attention's three input layers with one."""
        names = self.projections[:3]
        triples = [[getattr(own, name) for name in names] for own, _ in self.blocks]
        if all(is_plain(layer, nn.Linear) for triple in triples for layer in triple):
            self.fused.extend(FrozenLinear(partial(_joined, t), dtype) for t in triples)
            for own, _ in self.blocks:
                for name in names:
                    setattr(own, name, None)

    def _parts(self, attention: Any) -> Projections:
        query, key, value, output = (getattr(attention, name) for name in self.projections)
        return Projections(query, key, value, output, *self._heads(attention))

    def _drop(self, x: Tensor, p: float) -> Tensor:
        return dropout(x, p) if self.training else x

    def _attend_self(self, layer: int, stock: Any, x: Tensor, attention: Attention) -> Tensor:
        parts = self._parts(stock)
        if self.fused:
            joined = self.fused[layer](x).view(*x.shape[:2], 3, parts.heads, -1)
            query, key, value = joined.permute(2, 0, 3, 1, 4).unbind()
        else:
            query, key, value = (parts.split(project(x)) for project in parts[:3])
        heads = Heads(layer, query, key, value, parts.scale, stock.dropout * self.training)
        output: Tensor = parts.output(attention(heads).flatten(2))
        return output

    def _attend_source(self, layer: int, stock: Any, x: Tensor, source: Source) -> Tensor:
        parts = self._parts(stock)
        mixed = source(layer, parts.split(parts.query(x)), parts.scale)
        output: Tensor = parts.output(mixed.flatten(2))
        return output


def _joined(layers: list[nn.Linear]) -> Weights:
    weight = torch.cat([layer.weight for layer in layers])
    return weight, None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])


class BartStack(Stack):
    projections = "q_proj", "k_proj", "v_proj", "out_proj"

    @cached_property
    def blocks(self) -> list[tuple[Any, Any]]:
        return [(x.self_attn, getattr(x, "encoder_attn", None)) for x in self.stock.layers]

    def _heads(self, attention: Any) -> tuple[int, float]:
        return attention.num_heads, attention.scaling

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        attention: Attention,
        source: Source | None = None,
        *,
        regions: Tensor | None = None,
    ) -> Tensor:
        stock = self.stock
        places = stock.embed_positions
        x = embed(stock.embed_tokens, tokens, regions)
        x = x + functional.embedding(positions + places.offset, places.weight)
        x = self._drop(stock.layernorm_embedding(x), stock.dropout)
        return self._layers(x, attention, source)

    def _layer(self, index: int, x: Tensor, attention: Attention, source: Source | None) -> Tensor:
        (own, cross), layer, p = self.blocks[index], self._stock_layers[index], self.stock.dropout
        y = self._attend_self(index, own, x, attention)
        x = layer.self_attn_layer_norm(x + self._drop(y, p))
        if source is not None:
            y = self._attend_source(index, cross, x, source)
            x = layer.encoder_attn_layer_norm(x + self._drop(y, p))
        y = self._drop(layer.activation_fn(layer.fc1(x)), layer.activation_dropout)
        hidden: Tensor = layer.final_layer_norm(x + self._drop(layer.fc2(y), p))
        return hidden

    @cached_property
    def _stock_layers(self) -> list[Any]:
        return list(self.stock.layers)  # indexing a ModuleList is slow


class T5Stack(Stack):
    has_distances = True
    projections = "q", "k", "v", "o"

    @cached_property
    def blocks(self) -> list[tuple[Any, Any]]:
        layers = (block.layer for block in self.stock.block)
        return [(x[0].SelfAttention, getattr(x[1], "EncDecAttention", None)) for x in layers]

    def _heads(self, attention: Any) -> tuple[int, float]:
        return attention.n_heads, 1.0

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        attention: Attention,
        source: Source | None = None,
        *,
        regions: Tensor | None = None,
    ) -> Tensor:
        stock = self.stock
        x = self._layers(
            stock.dropout(embed(stock.embed_tokens, tokens, regions)), attention, source
        )
        hidden: Tensor = stock.dropout(stock.final_layer_norm(x))
        return hidden

    def _layer(self, index: int, x: Tensor, attention: Attention, source: Source | None) -> Tensor:
        (own, cross), (first, *others, dense) = self.blocks[index], self.stock.block[index].layer
        x = x + first.dropout(self._attend_self(index, own, first.layer_norm(x), attention))
        if source is not None:
            y = self._attend_source(index, cross, others[0].layer_norm(x), source)
            x = x + others[0].dropout(y)
        hidden: Tensor = dense(x)
        return hidden

    def distances(self, queries: Tensor, keys: Tensor) -> Tensor:
        first = self.blocks[0][0]
        buckets = first._relative_position_bucket(
            keys - queries[:, None],
            bidirectional=not first.is_decoder,
            num_buckets=first.relative_attention_num_buckets,
            max_distance=first.relative_attention_max_distance,
        )
        # A GPU's fused attention takes only a bias whose keys are contiguous.
        bias: Tensor = first.relative_attention_bias(buckets).permute(2, 0, 1).contiguous()
        return bias


STACKS: dict[str, type[Stack]] = {"bart": BartStack, "t5": T5Stack}
