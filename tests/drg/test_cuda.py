"""Whole trainings on a GPU. Run these with `pytest -m cuda`."""

import pytest

import drg
from drg.models.families import Family
from drg.settings import Recipe
from drg.training import resume
from drg.training.run import train
from tests.drg import pictures, tiny

pytestmark = pytest.mark.cuda


def prepared(family, folder):
    model = {"family": family, "layers": 1, "width": 32, "heads": 2, "dropout": 0}
    if not Family.build({"family": family}).reads.images:
        return model, tiny.samples(), None
    samples, cache = pictures.studies(folder), pictures.cache(folder)
    cache.ensure(samples)
    return model | {"backbone": cache.backbone}, samples, cache


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_a_resumed_clpce_training_learns_its_task(tmp_path, monkeypatch, precision):
    monkeypatch.setattr(resume, "_OVERHEAD", 1e9)
    recipe, samples = tiny.recipe(beta=0.3, epochs=30, precision=precision), tiny.samples()
    with pytest.raises(ZeroDivisionError):
        train(recipe, samples, tmp_path, state=tmp_path / "state", on_state=lambda: 1 / 0)
    train(recipe, samples, tmp_path, state=tmp_path / "state")
    outputs = drg.load(tmp_path).generate([s.source for s in samples[:3]], precision=precision)
    assert outputs == [sample.target for sample in samples[:3]]


@pytest.mark.parametrize("family", ["gpt2", "xlinear"])
def test_scst_keeps_a_learnt_task(family, tmp_path):
    settings, samples, cache = prepared(family, tmp_path)
    recipe = Recipe.build(settings, {"epochs": 50, "lr": 1e-2, "batch_size": 8, "scst_epochs": 1})
    train(recipe.base(), samples, tmp_path / "base", features=cache)
    result = train(recipe, samples, tmp_path / "scst", base=tmp_path / "base", features=cache)
    assert result.curve[-1].parts["baseline"] > 3
