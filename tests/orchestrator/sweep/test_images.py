"""Image models in a sweep: shared features, a shared first stage, and their own baselines."""

import json

import pytest

from drg.errors import InputError
from drg.hub import folder_digest
from orchestrator.grid import load_grid
from orchestrator.sweep.plan import make_plan
from tests.drg.pictures import backbone, studies
from tests.orchestrator.store.filling import drgctl
from tests.orchestrator.sweep.driving import Sweep, query, write_grid
from tests.workers.s3 import s3
from workers.features import open_features
from workers.jobs.base import Context, Workspace
from workers.storage import Location

__all__ = ["s3"]

MODEL = {"family": "topdown", "backbone": "backbone", "width": 16}
DATA = {"path": "studies.jsonl", "image": "image", "target": "report"}


@pytest.fixture
def samples(tmp_path):
    backbone(tmp_path / "backbone")
    made = studies(tmp_path, 30)
    lines = [{"image": "\n".join(i.path.name for i in s.images), "report": s.target} for s in made]
    (tmp_path / "studies.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return made


def test_ids_change_only_where_the_backbone_is_fed_otherwise(samples, tmp_path, monkeypatch):
    # The folder's files would change its digest, and with it every id.
    monkeypatch.setattr("drg.hub.folder_digest", lambda folder: "same")

    def ids(processor, views=2):
        (tmp_path / "backbone/preprocessor_config.json").write_text(json.dumps(processor))
        grid = write_grid(tmp_path, data=DATA, model=MODEL | {"views": views}, train={})
        plan = make_plan(load_grid(grid))
        return {*plan.models, *plan.baselines}

    stock = ids({})
    assert ids({"size": 224, "image_mean": [0.485, 0.456, 0.406]}) == stock
    for other in (ids({"size": 384}), ids({"image_mean": 0.5}), ids({}, views=1)):
        assert len(other & stock) == 1  # the constant report


def test_scst_cells_share_features_and_their_first_stage(samples, tmp_path):
    train = {"epochs": 2, "scst_epochs": 1, "scst_penalty": [0, 2], "scst_batch_size": 8}
    decode = {"decoder": "beam", "max_new_tokens": 8}
    grid = write_grid(
        tmp_path, data=DATA, model=MODEL | {"max_target_tokens": 8}, train=train, decode=decode
    )
    with Sweep(grid, "--no-dashboard") as sweep:
        sweep.finish()
    runs = tmp_path / "drg-runs"
    assert "image features 1/1, models 3/3, trials 2/2" in sweep.stderr
    assert len(list(runs.glob("features/*/*/*.npy"))) == sum(len(s.images) for s in samples)
    models = query(runs, "SELECT id, base_id FROM models ORDER BY finished_at, base_id")
    assert [model["base_id"] for model in models] == [None, models[0]["id"], models[0]["id"]]
    board = query(runs, "SELECT decoder, rouge_l FROM leaderboard WHERE split = 'test'")
    decoders = sorted(row["decoder"] for row in board)
    assert decoders == ["beam", "beam", "constant", "nearest", "shuffled", "shuffled"]
    # Each kind of report has its own texture, so the nearest image has the right one.
    assert [row["rouge_l"] for row in board if row["decoder"] == "nearest"] == [1]
    assert "All are stored" in drgctl(str(runs), "sweep", "--grid", grid, "--dry-run").stdout


@pytest.fixture
def with_text(samples, tmp_path):
    """The images give the findings, and the text gives the last word."""
    rows = [json.loads(line) for line in (tmp_path / "studies.jsonl").read_text().splitlines()]
    for number, row in enumerate(rows):
        row["shift"] = ("day", "night")[number // 3 % 2]
        row["report"] += f" Read by {row['shift']}."
    (tmp_path / "studies.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return DATA | {"source": "shift"}


def test_retrieval_with_both_inputs_gets_its_controls(with_text, tmp_path):
    grid = write_grid(
        tmp_path,
        data=with_text,
        model={"family": "retrieval", "backbone": "backbone", "ridge": 0.1},
        train={},
        decode={},
    )
    plan = make_plan(load_grid(grid))
    context = Context(Workspace(plan.data, Location(str(tmp_path / "runs"))), lambda progress: None)
    (model,), (trial,) = plan.models.values(), plan.trials.values()
    checkpoint = model.run(context, []).checkpoint
    controls = {baseline.name: baseline for baseline in plan.baselines.values()}
    assert controls.keys() == {"constant", "nearest", "text-only", "shuffled"}
    references = [sample.target for sample in plan.data.test]
    assert trial.run(context, checkpoint).outputs["test"] == references
    for name, inputs in {"text-only": {}, "shuffled": checkpoint}.items():
        outputs = controls[name].run(context, inputs).outputs["test"]
        assert outputs != references
        # Both still read the text.
        assert [text.split()[-1] for text in outputs] == [text.split()[-1] for text in references]


def test_a_consensus_of_models_that_read_both_has_its_images_shuffled(with_text, tmp_path):
    retrieval = {"family": "retrieval", "backbone": "backbone", "ridge": [0.1, 0.2]}
    bart = {"family": "bart", "backbone": "backbone", "layers": 1, "width": 16, "heads": 2}
    decode = {"decoder": ["gs", "consensus"], "max_new_tokens": 12}
    grid = write_grid(
        tmp_path, data=with_text, model=[retrieval, bart], train={"epochs": 1}, decode=decode
    )
    with Sweep(grid, "--no-dashboard") as sweep:
        sweep.finish()
    runs = tmp_path / "drg-runs"
    assert len(query(runs, "SELECT id FROM trials WHERE kind = 'shuffled'")) == 4
    plan = make_plan(load_grid(grid))
    (vote,) = plan.votes
    (control,) = (key for key, one in plan.baselines.items() if one.parent_id == vote)

    def outputs(trial_id):
        where = f"trial_id = '{trial_id}' AND split = 'test' ORDER BY position"
        found = query(runs, f"SELECT hypothesis FROM sample_results WHERE {where}")
        return [row["hypothesis"] for row in found]

    references = [sample.target for sample in plan.data.test]
    assert outputs(vote) == references != outputs(control)
    assert [t.split()[-1] for t in outputs(control)] == [t.split()[-1] for t in references]
    assert "All are stored" in drgctl(str(runs), "sweep", "--grid", grid, "--dry-run").stdout
    drgctl(str(runs), "report", "--out", tmp_path / "report.html")


def test_train_and_decode_apply_only_to_the_networks_of_a_grid(samples, tmp_path):
    retrieval = {"family": "retrieval", "backbone": "backbone"}
    axes = {"train": {"epochs": [1, 2]}, "decode": {"decoder": ["gs", "beam"]}}
    mixed = make_plan(load_grid(write_grid(tmp_path, data=DATA, model=[MODEL, retrieval], **axes)))
    bare = {"data": DATA, "model": retrieval, "train": {}, "decode": {}}
    (alone,) = make_plan(load_grid(write_grid(tmp_path, **bare))).trials
    assert (len(mixed.models), len(mixed.trials), alone in mixed.trials) == (3, 5, True)
    for section, given in axes.items():
        with pytest.raises(InputError, match=rf"{section}\.\w+ has no effect: the model"):
            load_grid(write_grid(tmp_path, **bare | {section: given}))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"data": DATA}, "model.family gpt2 reads text, but the data gives images"),
        ({"model": MODEL, "train": {}}, "model.family topdown reads images, but the data gives t"),
    ],
)
def test_a_model_that_cannot_read_the_data_is_refused(samples, tmp_path, sections, message):
    grid = write_grid(tmp_path, **sections)
    assert message in drgctl(str(tmp_path / "x.db"), "sweep", "--grid", grid, exit_code=2).stderr
    assert not (tmp_path / "x.db").exists()


def test_features_on_s3_reach_a_node_that_has_no_images(samples, tmp_path, s3, monkeypatch):
    folder = tmp_path / "backbone"
    storage, weights = Location.parse(s3), (str(folder), folder_digest(folder), 2)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
    computed = open_features(storage, *weights, samples).pooled(samples)
    for image in tmp_path.glob("*.png"):
        image.unlink()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second"))
    assert (open_features(storage, *weights, samples).pooled(samples) == computed).all()
