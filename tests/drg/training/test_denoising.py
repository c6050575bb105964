from dataclasses import replace

import pytest

from drg.data.samples import Sample
from drg.settings import Recipe
from drg.training.denoising import denoising_first
from drg.training.supervised import supervised

PAIRS = [Sample(str(n), f"{n} {n} 9", "7") for n in range(10, 14)]
UNLABELLED = [Sample(str(n), f"{n} 9 9", "") for n in range(10, 14)]


@pytest.mark.parametrize("family", ["gpt2", "bart"])
def test_every_source_is_rebuilt_before_the_task_starts(family):
    recipe = Recipe.build(
        {"family": family, "layers": 1, "width": 8, "heads": 1},
        {"denoise_epochs": 2, "epochs": 3, "batch_size": 1},
    )
    model = recipe.model.create(PAIRS, None)
    task = supervised(model, model.prompts(PAIRS, None)[0], model.targets(PAIRS)[0], recipe.train)
    stage = denoising_first(task, model, PAIRS + UNLABELLED, recipe.train)

    def labels(*epochs):
        batches = [stage.objective.batch([i], epoch) for epoch in epochs for i in range(4)]
        return sorted([n for n in batch.tensors["labels"].tolist() if n >= 0] for batch in batches)

    copies = [replace(sample, target=sample.source) for sample in PAIRS + UNLABELLED]
    assert labels(1, 2) == sorted(model.targets(copies)[0])
    assert labels(3) == model.targets(PAIRS)[0]
    rates = [stage.schedule(step, stage.steps) for step in range(1, stage.steps + 1)]
    assert rates == [
        task.schedule(step, steps) for steps in (8, 12) for step in range(1, steps + 1)
    ]
