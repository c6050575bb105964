"""`drgctl generate` and `drgctl export`, on tiny models that are really trained."""

import csv
import io
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

import drg
from drg.decoding import Decoder, Greedy
from drg.generator import Generator
from drg.models.features import FeatureCache
from drg.settings import Recipe
from drg.training.run import train
from orchestrator.output import STYLES
from orchestrator.store import open_store
from orchestrator.store.records import NewModel, NewSweep, NewTrial
from orchestrator.store.sweep_writer import SweepWriter
from tests.drg import pictures, tiny
from tests.orchestrator.store.filling import SCORING, baseline, drgctl, result, rows
from workers import checkpoints
from workers.storage import Location

GREEDY, SHORT, STALE, QUEUED = (letter * 16 for letter in "abcd")
SETTINGS = {SHORT: Decoder.build({"decoder": "dcs", "rho": 0.2, "max_new_tokens": 2})}


def record(folder, recipe, samples, features=None, grid="", **details):
    """A store with one model, as a sweep would leave it."""
    trained = train(recipe, samples, folder / "staged", features=features)
    published = checkpoints.publish(folder / "staged", Location(str(folder)), "m")
    location, weights = published.location, published.weights
    trials = [
        NewTrial(key, SETTINGS.get(key, Greedy()).resolved(), "m")
        for key in (GREEDY, SHORT, STALE, QUEUED)
    ]
    db = str(folder / "store.db")
    with open_store(db, create=True) as store, SweepWriter(store) as writer:
        models = [NewModel("m", recipe.resolved())]
        writer.plan(NewSweep("s", grid, SCORING, models, [*trials, baseline()]))
        writer.finish_model(
            "m", checkpoint=str(location), weights=weights, result=trained, environment={}
        )
        for key in (GREEDY, SHORT, STALE):
            used = "earlier" if key == STALE else weights
            done = result(writer, {"test": ["", ""]}, {"test": samples[:2]}, weights=used)
            writer.finish_trial(key, replace(done, details=details))
    return SimpleNamespace(db=db, folder=folder, checkpoint=location.local)


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    recipe = tiny.recipe({"max_source_tokens": 20, "dropout": 0}, epochs=12)
    return record(tmp_path_factory.mktemp("text"), recipe, tiny.samples())


@pytest.fixture
def inputs(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("ID,Findings\n010,lungs are clear\n=2,heart is enlarged\n003,lungs are clear\n")
    return path


def generate(db, trial, path, *options):
    found = rows(db, "generate", "--trial", trial, "--input", path, *options)
    return [(row["sample_id"], row["hypothesis"]) for row in found]


@pytest.mark.parametrize(
    "stored",
    [
        {"columns": {"format": "table", "source": ["organ", "state"], "id": ["case"]}},
        {"grid": "data: {path: t.csv, source: [organ, state], id: case}"},
    ],
    ids=["with the trial", "only in its grid"],
)
def test_the_grids_own_columns_are_read(tmp_path, inputs, stored):
    db = record(tmp_path, tiny.recipe(epochs=12), tiny.samples(), **stored).db
    assert "lacks organ" in refusal(db, GREEDY, inputs)
    inputs.write_text("case,findings,state,organ\nA1,heart is enlarged,are clear,lungs\n")
    done = drgctl(db, "generate", "--trial", GREEDY, "--input", inputs, "--format", "csv")
    assert done.stdout.splitlines()[1] == "A1,No acute disease."
    assert "column organ + state, with the ids in case" in done.stderr


def refusal(db, trial, path, *options, exit_code=2):
    done = drgctl(db, "generate", "--trial", trial, "--input", path, *options, exit_code=exit_code)
    assert done.stdout == ""
    return done.stderr


def test_ids_and_order_are_kept(text, inputs):
    assert generate(text.db, "aaaa", inputs) == [
        ("010", "No acute disease."),
        ("=2", "Cardiomegaly."),
        ("003", "No acute disease."),
    ]


def test_every_format(text, inputs):
    arguments = ["generate", "--trial", GREEDY, "--input", inputs, "--format"]
    printed = {style: drgctl(text.db, *arguments, style).stdout for style in STYLES}
    assert all(each.count("No acute disease.") == 2 for each in printed.values())
    assert list(csv.reader(io.StringIO(printed["csv"])))[2] == ["'=2", "Cardiomegaly."]


@pytest.mark.parametrize("style", ["csv", "json", "rexrank"])
def test_score_reads_back_what_is_written(text, inputs, tmp_path, style):
    outputs, references = tmp_path / "outputs.txt", tmp_path / "references.csv"
    arguments = ["generate", "--trial", GREEDY, "--input", inputs, "--format", style]
    outputs.write_text(drgctl(text.db, *arguments).stdout)
    references.write_text(
        "id,target\n=2,Cardiomegaly.\n003,No acute disease.\n010,No acute disease."
    )
    arguments = ["score", "--hypotheses", outputs, "--references", references, "--no-meteor"]
    assert rows(text.db, *arguments)[0]["rouge_l"] == pytest.approx(1)


def test_rexranks_form_keeps_its_fields(text, tmp_path):
    entry = {"id": 7, "section_findings": "heart is enlarged", "views": [{"age": 1.5}]}
    (path := tmp_path / "in.json").write_text(json.dumps({"A1": entry}))
    done = drgctl(text.db, "generate", "--trial", GREEDY, "--input", path, "--format", "rexrank")
    assert json.loads(done.stdout) == {"A1": entry | {"model_prediction": "Cardiomegaly."}}


@pytest.mark.parametrize("style", [*STYLES, "rexrank"])
def test_ctrl_c_leaves_the_finished_rows(text, tmp_path, monkeypatch, style):
    def run(self, samples, *rest, first=Generator.run):
        if samples[0].id != "1":
            raise KeyboardInterrupt
        return first(self, samples, *rest)

    monkeypatch.setattr(Generator, "run", run)
    (path := tmp_path / "in.txt").write_text("heart is enlarged\n" * 100)
    arguments = ["generate", "--trial", GREEDY, "--input", path, "--format", style]
    done = drgctl(text.db, *arguments, exit_code=130)
    assert done.stdout.count("Cardiomegaly.") == 32
    assert "Wrote 32 of 100." in done.stderr
    assert style not in ("json", "rexrank") or len(json.loads(done.stdout)) == 32


def test_lines_are_numbered_and_a_cut_input_is_counted(text, tmp_path):
    path = tmp_path / "new.txt"
    path.write_text("heart is enlarged\n" + "lungs are clear " * 20)
    done = drgctl(text.db, "generate", "--trial", GREEDY, "--input", path, "--format", "csv")
    assert done.stdout.splitlines()[1] == "1,Cardiomegaly."
    assert "1 of the inputs were cut to the 20 tokens" in done.stderr
    assert "lungs" not in done.stderr


def test_the_competitions_unlabelled_file(text, real_data):
    path = real_data / "gaiic" / "unlabelled.csv"
    ids = [line.split(",")[0] for line in path.read_text().splitlines()]
    assert [key for key, _ in generate(text.db, SHORT, path)] == ids


def test_named_columns(text, tmp_path):
    path = tmp_path / "new.tsv"
    path.write_text("accession\tbody\nA1\theart is enlarged\n")
    assert "--source-column must name a column" in refusal(text.db, GREEDY, path)
    options = ["--source-column", "body", "--id-column", "accession"]
    assert generate(text.db, GREEDY, path, *options) == [("A1", "Cardiomegaly.")]
    assert "--images has no effect" in refusal(text.db, GREEDY, path, "--images", tmp_path)


@pytest.mark.parametrize(
    ("trial", "message"),
    [(STALE, "other weights"), (QUEUED, "not finished"), (baseline().id, "has no model")],
)
def test_a_trial_without_its_weights_is_refused(text, inputs, tmp_path, trial, message):
    assert message in refusal(text.db, trial, inputs)
    assert message in drgctl(text.db, "export", trial, tmp_path / "out", exit_code=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_changed_checkpoint_is_refused(text, inputs, tmp_path):
    moved = shutil.copytree(text.folder, tmp_path / "moved")
    weights = moved / text.checkpoint.relative_to(text.folder) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\1")
    assert "damaged" in refusal(str(moved / "store.db"), GREEDY, inputs, exit_code=1)


def test_an_export_decodes_as_its_trial(text, inputs, tmp_path):
    drgctl(text.db, "export", SHORT, tmp_path / "out")
    loaded = drg.load(tmp_path / "out")
    assert loaded.defaults == SETTINGS[SHORT]
    (written,) = loaded.generate(["lungs are clear"])
    assert written == generate(text.db, SHORT, inputs)[0][1] == "No acute"
    again = drgctl(text.db, "export", GREEDY, tmp_path / "out", exit_code=2)
    assert "already exists" in again.stderr


def test_an_image_model_reads_images(tmp_path, inputs):
    (tmp_path / "views").mkdir()
    studies = pictures.studies(tmp_path / "views")
    model = {"family": "topdown", "width": 32, "dropout": 0, "max_target_tokens": 16}
    model["backbone"] = pictures.backbone(tmp_path / "backbone")
    recipe = Recipe.build(model, {"epochs": 50, "lr": 1e-2}).pinned()
    features = FeatureCache(tmp_path / "features", model["backbone"], recipe.model.revision)
    features.ensure(studies)
    db = record(tmp_path, recipe, studies, features).db

    table, lines = tmp_path / "studies.csv", tmp_path / "studies.txt"
    table.write_text("id,pa,lateral\nb,1-0.png,1-1.png\na,0-0.png,\n")
    options = ["--images", tmp_path / "views", "--image-column", "pa", "--image-column", "lateral"]
    expected = [("b", pictures.REPORTS["right"]), ("a", pictures.REPORTS["left"])]
    assert generate(db, GREEDY, table, *options) == expected
    lines.write_text("views/2-0.png\n")
    assert generate(db, GREEDY, lines) == [("1", pictures.REPORTS["none"])]
    lines.write_text("views/gone.png\n")
    assert "gone.png" in refusal(db, GREEDY, lines)
    lines.write_text("SECRET is clear.\n")
    assert "SECRET" not in refusal(db, GREEDY, lines)
    assert "--image-column must name a column" in refusal(db, GREEDY, inputs)
