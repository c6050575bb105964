"""TRL's SFTTrainer with peft, on our tokens, with everything that only slows it switched off."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, disable_progress_bars
from peft import LoraConfig
from transformers import AutoModelForCausalLM, PrinterCallback
from trl import SFTConfig, SFTTrainer

from drg.decoding.session import Prompt
from drg.settings import Recipe


def trainer(
    recipe: Recipe,
    prompts: Sequence[Prompt],
    targets: Sequence[list[int]],
    dtype: torch.dtype,
    size: int,
    folder: Path,
) -> Any:
    """It takes `size` samples of similar length in a pass, and adds their gradients up."""
    disable_progress_bars()
    rows = [
        {"input_ids": [*prompt, *target], "labels": [-100] * len(prompt) + target}
        for prompt, target in zip(prompts, targets, strict=True)
    ]
    settings = SFTConfig(
        str(folder),
        num_train_epochs=1,
        learning_rate=recipe.train.lr,
        per_device_train_batch_size=size,
        gradient_accumulation_steps=recipe.train.batch_size // size,
        train_sampling_strategy="group_by_length",
        gradient_checkpointing=False,
        bf16=dtype == torch.bfloat16,
        use_cpu=not torch.cuda.is_available(),
        optim="adamw_torch_fused",
        logging_strategy="no",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    rank = recipe.model.in_effect()["lora_rank"]
    made = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(recipe.model.weights, dtype=dtype),
        settings,
        train_dataset=Dataset.from_list(rows),
        peft_config=LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        ),
    )
    made.remove_callback(PrinterCallback)
    return made
