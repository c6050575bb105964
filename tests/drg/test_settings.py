import shutil

import pytest

from drg.decoding import Decoder
from drg.errors import SettingError
from drg.settings import Recipe


def test_equal_numbers_name_equal_work():
    first = Recipe.build({"layers": 2.0}, {"beta": -0.0, "lr": 5e-4})
    assert repr(first.identity()) == repr(Recipe.build({"layers": 2}, {"beta": 0}).identity())


def test_settings_that_do_nothing_stay_out_of_the_identity():
    assert Decoder.build(
        {"decoder": "gs", "rho": 0.7, "seed": 3, "trigram_penalty": 0}
    ).identity() == {
        "version": 1,
        "decoder": "gs",
        "precision": "auto",
    }
    assert Recipe.build({}, {"scst_lr": 1}).identity() == Recipe.build({}, {}).identity()


def test_scst_recipes_share_their_base():
    plain = Recipe.build({"family": "xlinear"}, {})
    for penalty in (0, 2):
        recipe = Recipe.build({"family": "xlinear"}, {"scst_epochs": 3, "scst_penalty": penalty})
        assert recipe.base().identity() == plain.identity() != recipe.identity()


def test_a_family_has_its_papers_defaults():
    image = Recipe.build({"family": "xlinear"}, {}).resolved()
    assert (image["model"]["width"], image["train"]["epochs"], image["train"]["lr"]) == (
        1024,
        60,
        1e-4,
    )
    assert "beta" not in image["train"]


def test_a_folder_is_named_by_its_content(tmp_path):
    def identity(folder):
        return Recipe.build({"pretrained": str(tmp_path / folder)}, {}).pinned().identity()

    (tmp_path / "a").mkdir()
    (tmp_path / "a/config.json").write_text("{}")
    with pytest.raises(SettingError, match="safetensors"):
        identity("a")
    (tmp_path / "a/model.safetensors").write_text("1")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert identity("a") == identity("b")
    (tmp_path / "b/model.safetensors").write_text("2")
    assert identity("a") != identity("b")


@pytest.mark.parametrize(
    ("model", "train", "message"),
    [
        ({}, {"betta": 0.6}, "train.betta is not a setting; did you mean beta"),
        ({}, {"beta": 1.5}, "train.beta must be at least 0 and at most 1"),
        ({}, {"epochs": 2.5}, "train.epochs must be a whole number"),
        ({}, {"epochs": True}, "train.epochs must be a whole number"),
        ({}, {"lr": float("nan")}, "train.lr must be a number"),
        ({"family": "gtp2"}, {}, "did you mean gpt2"),
        ({"width": 100}, {}, "multiple of model.heads"),
        ({"dropout": 0}, {"beta": 0.6}, "needs dropout"),
        ({"family": "topdown"}, {"beta": 0.6}, "only to text models"),
        ({"family": "topdown"}, {"masking": 0.1}, "train.masking applies only to text models"),
        ({"family": "bart"}, {"source_loss": 0.3}, "source_loss needs train.masking"),
    ],
)
def test_mistakes_are_named(model, train, message):
    with pytest.raises(SettingError, match=message):
        Recipe.build(model, train)
