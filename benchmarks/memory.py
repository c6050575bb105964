"""What LoRA keeps for each token, measured on two layers of an 8-billion-weight Llama.

Run it as `python -m benchmarks.memory`. It counts tensors' bytes, so it needs no GPU.
"""

import weakref
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM, LlamaConfig

from drg.hardware import upload
from drg.models.text.lora import add_adapters, with_fused_adapters
from drg.models.text.trunk import Trunk

LAYERS, RANK, LENGTH = 2, 16, 63
SIZES = {"hidden_size": 4096, "intermediate_size": 14336, "num_key_value_heads": 8}


class Meter(TorchDispatchMode):
    """The bytes of the tensors that are made under it: those still alive, and their peak."""

    def __init__(self) -> None:
        super().__init__()
        self.alive: dict[int, int] = {}
        self.peak = 0

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        given = {_address(x) for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)}
        for made in tree_leaves(result):
            if isinstance(made, torch.Tensor) and _address(made) not in given:
                self.alive[_address(made)] = made.untyped_storage().nbytes()
                weakref.finalize(made.untyped_storage(), self.alive.pop, _address(made), None)
        self.peak = max(self.peak, sum(self.alive.values()))
        return result


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def measure(trunk: Trunk, sequences: int) -> tuple[int, int]:
    """The bytes that a forward pass keeps, and the most until its backward pass ends."""
    stream = trunk.pack([(1,) * LENGTH] * sequences, [[1]] * sequences)
    tensors = upload(stream.arrays, trunk.device)
    trunk.zero_grad()
    with Meter() as meter:
        with torch.autocast("cpu", torch.bfloat16):
            total = trunk.run_packed(tensors, stream.layout, torch.arange(stream.padding)).sum()
        kept = sum(meter.alive.values())
        total.backward()
    return kept, meter.peak


def main() -> None:
    config = LlamaConfig(num_hidden_layers=LAYERS, vocab_size=16, **SIZES)
    with torch.device("meta"):
        lm = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for tensor in lm.to_empty(device="cpu").requires_grad_(False).parameters():
        tensor.fill_(0.01)
    add_adapters(lm, RANK)
    adapters = sum(weight.numel() for weight in lm.parameters() if weight.requires_grad)
    print(f"adapter weights in a layer: {adapters // LAYERS:,}")
    for recompute in (False, True):
        trunk = Trunk(with_fused_adapters(lm)).train()
        if recompute:
            trunk.recompute()
        few, more = measure(trunk, 1), measure(trunk, 3)
        kept, peak = ((b - a) / (2 * (LENGTH + 1)) / 1e3 for a, b in zip(few, more, strict=True))
        print(f"{recompute=}: a token keeps {kept / LAYERS:.0f} kB a layer, ", end="")
        print(f"and takes {peak - kept:.0f} kB more at the peak")


if __name__ == "__main__":
    main()
