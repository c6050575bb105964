"""What training and decoding need of a text network, causal or encoder-decoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation
from transformers.modeling_layers import GradientCheckpointingLayer

from drg.decoding.session import Prompt
from drg.errors import SettingError
from drg.models.frozen import FrozenLinear
from drg.models.kernels import Dropout
from drg.models.low_rank import Weights
from drg.models.modules import recomputed, twin
from drg.models.text.packing import Groups, Indices, Shape, Stream, lengths_of
from drg.models.text.regions import Regions


def faster(module: nn.Module) -> nn.Module | None:
    if type(module) is nn.Dropout:
        return Dropout(module.p)
    return nn.GELU("tanh") if type(module) is NewGELUActivation else None


class TextTrunk(nn.Module, ABC):
    """Shares the weights of `model`, which it never changes. With a `dtype` it is frozen."""

    sees_ahead: bool  # whether a prompt's tokens see those after them
    lead: Prompt = ()  # what a decoder that has an encoder reads before an output
    config: Any
    dtype: torch.dtype

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.name = type(model).__name__
        self.regions: Regions | None = None  # of a model that reads a backbone

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @property
    @abstractmethod
    def capturable(self) -> bool:
        """Whether a pass never reads a value back from the device, as a CUDA graph requires."""

    @abstractmethod
    def room(self, prompt: int) -> int:
        """How many tokens can be written after a prompt of this length."""

    @abstractmethod
    def arrange(self, prompts: Indices, outputs: Indices) -> tuple[Indices, list[Indices]]:
        """For pairs of these lengths: their order in attention, and each stack's lengths in it."""

    def pack(
        self,
        prompts: Sequence[Prompt],
        outputs: Sequence[Sequence[int]],
        shapes: Sequence[Shape] = (),
    ) -> Stream:
        """Prompts with their outputs so far, as one stream. Each stack may be given its shape."""
        order, stacks = self.arrange(lengths_of(prompts), lengths_of(outputs))
        shapes = shapes or [Shape.fitting(lengths, self.device) for lengths in stacks]
        stream = self._pack(prompts, outputs, order, shapes)
        if self.regions:
            rows = sum(count for count, _ in shapes[-1].groups)
            stream.arrays["regions"] = self.regions.gather(prompts, stream.arrays["tokens"], rows)
        return stream

    @abstractmethod
    def _pack(
        self,
        prompts: Sequence[Prompt],
        outputs: Sequence[Sequence[int]],
        order: Indices,
        shapes: Sequence[Shape],
    ) -> Stream: ...

    @abstractmethod
    def run_packed(
        self, stream: dict[str, Tensor], layout: tuple[Groups, ...], wanted: Tensor
    ) -> Tensor:
        """The last hidden states of a stream's wanted tokens."""

    def recompute(self) -> None:
        """From now on, keep only each layer's input for the backward pass."""
        layers = [one for one in self.modules() if isinstance(one, GradientCheckpointingLayer)]
        if not layers:
            raise SettingError("train.recompute", f"finds no transformers layers in {self.name}")
        for layer in layers:
            vars(layer)["forward"] = partial(recomputed, layer.forward)

    def states(self, hidden: Tensor) -> Tensor:
        """The model's own last hidden states, of what `run_packed` returns."""
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        """Float32 logits, up to a constant in each row."""
        return self.rounded_logits(hidden).float()

    @abstractmethod
    def rounded_logits(self, hidden: Tensor) -> Tensor:
        """The same, in the precision that they are computed in."""


class FastTrunk(TextTrunk):
    """The fast path, for a model whose logits are a linear layer of its last hidden states."""

    layers: int  # that keep keys and values while decoding

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype | None) -> None:
        super().__init__(model)
        self.head: nn.Linear = twin(model.get_output_embeddings())
        self.dtype = dtype or self.head.weight.dtype
        self.frozen_head = None
        if dtype is not None:
            self.frozen_head = FrozenLinear(partial(_head_weights, self.head, dtype), dtype)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def rounded_logits(self, hidden: Tensor) -> Tensor:
        if self.frozen_head is not None:
            logits: Tensor = self.frozen_head(hidden)
            return logits
        trained = self.head.weight.requires_grad
        return functional.linear(
            hidden, *_head_weights(self.head, None) if trained else self._fixed
        )

    @cached_property
    def _fixed(self) -> Weights:
        return _head_weights(self.head, None)


def _head_weights(head: nn.Linear, dtype: torch.dtype | None) -> Weights:
    if dtype == torch.float32:
        return head.weight, head.bias
    # GPT-2's logits lie near −100, where bfloat16 moves in steps of 0.5. Centring the
    # rows brings them to 0, and softmax cannot tell.
    return head.weight - head.weight.detach().mean(0), head.bias
