from functools import partial

import pytest
import torch

import drg
from drg.data.samples import Sample
from drg.errors import InputError
from drg.hub import folder_digest
from drg.metrics import ScoreSettings
from drg.models.features import FeatureCache
from drg.settings import Recipe
from drg.training.records import Paused
from drg.training.run import train
from drg.training.validation import Validation
from tests.drg import pictures, tiny

SAMPLES = tiny.samples()


def figures(result, name):
    return [point.parts[name] for point in result.curve if name in point.parts]


@pytest.mark.parametrize(
    ("model", "settings"),
    [({}, {"beta": 0.5, "masking": 0.1}), ({"family": "bart"}, {"denoise_epochs": 1})],
)
def test_watching_validation_changes_no_weight(tmp_path, model, settings):
    recipe = tiny.recipe(model, epochs=2, **settings)
    plain = train(recipe, SAMPLES, tmp_path / "plain")
    points = []
    watched = train(recipe, SAMPLES, tmp_path / "w", validation=SAMPLES, on_progress=points.append)
    assert folder_digest(tmp_path / "w") == folder_digest(tmp_path / "plain")
    assert [point.loss for point in watched.curve] == [point.loss for point in plain.curve]
    assert len(figures(watched, "val_cider")) == watched.curve[-1].epoch
    assert list(points[-1].validation) == ["val_loss", "val_cider"]


def test_nor_does_it_change_an_image_model_in_either_stage(tmp_path):
    model = {"family": "topdown", "backbone": pictures.backbone(tmp_path / "net"), "width": 16}
    recipe = Recipe.build(model, {"epochs": 2, "scst_epochs": 2, "scst_batch_size": 8}).pinned()
    samples = pictures.studies(tmp_path)[:4]
    cache = FeatureCache(tmp_path / "cache", recipe.model.backbone, recipe.model.revision)
    cache.ensure(samples)
    for name, validation in (("plain", ()), ("watched", samples)):
        run = partial(train, samples=samples, features=cache, validation=validation)
        run(recipe.base(), folder=tmp_path / f"{name}-base")
        result = run(recipe, folder=tmp_path / name, base=tmp_path / f"{name}-base")
    assert len(figures(result, "val_loss")) == len(figures(result, "val_cider")) == 2
    assert folder_digest(tmp_path / "watched") == folder_digest(tmp_path / "plain")


def test_an_epochs_figures_are_those_of_the_saved_model(tmp_path):
    samples, score = SAMPLES[:3], ScoreSettings(metric="rouge_l")
    recipe = tiny.recipe(epochs=4, precision="float32", batch_size=2, masking=0.1)
    last = train(recipe, SAMPLES, tmp_path, validation=samples, score=score).curve[-1].parts
    generator = drg.load(tmp_path)
    outputs = generator.generate([s.source for s in samples], precision="float32")
    scored = drg.score(outputs, [s.target for s in samples], meteor=False)
    assert last["val_rouge_l"] == pytest.approx(scored["rouge_l"])
    model, total, count = generator.model.cpu(), 0, 0
    pairs = zip(model.prompts(samples, None)[0], model.targets(samples)[0], strict=True)
    for prompt, target in pairs:
        labels = torch.tensor([[-100] * len(prompt) + target])
        total += model.lm(torch.tensor([[*prompt, *target]]), labels=labels).loss * len(target)
        count += len(target)
    assert last["val_loss"] == pytest.approx(total.item() / count, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "metric", "name", "epochs", "kept"),
    [
        ({"keep_best": True}, "cider", "validation", 6, 6),
        ({"keep_best": True}, "max_trr", "val_max_trr", 6, 1),
        ({"keep_best": True, "patience": 2}, "cider", "val_cider", 4, 3),
        ({"patience": 2}, "bleu_4", "val_bleu_4", 4, 4),
        ({"patience": 1, "denoise_epochs": 3, "epochs": 3}, "cider", "val_cider", 5, 5),
    ],
)
def test_the_metric_picks_the_epoch(tmp_path, monkeypatch, settings, metric, name, epochs, kept):
    scores, seen = iter([1.0, 3.0, 3.0, 2.0, 2.0, 4.0]), []

    def validate(self):
        seen.append(self.model.lm.lm_head.weight.detach().cpu().clone())
        return {name: next(scores), "val_loss": 1.0}

    monkeypatch.setattr(Validation, "__call__", validate)
    recipe, score = tiny.recipe(**{"epochs": 6} | settings), ScoreSettings(metric=metric)
    result = train(recipe, SAMPLES[:8], tmp_path, validation=SAMPLES, score=score)
    assert result.curve[-1].epoch == len(seen) == epochs
    assert drg.load(tmp_path).model.lm.lm_head.weight.cpu().equal(seen[kept - 1])


def test_keep_best_takes_cider_over_the_models_tokens(tmp_path):
    validation = [Sample(str(i), text, text) for i, text in enumerate(["1 2 3 4", "5 6 7 8"])]
    for setting in ("keep_best", "patience"):
        with pytest.raises(InputError, match=f"{setting} needs validation samples"):
            train(tiny.recipe(**{setting: setting == "keep_best" or 1}), validation, tmp_path)
    recipe = tiny.recipe(epochs=20, keep_best=True)
    scores = figures(train(recipe, validation * 8, tmp_path, validation=validation), "validation")
    assert len(scores) == 20
    assert scores[0] < scores[-1] == pytest.approx(10)


def test_a_paused_training_ends_as_an_undisturbed_one(tmp_path):
    run = partial(train, tiny.recipe(epochs=3), SAMPLES, validation=SAMPLES[:3])
    whole = run(tmp_path / "whole")
    scores, losses = figures(whole, "val_cider"), figures(whole, "val_loss")
    for epoch in (1, 2):
        with pytest.raises(Paused) as paused:
            run(tmp_path / "cut", state=tmp_path / "state", pause=epoch)
        assert paused.value == Paused(epoch, scores[epoch - 1], losses[epoch - 1])
    assert run(tmp_path / "cut", state=tmp_path / "state", pause=3).curve == whole.curve
    assert folder_digest(tmp_path / "cut") == folder_digest(tmp_path / "whole")
