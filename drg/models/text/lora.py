"""LoRA (Hu et al., 2022). peft adds the adapters, names their weights and merges them."""

import re
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners.lora import Linear as Adapted
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from drg.errors import InputError
from drg.models.low_rank import LowRank
from drg.models.modules import swap, twin

_WEIGHTS = "adapter_model.safetensors"
_PREFIX = "base_model.model."  # of every weight in a file that `PeftModel` reads
_NAME = "default"


def add_adapters(lm: Any, rank: int) -> None:
    """Freeze the model, and adapt every linear layer of its language model but the output layer."""
    language = lm.get_decoder() if hasattr(lm.config, "vision_config") else lm
    adapted = {layer for layer in language.modules() if isinstance(layer, nn.Linear | Conv1D)}
    adapted.discard(lm.get_output_embeddings())
    names = (re.escape(name) for name, layer in lm.named_modules() if layer in adapted)
    # A pattern, since peft would save a list of names in an order that differs between runs.
    pattern = "|".join(dict.fromkeys(re.sub(r"(?<=\.)\d+", r"\\d+", name) for name in names))
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=pattern,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in adapted),
        base_model_name_or_path=lm.name_or_path,
    )
    try:
        peft.inject_adapter_in_model(config, lm, _NAME)
    except ValueError as error:
        raise InputError(f"peft cannot adapt {type(lm).__name__}: {error}") from error
    # peft drew them in the base's precision, in which small updates would vanish.
    for parameter in lm.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()


def save_adapters(lm: Any, folder: Path) -> None:
    weights = peft.get_peft_model_state_dict(lm, save_embedding_layers=False)
    save_file({_PREFIX + name: tensor for name, tensor in weights.items()}, folder / _WEIGHTS)
    lm.peft_config[_NAME].save_pretrained(str(folder))


def load_adapters(lm: Any, folder: Path) -> None:
    try:
        weights = load_file(folder / _WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{folder} is not a whole checkpoint: {error}") from error
    weights = {name.removeprefix(_PREFIX): tensor for name, tensor in weights.items()}
    wanted = peft.get_peft_model_state_dict(lm, save_embedding_layers=False)
    if {k: x.shape for k, x in weights.items()} != {k: x.shape for k, x in wanted.items()}:
        raise InputError(f"the adapter in {folder} does not fit {lm.name_or_path}")
    peft.set_peft_model_state_dict(lm, weights)


@torch.no_grad()
def merge_adapters(lm: Any) -> None:
    def merged(layer: nn.Module) -> nn.Module | None:
        if not isinstance(layer, Adapted):
            return None
        layer.merge()
        base: nn.Module = layer.get_base_layer()
        return base

    swap(lm, merged)
    del lm.peft_config


def with_fused_adapters(lm: PreTrainedModel) -> PreTrainedModel:
    """A twin whose adapted layers compute the same in fewer passes."""

    def fused(layer: Any) -> nn.Module | None:
        if not isinstance(layer, Adapted):
            return None
        down, up = (part[_NAME].get_parameter("weight") for part in (layer.lora_A, layer.lora_B))
        return LowRank(layer.get_base_layer(), down, up, layer.scaling[_NAME])

    swap(lm := twin(lm), fused)
    return lm
