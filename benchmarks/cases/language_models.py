"""A chat model that is tuned with LoRA or shown examples, against transformers, peft and TRL."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch

from benchmarks.baselines.generate import generate
from benchmarks.bench import Bench
from benchmarks.measure import Row, agreement, best_size, side_by_side
from drg.data import Sample
from drg.decoding import Greedy
from drg.decoding.batches import decode_all
from drg.hardware import dtype_of
from drg.models.text.model import TextModel
from drg.settings import Recipe
from drg.training.loop import fit
from drg.training.stage import Stage
from drg.training.step import Stepper
from drg.training.supervised import supervised

MODEL = {
    "pretrained": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "prompt": "Findings: {source}\nWrite the impression.",
}
TUNED = MODEL | {"lora_rank": 8, "dropout": 0}
STEPS = 32


def _created(bench: Bench, recipe: Recipe, dtype: torch.dtype) -> TextModel:
    model = recipe.pinned().model.create(bench.data.train, None)
    assert isinstance(model, TextModel)
    model.hold_frozen_in(dtype)
    return model.to(bench.device)


def _stage(model: TextModel, recipe: Recipe, samples: list[Sample]) -> Stage:
    return supervised(
        model, model.prompts(samples, None)[0], model.targets(samples)[0], recipe.train
    )


def lora(bench: Bench) -> Iterator[Row]:
    """An epoch of LoRA on SmolLM2-135M, against TRL's SFTTrainer (pip install trl)."""
    from benchmarks.baselines.sft import trainer

    recipe = Recipe.build(TUNED, {"epochs": 1, "batch_size": 16})
    dtype, samples = dtype_of("auto", bench.device), bench.samples(bench.size(32, 2048), "train")
    model = _created(bench, recipe, dtype)
    stage = _stage(model, recipe, samples)
    pairs = model.prompts(samples, None)[0], model.targets(samples)[0]
    theirs = cache(partial(trainer, recipe, *pairs, dtype, folder=bench.folder / "trl"))

    # Adapters start at zero, so both sides begin with the pretrained model's loss.
    with torch.no_grad(), torch.autocast(bench.device.type, dtype, dtype != torch.float32):
        loss = float(stage.objective.loss(stage.objective.batch(range(2), 1))[0])
        other: Any = theirs(4)
        batch = other.data_collator([other.train_dataset[index] for index in range(2)])
        stock = float(other.model(**{k: x.to(bench.device) for k, x in batch.items()}).loss)

    sizes = (4, 8, 16)
    trainers = {size: theirs(size) for size in sizes}
    size = best_size(lambda size: trainers[size].train(), sizes)
    stepper = Stepper(model, stage, recipe.train.weight_decay, dtype)
    ours, baseline = side_by_side(
        partial(fit, stepper, 0), theirs(size).train, repeats=bench.repeats
    )
    note = f"first losses {loss:.3f} and {stock:.3f}"
    against = f"TRL, {size} samples a pass"
    yield Row(
        f"LoRA, {len(samples)} samples", ours, baseline, against, note, abs(loss - stock) < 0.05
    )


def few_shot(bench: Bench) -> Iterator[Row]:
    """SmolLM2-135M with 4 examples, against transformers' generate."""
    dtype = dtype_of("auto", bench.device)
    model = _created(bench, Recipe.build(MODEL | {"shots": 4}, {"epochs": 0}), dtype).eval()
    prompts, _ = model.prompts(bench.samples(bench.size(16, 512)), None)
    predictor, rules = model.predictor(dtype), model.rules(Greedy(max_new_tokens=STEPS))
    theirs = partial(generate, model.lm, prompts, decoder="gs", steps=STEPS, end=rules.ends[0])
    size = best_size(theirs, bench.batch_sizes((4, 8, 16)))
    ours, baseline = side_by_side(
        lambda: [output.tokens for output in decode_all(predictor, prompts, rules)],
        partial(theirs, size),
        repeats=bench.repeats,
    )
    # In half precision a near tie may fall either way.
    same = agreement(ours.result, baseline.result)
    note = f"{sum(map(len, prompts)) // len(prompts)} tokens a prompt; {same:.0%} of outputs equal"
    yield Row(
        f"4 shots, {len(prompts)} samples", ours, baseline, f"batch {size}", note, same >= 0.7
    )
