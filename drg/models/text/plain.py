"""The plain path: any transformers model, run by its own forward pass on padded rows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from drg.decoding.session import Prompt
from drg.errors import InputError
from drg.models.frozen import cast_parameters
from drg.models.limits import max_tokens
from drg.models.modules import swap, twin
from drg.models.text.base import TextTrunk, faster
from drg.models.text.packing import Groups, Indices, Shape, Stream, lengths_of

# The model's other inputs, such as pixels, for prompts whose tokens stand where a mask is true.
type Extras = Callable[[Sequence[Prompt], NDArray[np.bool_]], dict[str, Any]]

_INPUT = "input "  # marks the arrays of a stream that go to the model as they are


class Pass(NamedTuple):
    states: Tensor  # [rows, tokens, width], of width 0 if the model does not return them
    logits: Tensor  # of at least the last tokens that were asked for
    output: Any


def rectangle(rows: Sequence[Sequence[int]], *, left: bool = False) -> tuple[Indices, Any]:
    """Tokens padded on the right or on the left, and the mask of those that are not padding."""
    lengths = lengths_of(rows)[:, None]
    columns = np.arange(lengths.max())
    mask = (columns[::-1] if left else columns) < lengths
    tokens = np.zeros(mask.shape, np.int64)
    tokens[mask] = [token for row in rows for token in row]
    return tokens, mask


class PlainTrunk(TextTrunk):
    """A token's hidden state has its logits beside it, since only the model knows their making."""

    capturable = False

    def __init__(
        self, model: PreTrainedModel, dtype: torch.dtype | None = None, extras: Extras | None = None
    ) -> None:
        super().__init__(model)
        self.lm: Any = twin(model)
        swap(self.lm, faster)
        if dtype is not None:
            cast_parameters(self.lm.eval(), dtype, vectors=torch.float32)
        self.dtype = self.lm.get_input_embeddings().get_parameter("weight").dtype
        self.config = model.config.get_text_config(decoder=True)
        self.sees_ahead = model.config.is_encoder_decoder
        self.lead = _lead(model) if self.sees_ahead else ()
        self.extras: Extras = extras or _no_extras
        self._takes = inspect.signature(model.forward).parameters
        self._takes_any = any(one.kind is one.VAR_KEYWORD for one in self._takes.values())
        # transformers has renamed it, and a subclass may pass on options that it does not name.
        passes = (vars(kind)["forward"] for kind in type(model).__mro__ if "forward" in vars(kind))
        renamed = any("cache" in inspect.signature(one).parameters for one in passes)
        self.cache_key = (
            "cache" if renamed and "past_key_values" not in self._takes else "past_key_values"
        )

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def room(self, prompt: int) -> int:
        limit = max_tokens(self.config)
        return limit - len(self.lead) if self.sees_ahead and prompt <= limit else limit - prompt

    def forward(self, inputs: Mapping[str, Any], keep: int, *, cache: bool = False) -> Pass:
        """One call of the model, for the logits of the last `keep` tokens."""
        given = {**inputs, "use_cache": cache, "output_hidden_states": True}
        given |= {"logits_to_keep": keep} if "logits_to_keep" in self._takes else {}
        if not self._takes_any:
            given = {name: value for name, value in given.items() if name in self._takes}
        half = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype) if half else nullcontext():
            output = self.lm(**given)
        logits = output["logits"]
        if logits.size(-1) != self.config.vocab_size:
            raise InputError(f"{self.name} cannot be run: it must give vocab_size logits a token")
        states = output.get("decoder_hidden_states" if self.sees_ahead else "hidden_states")
        tokens = inputs["decoder_input_ids" if self.sees_ahead else "input_ids"]
        return Pass(states[-1] if states else logits.new_empty(*tokens.shape, 0), logits, output)

    def states(self, hidden: Tensor) -> Tensor:
        return self.checked(hidden[:, : -self.config.vocab_size])

    def checked(self, states: Tensor) -> Tensor:
        if not states.size(-1):
            problem = "must return its hidden_states when output_hidden_states is true"
            raise InputError(f"for this loss or decoder, the forward pass of {self.name} {problem}")
        return states

    def rounded_logits(self, hidden: Tensor) -> Tensor:
        return hidden[:, -self.config.vocab_size :].contiguous()

    def arrange(self, prompts: Indices, outputs: Indices) -> tuple[Indices, list[Indices]]:
        return np.arange(len(prompts)), []

    def _pack(
        self,
        prompts: Sequence[Prompt],
        outputs: Sequence[Sequence[int]],
        order: Indices,
        shapes: Sequence[Shape],
    ) -> Stream:
        """The rows that the decoder reads, one after another, and then an encoder's."""
        leads = [self.lead] * len(prompts) if self.sees_ahead else prompts
        stacks = [rectangle([(*a, *b) for a, b in zip(leads, outputs, strict=True)])]
        stacks += [rectangle(prompts)] if self.sees_ahead else []
        (written, _), (read, mask) = stacks[0], stacks[-1]
        in_prompt = np.arange(read.shape[1]) < lengths_of(prompts)[:, None]
        inputs = {"attention_mask": mask.astype(np.int64), **self.extras(prompts, in_prompt)}
        arrays = {"tokens": np.concatenate([tokens.ravel() for tokens, _ in stacks])}
        arrays |= {_INPUT + name: value for name, value in inputs.items()}
        layout = tuple((tokens.shape,) for tokens, _ in stacks)
        starts = order * read.shape[1] + written.size * self.sees_ahead
        firsts = order * written.shape[1] + lengths_of(leads) - 1
        return Stream(arrays, layout, starts, firsts, written.size - 1)

    def run_rows(self, stream: dict[str, Tensor], layout: tuple[Groups, ...], keep: int) -> Pass:
        shapes = [shape for (shape,) in layout]
        stacks = stream["tokens"].split([rows * length for rows, length in shapes])
        names = ("decoder_input_ids", "input_ids")[-len(stacks) :]
        inputs = {k.removeprefix(_INPUT): x for k, x in stream.items() if k.startswith(_INPUT)}
        inputs |= {k: x.view(shape) for k, x, shape in zip(names, stacks, shapes, strict=True)}
        return self.forward(inputs, keep)

    def run_packed(
        self, stream: dict[str, Tensor], layout: tuple[Groups, ...], wanted: Tensor
    ) -> Tensor:
        ((_, length),) = layout[0]
        rows, columns = wanted // length, wanted % length
        states, logits, _ = self.run_rows(stream, layout, length - int(columns.min()))
        return torch.cat([states[rows, columns], logits[rows, columns - length]], 1)


def _no_extras(prompts: Sequence[Prompt], mask: NDArray[np.bool_]) -> dict[str, Any]:
    return {}


def _lead(model: Any) -> Prompt:
    """What a decoder reads before an output. BART was trained on two markers."""
    configs, keys = (model.config, model.generation_config), ("decoder_start", "bos", "eos")
    given = (getattr(config, f"{key}_token_id", None) for key in keys for config in configs)
    start = next(token for token in given if token is not None)
    second = model.config.bos_token_id if model.config.model_type == "bart" else start
    return tuple(dict.fromkeys([start, second]))
