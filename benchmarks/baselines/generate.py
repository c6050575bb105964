"""Batched, length-sorted `generate`. `main` is run beside transformers 4.46."""

import json
import sys
from dataclasses import asdict
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from benchmarks.measure import best_size, side_by_side

OPTIONS: dict[str, dict[str, Any]] = {
    "gs": {"do_sample": False},
    "ns": {"do_sample": True, "top_p": 0.71, "top_k": 0},
    "tks": {"do_sample": True, "top_k": 5},
    "cs": {"do_sample": False, "penalty_alpha": 0.5, "top_k": 5},
}


@torch.inference_mode()
def generate(
    model: Any, prompts: list[Any], size: int, *, decoder: str, steps: int, end: int | None
) -> list[list[int]]:
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    outputs: dict[int, list[int]] = {}
    model.generation_config.eos_token_id = end
    for first in range(0, len(order), size):
        batch = order[first : first + size]
        width = len(prompts[batch[-1]])
        padded = [[-1] * (width - len(prompts[i])) + list(prompts[i]) for i in batch]
        tokens = torch.tensor(padded, device=model.device)
        result = model.generate(
            tokens.clamp(min=0),
            attention_mask=(tokens >= 0).long(),
            max_new_tokens=steps,
            pad_token_id=0,
            **OPTIONS[decoder],
        )
        for index, row in zip(batch, result[:, width:].tolist(), strict=True):
            outputs[index] = row[: row.index(end)] if end in row else row
    return [outputs[index] for index in range(len(prompts))]


def main() -> None:
    job = json.load(sys.stdin)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for every new shape
    model = AutoModelForCausalLM.from_pretrained(job["folder"], attn_implementation="sdpa")
    model.eval().to(job["device"], getattr(torch, job["precision"]))

    def work(size: int) -> list[list[int]]:
        return generate(
            model, job["prompts"], size, decoder="cs", steps=job["steps"], end=job["end"]
        )

    size = best_size(work, job["sizes"])
    (timing,) = side_by_side(lambda: work(size), repeats=job["repeats"], warm=False)
    json.dump({"size": size, "timing": asdict(timing)}, sys.stdout)
