import pytest
import torch

from drg.settings import Recipe
from drg.training.scst import DRAWS, scst_stage
from tests.drg import pictures, tiny


def build(family, folder, **train):
    model, samples, cache = {"family": family, "max_target_tokens": 9}, tiny.samples(6), None
    if family != "gpt2":
        samples = pictures.studies(folder, 6)
        cache = pictures.cache(folder)
        cache.ensure(samples)
    recipe = Recipe.build(
        model | {"layers": 1, "width": 16, "heads": 2}, {"scst_epochs": 30, **train}
    )
    torch.manual_seed(0)
    model = recipe.model.create(samples, cache)
    return model, scst_stage(
        model, model.prompts(samples, cache)[0], model.targets(samples)[0], recipe.train
    )


@pytest.mark.parametrize("family", ["gpt2", "xlinear", "topdown"])
def test_every_weight_gets_a_gradient_in_half_precision(family, tmp_path):
    model, stage = build(family, tmp_path)
    with torch.autocast("cpu", torch.bfloat16):
        losses = stage.objective.loss(stage.objective.batch(range(6), 1))
    losses[0].backward()
    assert [name for name, p in model.named_parameters() if p.grad is None] == []


def test_the_loss_is_the_advantage_over_greedy_averaged_over_tokens(tmp_path, monkeypatch):
    objective = build("gpt2", tmp_path)[1].objective
    right, wrong = objective.targets[2], objective.targets[1]
    log_probs = -torch.arange(1.0, DRAWS + 1)
    monkeypatch.setattr(objective, "rollouts", lambda *_: ([right] + [wrong] * 4, log_probs))
    loss, reward, baseline = objective.loss(objective.batch([2], 1)).tolist()
    low = objective.cider.score([wrong], [right])[0]
    assert reward == pytest.approx((10 + 4 * low) / 5)
    tokens = len(right) + 4 * len(wrong)
    assert loss == pytest.approx(((10 - baseline) * 1 + (low - baseline) * 14) / tokens)


def test_the_entropy_bonus_raises_unlikely_draws_and_lowers_likely_ones(tmp_path, monkeypatch):
    def gradient(bonus):
        objective = build("gpt2", tmp_path, scst_entropy=bonus)[1].objective
        log_probs = (-torch.arange(1.0, DRAWS + 1)).requires_grad_()
        monkeypatch.setattr(objective, "rollouts", lambda _: ([[7, 8]] * DRAWS, log_probs))
        objective.loss(objective.batch([2], 1))[0].backward()
        return log_probs.grad * 2 * DRAWS

    assert (gradient(0.5) - gradient(0)).tolist() == pytest.approx([1, 0.5, 0, -0.5, -1], abs=1e-5)


def test_only_the_baseline_is_penalised(tmp_path):
    objective = build("gpt2", tmp_path, scst_penalty=3)[1].objective
    assert objective.greedy.decoder.trigram_penalty == 3
    assert objective.drawing.decoder.trigram_penalty == 0


def test_the_rate_follows_a_cosine_with_a_half_period_of_15_epochs(tmp_path):
    schedule = build("gpt2", tmp_path)[1].schedule
    assert [schedule(step, 300) for step in (1, 51, 151)] == pytest.approx([1, 0.75, 0])
