"""Slices and external test sets, added to a finished sweep."""

import csv
from pathlib import Path

import pytest

import drg
import drgctl as api
from tests.drg.pictures import backbone, studies
from tests.orchestrator.store.filling import drgctl, rows
from tests.orchestrator.sweep.driving import query, write_grid
from tests.orchestrator.sweep.test_run import QUICK, on_workers, sweep, with_metric

__all__ = ["on_workers"]

HEADER = ["accession", "patient", "text", "summary", "sex"]
DATA = {"path": "own.csv", "source": "text", "target": "summary", "id": "accession"}
SUMMARIES = ["Left pleural effusion.", "No acute disease.", "Clear lungs.", "Right pneumothorax."]
OTHER = {"external": {"site-b": {"path": "other.csv"}}}


def records(site, count):
    return [
        [
            f"{site}{i}",
            f"p{site}{i // 2}",
            f"{site} {i} view {i % 3}",
            SUMMARIES[i % 4],
            "FfM"[i % 3],
        ]
        for i in range(count)
    ]


def save(name, body, header=HEADER):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *body])


@pytest.fixture
def run(tmp_path, on_workers):
    save("own.csv", records("a", 120))
    save("other.csv", records("b", 14))

    def run(name="canary", exit_code=0, score=None, **data):
        score = {"meteor": False, **(score or {})}
        grid = write_grid(tmp_path, name=name, **QUICK, data=DATA | data, score=score)
        return sweep(grid, exit_code=exit_code)

    return run


def outputs():
    return query("", "SELECT * FROM sample_results WHERE split IN ('val', 'test') ORDER BY 1, 2, 4")


def test_slices_of_a_finished_sweep_need_no_worker_and_equal_the_subsets_scores(run, on_workers):
    run(score={"metrics": ["findings"]})
    run(score={"metrics": ["findings"]}, slices=["sex"])
    assert len(on_workers) == 1
    texts = api.samples("nearest")
    numbers = texts.sample_id.str[1:].astype(int)
    subsets = {
        "sex=M": numbers % 3 == 2,
        "sex=F": numbers % 3 != 2,
        "reference=normal": (numbers % 4).isin([1, 2]),
        "reference=abnormal": (numbers % 4).isin([0, 3]),
    }
    for asked in ("sex", "reference"):
        for row in rows("", "leaderboard", "--slice", asked, "--where=decoder=nearest"):
            part = texts[subsets.pop(row["slice"].replace("=f", "=F"))]
            alone = drg.score(part.hypothesis, part.reference, meteor=False, metrics=["findings"])
            for name in ("n", "bleu_2", "rouge_l", "findings_micro_f1"):
                assert row[name] == pytest.approx(alone[name])
            assert row["rouge_l_low"] <= row["rouge_l"] <= row["rouge_l_high"]
    assert not subsets

    stored = api.sql("SELECT * FROM slices WHERE split = 'test' AND level = 'abnormal'")
    stored = stored.set_index(["trial_id", "metric"])
    board = api.leaderboard(slice="abnormal").set_index("decoder")
    tests = api.compare("nearest", "constant", slice="abnormal").set_index("metric")
    for metric in ("rouge_l", "findings_micro_f1"):
        own = stored.loc[board.trial_id["nearest"], metric]
        assert (own.value, own.low) == tuple(board.loc["nearest", [metric, f"{metric}_low"]])
        assert tests.delta[metric] == pytest.approx(own.value - board[metric]["constant"])
    assert board.index[board.best] == api.leaderboard().query("best").decoder.to_numpy()
    differing = api.compare("nearest", "constant", slice="normal", samples=100)
    assert set(differing.reference) == set(SUMMARIES[1:3])
    assert "samples with sex=M" in drgctl("", "leaderboard", "--slice=SEX=m").stdout
    assert "sex=M" in drgctl("", "compare", "best", "decoder=gs", "--slice=sex").stdout
    assert len(rows("", "leaderboard", "--slice=sex", "--pivot")) == 8
    printed = drgctl("", "table", "--slice=reference", "--columns=cider").stdout
    assert printed.split()[:5] == ["System", "abnormal:", "CIDEr", "↑", "normal:"]
    assert "did you mean sex" in drgctl("", "leaderboard", "--slice=sexe", exit_code=2).stderr


def test_slices_follow_an_edited_column_an_edited_metric_and_imported_scores(run, plugin, tmp_path):
    for value, sex in ((1, "X"), (2, "")):
        save("own.csv", [[*row[:4], sex] for row in records("a", 120)])
        with_metric(plugin, tmp_path, f"return {value}")
        run(score={"metrics": ["mine"]}, slices="sex")
    api.import_scores(api.samples("nearest").assign(errors=3))
    found = api.sql(
        "SELECT DISTINCT level, metric, value FROM slices "
        "WHERE slice = 'sex' AND metric IN ('mine', 'errors') ORDER BY metric"
    )
    assert found.to_numpy().tolist() == [["(blank)", "errors", 3], ["(blank)", "mine", 2]]


def test_an_external_set_decodes_only_its_own_samples(run, on_workers, monkeypatch):
    from drg.generator import Generator

    run()
    before, board = outputs(), rows("", "leaderboard")
    decoded, decode = [], Generator.run

    def counting(self, samples, *rest):
        decoded.append(len(samples))
        return decode(self, samples, *rest)

    monkeypatch.setattr(Generator, "run", counting)
    assert "To run: only their outputs for site-b" in run(**OTHER, slices="sex")
    assert (on_workers[1], decoded) == (["external"] * 2, [14, 14])
    assert (outputs(), rows("", "leaderboard")) == (before, board)
    assert "All are stored" in run(**OTHER, slices="sex") and len(on_workers) == 2

    other = rows("", "leaderboard", "--split=site-b")
    assert {(r["trial_id"], r["best"], r["n"]) for r in other} == {
        (r["trial_id"], r["best"], 14) for r in board
    }
    assert api.leaderboard(split="site-b", slice="sex=M").n.tolist() == [4] * 4
    assert set(api.table(split="test,site-b", columns="cider").n) == {24, 14}
    texts = api.samples("nearest", split="site-b")
    assert set(texts.sample_id) == {f"b{i}" for i in range(14)}
    api.import_scores(texts.assign(errors=1))
    texts.to_csv("copied.csv")
    api.score("copied.csv", "copied.csv", name="copy", split="site-b", meteor=False)
    assert not api.compare("copy", "nearest", split="site-b").delta.any()
    drgctl("", "review", "decoder=gs", "nearest", "--split=site-b")
    assert (
        "did you mean site-b"
        in drgctl("", "samples", "nearest", "--split=site", exit_code=2).stderr
    )

    # An edited file replaces its outputs, unless another sweep shows them too.
    save("other.csv", [row[:4] for row in records("b", 6)], HEADER[:4])
    assert "give this set another name" in run("second", exit_code=2, **OTHER)
    run(**OTHER, slices="sex")
    assert set(api.leaderboard(split="site-b").query("kind != 'imported'").n) == {6}
    assert outputs() == before


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"slices": ["sex", "accession"]}, "data.slices names accession, which has 36 values"),
        ({"slices": "age"}, "data.slices must name a column"),
        ({"external": {"b": {"path": "own.csv"}}}, "one patient is in two splits: train"),
        ({"external": {"b": {"path": "own.csv", "group": "none"}}}, "b rows are also train rows"),
        ({"external": {"b": {"path": "lost.csv"}}}, "data.external.b.path names nothing"),
        ({"external": {"b": {"path": "other.csv", "seed": 1}}}, "external.b.seed has no effect"),
        ({"external": {"test": {"path": "other.csv"}}}, "cannot name a set 'test'"),
        ({"external": ["other.csv"]}, "must give each set a name and a section"),
    ],
)
def test_bad_slices_and_leaking_sets_are_refused(run, data, message):
    assert message in run(exit_code=2, **data)


def test_a_patient_with_one_training_row_cannot_be_in_an_external_set(run):
    save("own.csv", [[key, f"p{key}", *rest] for key, _, *rest in records("a", 120)])
    save("other.csv", [[key, f"pa{key[1:]}", *rest] for key, _, *rest in records("b", 14)])
    assert "one patient is in two splits" in run(exit_code=2, **OTHER)


def test_another_sites_images_get_features_and_every_baseline(tmp_path, on_workers):
    backbone(tmp_path / "backbone")
    made = [
        ["\n".join(image.path.name for image in study.images), study.target]
        for study in studies(tmp_path, 36)
    ]
    save("own.csv", made[:30], ["image", "report"])
    save("other.csv", made[30:], ["image", "report"])
    save("same.csv", [[f"b{i}", *made[i]] for i in range(8)], ["id", "image", "report"])

    def run(exit_code=0, **data):
        model = {"family": "topdown", "backbone": "backbone", "width": 16}
        sections = {"train": {"epochs": 1}, "decode": {"max_new_tokens": 4}}
        data = {"path": "own.csv", "image": "image", **data}
        return sweep(write_grid(tmp_path, data=data, model=model, **sections), exit_code=exit_code)

    run()
    run(**OTHER)
    assert sorted(on_workers[1]) == ["external", "external", "features"]
    board = api.leaderboard(split="site-b", metric="rouge_l").set_index("decoder")
    assert board.rouge_l["nearest"] == 1
    assert board.query("kind == 'model'").rouge_l_shuffled.notna().all()
    drgctl("", "report", "--split=site-b")
    assert "on site-b" in Path("report.html").read_text()
    said = run(exit_code=2, external={"b": {"path": "same.csv"}})
    assert "studies the images of train or val rows" in said
