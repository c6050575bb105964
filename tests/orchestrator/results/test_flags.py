"""What misleads is said under the table, in the data, in a pivot and in the report."""

from dataclasses import replace

import pytest

from drg.metrics import References, health
from orchestrator.results.flags import raised_flags
from tests.drg.metrics.texts import reports
from tests.orchestrator.report.stores import fill_training
from tests.orchestrator.store.filling import SPLITS, TRAINED, drgctl, fill, model, rows, trial

HALF = replace(TRAINED, precision="bfloat16")


@pytest.fixture
def said_everywhere(db, tmp_path, no_drawing):
    def check(text):
        drgctl(db, "report", "--out", tmp_path / "r.html")
        assert text in (tmp_path / "r.html").read_text("utf-8")
        for options in ([], ["--pivot"], ["--format", "latex"]):
            assert text in drgctl(db, "leaderboard", *options).stdout

    return check


def flags(db):
    return {(row["beta"], row["seed"]): row["flags"] for row in rows(db, "leaderboard")}


@pytest.mark.parametrize(
    ("outputs", "raised"),
    [(reports(400), []), (reports(4) * 100, ["collapsed"]), ([""] * 400, ["collapsed"])],
)
def test_a_few_reports_for_hundreds_of_patients_is_a_collapse(outputs, raised):
    figures = vars(health(References(reports(400)), outputs))
    assert raised_flags(figures | {"repeated_trigrams": None}) == raised


def test_outputs_that_loop_are_flagged_though_their_length_is_right(
    db, store, tmp_path, said_everywhere
):
    targets = [sample.target for sample in SPLITS["test"]]
    loops = [" ".join(text.split()[:4] * 3) for text in targets]
    fill(store, "s", [model(), model(0.6)], [(trial(model()), loops), (trial(model(0.6)), 0.5)])
    assert flags(db) == {(0, 0): "looping", (0.6, 0): ""}
    said_everywhere("looping")
    arguments = ["score", "--no-meteor"]
    for name, lines in (("hypotheses", loops), ("references", targets)):
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
        arguments += [f"--{name}", tmp_path / f"{name}.txt"]
    assert rows(db, *arguments)[0]["flags"] == "looping"


@pytest.mark.parametrize(
    ("results", "details", "used"),
    [
        ({model(0.6, 1).id: HALF}, {}, "bfloat16"),
        ({}, {model(0.6, 1).id: {"precision": "float16"}}, "float32/float16"),
    ],
)
def test_seeds_in_two_precisions_are_shown_and_flagged(
    db, store, said_everywhere, results, details, used
):
    models = [model(beta, seed) for beta in (0.0, 0.6) for seed in (0, 1)]
    fill_training(store, results, models, models, details)
    assert {key for key, raised in flags(db).items() if raised} == {(0.6, 0), (0.6, 1)}
    assert rows(db, "leaderboard", "--where", "beta=0.6,seed=1")[0]["precision_used"] == used
    assert ", ".join(sorted(["float32", used])) in drgctl(db, "leaderboard").stdout
    assert "not all run in one precision" in drgctl(db, "compare", "beta=0", "beta=0.6").stderr
    said_everywhere(f"(3 in float32, 1 in {used})")


def test_an_ensemble_of_two_precisions_is_flagged(db, store):
    members = [model(0.0, seed) for seed in (0, 1)]
    joined = replace(model(ensemble=2), member_ids=[each.id for each in members])
    fill_training(store, {members[0].id: HALF}, [*members, joined], [joined])
    (row,) = rows(db, "leaderboard")
    assert (row["precision_used"], row["flags"]) == ("bfloat16+float32", "mixed_precision")


def test_a_precision_that_was_asked_for_is_no_mix(db, store):
    models = [model(0.0, precision="float32"), model(0.6, precision="bfloat16")]
    fill_training(store, {models[1].id: HALF}, models, models)
    assert set(flags(db).values()) == {""}


def test_cut_texts_are_counted(db, store, said_everywhere):
    whole, cut, images = models = [model(0.0), model(0.6), model(0.9)]
    images.settings["model"]["views"] = 1
    results = {
        cut.id: replace(TRAINED, truncated={"sources": 12, "targets": 3}),
        images.id: replace(TRAINED, truncated={"sources": 99, "targets": 0}),
    }
    fill_training(store, results, models, models, {cut.id: {"truncated": 5}, whole.id: {}})
    assert flags(db) == {(0, 0): "", (0.6, 0): "truncated", (0.9, 0): ""}
    (row,) = rows(db, "leaderboard", "--where", "beta=0.6")
    assert [row[f"truncated_{name}"] for name in ("sources", "targets", "inputs")] == [12, 3, 5]
    said_everywhere("12 training sources, 3 training targets, 5 validation and test inputs")


def test_inputs_that_were_trained_on_are_counted(db, store, said_everywhere):
    fill(store, "s", [model()], [(trial(model()), 0.5)])
    assert rows(db, "leaderboard")[0]["n_seen"] == 10
    said_everywhere("10 of the 40 test inputs are also in the training split")
