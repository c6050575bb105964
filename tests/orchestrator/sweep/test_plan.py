"""Ids, and what `drgctl sweep` and `drgctl init` do before Ray starts."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.grid import load_grid
from orchestrator.sweep.plan import make_plan
from tests.orchestrator.store.filling import drgctl, rows
from tests.orchestrator.sweep.driving import GRID, Sweep, query, write_grid


def ids(grid):
    plan = make_plan(load_grid(grid))
    return set(plan.models), set(plan.trials)


@pytest.mark.parametrize(
    ("change", "same_models", "same_trials"),
    [
        ({"name": "another", "score": {"preset": "gaiic"}}, True, True),
        ({"train": GRID["train"] | {"seed": 0, "scst_epochs": 0, "beta": [0.6, 0.0]}}, True, True),
        ({"decode": GRID["decode"] | {"trigram_penalty": 0, "alpha": 0.5}}, True, True),
        ({"decode": GRID["decode"] | {"max_new_tokens": 13}}, True, False),
        ({"data": GRID["data"] | {"limit": {"test": 5}}}, True, False),
        ({"data": GRID["data"] | {"limit": {"train": 50}}}, False, False),
        ({"data": GRID["data"] | {"seed": 1}}, False, False),
        ({"train": GRID["train"] | {"seed": 1}}, False, False),
    ],
)
def test_ids_follow_what_decides_the_result(tmp_path, change, same_models, same_trials):
    before, after = ids(write_grid(tmp_path)), ids(write_grid(tmp_path, **change))
    for old, new, same in zip(before, after, (same_models, same_trials), strict=True):
        assert old == new if same else old.isdisjoint(new)


@pytest.mark.parametrize(
    "released", json.loads(Path(__file__).with_name("released-ids.json").read_text())
)
def test_the_grids_of_the_first_release_keep_their_ids(released):
    plan = make_plan(load_grid(released["grid"]))
    assert list(plan.models) == released["models"]
    assert [*plan.trials, *plan.baselines] == released["trials"]


def test_moving_the_data_keeps_the_ids_and_editing_it_changes_them(tmp_path):
    original = ids(write_grid(tmp_path / "here"))
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    assert ids(moved / "grid.yaml") == original
    reports = moved / "reports.csv"
    reports.write_text(reports.read_text().replace(",left", ",Left"))
    assert ids(moved / "grid.yaml")[0].isdisjoint(original[0])


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.floats(0, 1), min_size=2, max_size=4, unique=True), st.randoms())
def test_a_wider_or_reordered_grid_keeps_its_ids(tmp_path_factory, betas, rng):
    folder = tmp_path_factory.mktemp("plan")
    narrow = ids(write_grid(folder, train={"beta": betas[1:], "lr": 0.5}))
    wide = ids(write_grid(folder, train={"lr": 0.5, "beta": rng.sample(betas, len(betas))}))
    assert [len(found) for found in wide] == [len(betas), 2 * len(betas)]
    assert narrow[0] < wide[0]
    assert narrow[1] < wide[1]


def test_an_ensemble_is_made_of_the_models_of_its_seeds(tmp_path):
    plan = make_plan(load_grid(write_grid(tmp_path, train=[{"seed": [0, 1]}, {"ensemble": 3}])))
    *single, joined = plan.models
    assert [plan.models[key].recipe.train.seed for key in single] == [0, 1, 2]
    assert plan.models[joined].parts == tuple(single)


@pytest.mark.parametrize(
    ("train", "named"), [({}, False), ({"keep_best": True}, True), ({"patience": 2}, True)]
)
def test_the_metric_names_a_model_only_if_it_steers_it(tmp_path, train, named):
    def model_ids(**score):
        return list(make_plan(load_grid(write_grid(tmp_path, train=train, score=score))).models)

    assert model_ids() == model_ids(metrics=["findings"], meteor=False)
    assert (model_ids() != model_ids(metric="bleu_4")) == named
    assert (model_ids() != model_ids(preset="gaiic")) == named


@pytest.mark.parametrize("keep_best", [False, True])
def test_validation_samples_name_a_model_only_if_they_pick_its_epoch(tmp_path, keep_best):
    train = {"keep_best": keep_best}
    whole = ids(write_grid(tmp_path, train=train))
    fewer = ids(write_grid(tmp_path, train=train, data=GRID["data"] | {"limit": {"val": 2}}))
    assert (whole[0] != fewer[0]) == keep_best


def test_unlabelled_sources_name_only_the_models_that_denoise(tmp_path):
    data = GRID["data"] | {"unlabelled": "more.txt"}
    grid = write_grid(tmp_path, train={"denoise_epochs": [0, 1]}, data=data)
    models = []
    for text in ("one source", "another"):
        (tmp_path / "more.txt").write_text(text)
        models.append(list(make_plan(load_grid(grid)).models))
    assert [a == b for a, b in zip(*models, strict=True)] == [True, False]
    grid = write_grid(tmp_path, data=data)
    refusal = drgctl(str(tmp_path / "x.db"), "sweep", "--grid", grid, exit_code=2).stderr
    assert "data.unlabelled has no effect" in refusal


def test_keep_best_without_validation_is_refused(tmp_path):
    data = GRID["data"] | {"split": {"train": 0.8, "test": 0.2}}
    grid = write_grid(tmp_path, train={"keep_best": True}, data=data)
    refusal = drgctl(str(tmp_path / "x.db"), "sweep", "--grid", grid, exit_code=2).stderr
    assert "train.keep_best needs a validation split" in refusal


def test_the_starter_grid_plans_without_creating_anything(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drgctl("", "init")
    assert [row["missing"] for row in rows("", "sweep", "--dry-run")] == ["model"] * 14
    assert [path.name for path in tmp_path.iterdir()] == ["grid.yaml"]


def test_init_never_overwrites(tmp_path):
    (tmp_path / "mine.yaml").write_text("name: mine")
    assert "exists already" in drgctl("", "init", tmp_path / "mine.yaml", exit_code=2).stderr
    assert (tmp_path / "mine.yaml").read_text() == "name: mine"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("path: absent.csv", "line 2: data.path names nothing"),
        ("path: reports.csv\n  source: sorce", "line 3: data.source"),
        ("path: reports.csv\n  limit:\n    tst: 5", "line 4: data.limit.tst is not a split"),
    ],
)
def test_a_mistake_in_the_data_section_names_its_line(tmp_path, data, message):
    grid = write_grid(tmp_path)
    grid.write_text(f"data:\n  {data}")
    assert message in drgctl(str(tmp_path / "x.db"), "sweep", "--grid", grid, exit_code=2).stderr
    assert not (tmp_path / "x.db").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cpus-per-trial=1.5"], "whole number, or a fraction of one"),
        (["--gpus-per-trial=nan"], "--gpus-per-trial"),
        (["--storage=/dev/null/runs"], "cannot write to the storage"),
    ],
)
def test_an_unusable_option_is_refused(tmp_path, options, message):
    arguments = ["sweep", "--grid", write_grid(tmp_path), *options]
    assert message in drgctl(str(tmp_path / "x.db"), *arguments, exit_code=2).stderr


def test_a_gpu_that_is_not_there_is_refused_before_ray_starts(tmp_path):
    with Sweep(write_grid(tmp_path), "--gpus=1", env={"CUDA_VISIBLE_DEVICES": ""}) as sweep:
        sweep.finish(2)
    assert "asks for 1 GPU, but PyTorch sees 0" in sweep.stderr
    assert "Starting Ray" not in sweep.stderr
    assert query(tmp_path / "drg-runs", "SELECT name FROM sweeps") == []
