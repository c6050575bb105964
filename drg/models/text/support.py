"""Choosing a model's path: the fast one only where it is known to compute the same."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from drg.decoding.session import Paths, Predictor, Sizes
from drg.decoding.workspace import Workspace
from drg.errors import InputError
from drg.hardware import is_out_of_memory, upload
from drg.models.modules import is_plain
from drg.models.text.plain import Extras, PlainTrunk
from drg.models.text.plain_sessions import PlainPredictor
from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.sessions import TextPredictor
from drg.models.text.stacks import STACKS
from drg.models.text.trunk import TESTED, Trunk

_LIBRARIES = ("torch", "transformers", "peft")
_FAULTS = (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
# Two prompts of different lengths, which both go on with these tokens.
_PROMPTS, _OUTPUT = [(5, 6, 7, 8, 9, 10), (3, 4)], [12, 11]


def takes_fast_path(model: PreTrainedModel) -> bool:
    """An architecture that has no test here must agree with its own forward pass.

    A model that neither path can run is refused.
    """
    config = model.config
    if getattr(config, "quantization_config", None) or hasattr(model, "_hf_hook"):
        raise InputError(f"{type(model).__name__} cannot be run: it is quantised or offloaded")
    head = model.get_output_embeddings()
    usual = all(map(_is_stock, model.modules())) and head and is_plain(head, nn.Linear)
    if usual and config.model_type in (STACKS if config.is_encoder_decoder else TESTED):
        return True
    stock = _stock_logits(model)
    unusual = ("is_encoder_decoder", "final_logit_softcapping", "vision_config")
    if usual and not any(getattr(config, name, None) for name in unusual):
        with suppress(*_FAULTS):
            return _agrees(TextPredictor(Trunk(model).eval()), stock, model.dtype)
    return False


def predictor_of(
    model: PreTrainedModel, dtype: torch.dtype | None, fast: bool, extras: Extras | None = None
) -> TextPredictor | PlainPredictor:
    """A frozen copy in the given precision or, for None, the weights as they are trained."""
    if fast:
        kind = Seq2SeqTrunk if model.config.is_encoder_decoder else Trunk
        return TextPredictor(kind(model, dtype).eval())
    cached = dtype is not None and _has_sound_cache(model)
    return PlainPredictor(PlainTrunk(model, dtype, extras).eval(), cached)


def _is_stock(module: nn.Module) -> bool:
    """The fast path skips some forward passes, and packs sequences that others might mix."""
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    homes = (getattr(code, "__module__", None) or "" for code in [type(module), *hooks])
    return "forward" not in vars(module) and all(h.partition(".")[0] in _LIBRARIES for h in homes)


def _has_sound_cache(model: PreTrainedModel) -> bool:
    # These number an image's tokens in three dimensions, which a test on text cannot see.
    if any(hasattr(module, "rope_deltas") for module in model.modules()):
        return False
    trunk = PlainTrunk(model).eval()
    with suppress(*_FAULTS):
        return _agrees(PlainPredictor(trunk, cached=True), _stock_logits(model), trunk.dtype)
    return False


@torch.inference_mode()
def _stock_logits(model: PreTrainedModel) -> Tensor:
    """The logits after the second prompt and the output, from a pass over that pair alone."""

    def logits(output: list[int]) -> Tensor:
        stream = trunk.pack(_PROMPTS[1:], [output])
        tensors = upload(stream.arrays, trunk.device)
        return trunk.run_rows(tensors, stream.layout, len(output)).logits[0, -2:].float()

    name = type(model).__name__
    try:
        trunk = PlainTrunk(model).eval()
        before, last = logits(_OUTPUT).unbind()
        other = logits([_OUTPUT[0], 13])[0]
    except _FAULTS as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        raise InputError(f"{name} cannot be run as a language model: {error!r}") from error
    if (before - other).abs().max() > _tolerance(trunk.dtype) * before.std():
        raise InputError(f"{name} cannot be run: its tokens see those that come after them")
    return last


@torch.inference_mode()
def _agrees(predictor: Predictor, stock: Tensor, dtype: torch.dtype) -> bool:
    device, sizes = predictor.device, Sizes(prompt=16, width=1, steps=2, probes=0)
    session = predictor.open(_PROMPTS, sizes, Workspace(device))
    paths: Any = Paths.of_prompts(2, device)
    session.select(paths.sample)
    for depth, token in enumerate(_OUTPUT):
        step = paths._replace(depth=paths.depth + depth, ancestors=paths.ancestors.repeat(1, 2))
        hidden = session.extend(step._replace(reach=2), torch.full((2, 1), token, device=device))
    ours, tolerance = session.logits(hidden[:, 0])[1], _tolerance(dtype)
    # Rounding is noise, which a fitted slope sees through; a scaled output layer is not.
    slope = torch.stack([ours, stock]).cov()[0, 1] / stock.var()
    return bool((ours - stock).std() <= tolerance * stock.std() and abs(slope - 1) <= tolerance / 4)


def _tolerance(dtype: torch.dtype) -> float:
    return max(1e-3, 16 * torch.finfo(dtype).eps)
