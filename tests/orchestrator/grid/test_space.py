import pytest

from drg.errors import InputError
from tests.orchestrator.grid.test_grid import read

SEARCH = "search: {trials: 4}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "train:\n  lr: {uniform: [1, 2]}",
            "line 3: train.lr is a range, which needs a search; add",
        ),
        (SEARCH + "train: {lr: {loguniform: [1, 2]}}", "line 3: .*did you mean log_uniform"),
        (SEARCH + "train: {lr: {uniform: [2, 1]}}", "line 3: train.lr needs a range that rises"),
        (SEARCH + "train: {lr: {uniform: [1, .nan]}}", "needs a range that rises"),
        (SEARCH + "train: {lr: {uniform: [1, .inf]}}", "train.lr must be a number"),
        (SEARCH + "train: {lr: {uniform: 1}}", "needs two numbers after uniform"),
        (SEARCH + "train: {lr: {uniform: [a, 1]}}", "needs two numbers after uniform"),
        (SEARCH + "train: {lr: {min: 1, max: 2}}", r"or a range such as \{uniform"),
        (SEARCH + "train: {beta: {log_uniform: [0, 1]}}", "must start above 0"),
        (SEARCH + "train: {beta: {uniform: [0, 2]}}", "line 3: train.beta must be .*at most 1"),
        (SEARCH + "train: {epochs: {uniform: [0.5, 2]}}", "must be a whole number"),
        (SEARCH + "train: {seed: {uniform: [0, 9]}}", "list the seeds"),
        (SEARCH + "decode: {rho: {uniform: [0.1, 0.2]}}", "decode.rho has no effect"),
        (SEARCH + "train: {seed: [0, 1]}", "line 2: search has nothing to choose"),
        (SEARCH + "train: {lr: [1, 2], seed: [0, 1]}", "line 2: .*the lists give 2 combinations"),
        ("search:\n  trial: 4", "line 3: search.trial is not a setting; did you mean trials"),
        ("search: {trials: 0}", "line 2: search.trials must be at least 1 and at most 1000"),
        ("search: 4", r"line 2: search must be a mapping: \{trials: 20\}"),
        ("trials: 4", "indent it under search"),
    ],
)
def test_a_mistake_has_its_line_and_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_point_is_a_cell_at_each_seed_unless_it_is_ruled_out(tmp_path):
    text = """
model: [{width: {uniform: [8, 64]}, heads: 4}, {family: bart}]
train: {lr: {log_uniform: [1e-4, 1e-2]}, seed: [3, 4]}
decode: {decoder: [gs, dcs], rho: {uniform: [0.1, 0.2]}}
exclude: [{family: bart, decoder: dcs}]
"""
    space = read(tmp_path, SEARCH + text).space
    assert [name for name, one in space.dimensions.items() if getattr(one, "whole", 0)] == [
        "model.0.width"
    ]
    point = {"model": 0, "model.0.width": 12, "decode.decoder": "gs"}
    point = space.rounded(point | {"train.lr": 0.00123456, "decode.rho": 0.123456})
    assert (point["train.lr"], point["decode.rho"]) == (0.00123, 0.123)
    assert [(c.recipe.model.width, c.recipe.train.seed) for c in space.cells(point)] == [
        (12, 3),
        (12, 4),
    ]
    assert space.searched(point | {"model": 1}) == {
        "model": {"family": "bart"},
        "train": {"lr": 0.00123},
        "decode": {"decoder": "gs"},
    }
    assert space.cells(point | {"model.0.width": 13}) == []
    assert space.cells(point | {"model": 1, "decode.decoder": "dcs"}) == []
