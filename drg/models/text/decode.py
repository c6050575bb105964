"""Decoding token ids with any transformers language model."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from transformers import PreTrainedModel

from drg.decoding import Decoder
from drg.decoding.batches import decode_all
from drg.decoding.search import Rules
from drg.decoding.session import Prompt
from drg.errors import InputError
from drg.hardware import dtype_of
from drg.models.limits import TEXT_LIMITS, max_tokens
from drg.models.text.base import TextTrunk
from drg.models.text.support import predictor_of, takes_fast_path


def decode(
    model: PreTrainedModel,
    prompts: Iterable[Iterable[int]],
    *,
    eos_token_id: int | Sequence[int] | None = None,
    **settings: Any,
) -> list[list[int]]:
    """Continue each unpadded prompt, and return the new ids without the end marker.

    `settings` are those of a grid's `decode` section. Unless they say otherwise, the model runs in
    its own precision and stops at its own end markers. It is left as it was found.
    """
    chosen = Decoder.build(settings)
    chosen.refuse_unused(settings)
    if chosen.picks:
        raise chosen.error(
            "decoder", f"{chosen.name} picks among texts; use drg.load(...).generate"
        )
    fast = takes_fast_path(model)
    dtype = dtype_of(chosen.precision, model.device) if "precision" in settings else model.dtype
    predictor = predictor_of(model, dtype, fast)
    trunk = predictor.trunk
    ends = model.generation_config.eos_token_id if eos_token_id is None else eos_token_id
    ends = [] if ends is None else torch.as_tensor(ends).flatten().tolist()
    # A small model often keeps its family's default, which it cannot write.
    known = [end for end in ends if 0 <= end < trunk.config.vocab_size]
    if known != ends and eos_token_id is not None:
        raise InputError(f"eos_token_id is outside 0 to {trunk.config.vocab_size - 1}")
    steps = chosen.max_new_tokens or TEXT_LIMITS.target
    rules = Rules(chosen, steps, tuple(known), processors=tuple(chosen.processors(None)))
    checked = [
        _checked(number, prompt, trunk, rules.steps) for number, prompt in enumerate(prompts)
    ]
    return [list(output.tokens) for output in decode_all(predictor, checked, rules)]


def _checked(number: int, prompt: Iterable[int], trunk: TextTrunk, steps: int) -> Prompt:
    try:
        ids = tuple(map(operator.index, prompt))
    except TypeError:
        raise InputError(f"prompt {number} is not a sequence of token ids") from None
    if not ids:
        raise InputError(f"prompt {number} is empty; give it at least a start token")
    if min(ids) < 0 or max(ids) >= trunk.config.vocab_size:
        raise InputError(f"prompt {number} has an id outside 0 to {trunk.config.vocab_size - 1}")
    if steps > trunk.room(len(ids)):
        raise InputError(
            f"prompt {number} ({len(ids)} tokens) and max_new_tokens ({steps}) exceed the "
            f"{max_tokens(trunk.config)} tokens that this {trunk.name} can attend to; "
            "shorten either"
        )
    return ids
