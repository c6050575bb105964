import io

import pandas as pd
import pytest

from tests.orchestrator.store.filling import SPLITS, drgctl, fill, model, rows, trial

MODELS = [model(0.0), model(0.6)]
WORDY, RIGHT = map(trial, MODELS)
IDS = [sample.id for sample in SPLITS["test"]]
LINES = ["id,RadGraph F1", *(f"{key},0.5" for key in IDS)]


@pytest.fixture(autouse=True)
def stored(store):
    fill(store, "one", MODELS, [(WORDY, 0.8), (RIGHT, 0.4)])


def test_an_export_comes_back_with_scores_that_rank_like_our_own(db, tmp_path):
    frames = []
    for each, level in ((WORDY, 0.2), (RIGHT, 0.6)):
        for split in SPLITS:
            printed = drgctl(db, "samples", each.id, "--split", split, "--format", "json").stdout
            frame = pd.read_json(io.StringIO(printed), dtype=False)
            frames.append(
                frame.assign(radgraph=level + frame.position / 1000, radcliq=1 - level, remark="ok")
            )
    pd.concat(frames).to_csv(tmp_path / "scored.csv")
    said = drgctl(db, "import-scores", tmp_path / "scored.csv", "--lower-is-better", "RadCliQ")
    assert said.stderr == (
        "Imported radgraph, radcliq for 160 outputs, by sample_id. Not imported: remark.\n"
    )
    drgctl(db, "rescore", "--preset", "gaiic", "--no-meteor")

    for asked in ("--metric radgraph", "--metric radcliq", "--metric radgraph --signature gaiic"):
        top, other = rows(db, "leaderboard", *asked.split())
        assert (top["trial_id"], top["best"], other["tied"]) == (RIGHT.id, True, False)
        assert top["radgraph_low"] < top["radgraph"] == pytest.approx(0.6195)
    tests = {row["metric"]: row for row in rows(db, "compare", RIGHT.id, WORDY.id)}
    assert tests["radgraph"]["delta"] == pytest.approx(0.4)
    assert rows(db, "samples", RIGHT.id, "--metric", "radgraph")[0]["sample_id"] == "test0"
    assert len(rows(db, "sql", "SELECT * FROM leaderboard")) == 8


def test_importing_again_replaces_the_scores(db, tmp_path):
    for value in ("0.5", "0.25"):
        (tmp_path / "f.csv").write_text("\n".join(LINES).replace("0.5", value))
        drgctl(db, "import-scores", tmp_path / "f.csv", "--trial", RIGHT.id[:6])
    found = rows(db, "leaderboard", "--metric", "radgraph_f1")
    assert [(row["radgraph_f1"], row["rank"]) for row in found] == [(0.25, 1), (None, None)]


def test_an_export_brings_back_neither_our_scores_nor_another_direction(db, tmp_path):
    (tmp_path / "f.csv").write_text("id,hypothesis,reference\n1,Edema.,Edema.\n2,Clear.,Edema.")
    both = ["--hypotheses", tmp_path / "f.csv", "--references", tmp_path / "f.csv", "--no-meteor"]
    drgctl(db, "score", *both, "--name", "theirs", "--sweep", "two", "--metrics", "findings")
    (tmp_path / "f.csv").write_text("id,errors\n1,1\n2,3")
    drgctl(
        db, "import-scores", tmp_path / "f.csv", "--trial", "theirs", "--lower-is-better", "errors"
    )
    (tmp_path / "f.csv").write_text(drgctl(db, "samples", "theirs", "--format", "csv").stdout)
    said = drgctl(db, "import-scores", tmp_path / "f.csv").stderr
    assert said == "Imported errors for 2 outputs, by sample_id.\n"
    assert rows(db, "samples", "theirs", "--metric", "errors")[0]["errors"] == 3  # the worst


def test_what_is_not_imported_is_named(db, tmp_path):
    lines = ["accession,patient_id,BLEU-4,match,f1", *(f"{key},7,0.1,True,0.5" for key in IDS)]
    (tmp_path / "f.csv").write_text("\n".join(lines))
    said = drgctl(db, "import-scores", tmp_path / "f.csv", "--trial", "beta=0.6", "--sweep", "one")
    assert said.stderr == "Imported f1 for 40 outputs, by accession. Not imported: BLEU-4, match.\n"
    assert rows(db, "leaderboard", "--metric", "f1")[0]["trial_id"] == RIGHT.id


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (LINES[:-1], "lacks 1 of the samples"),
        ([*LINES, "test0,1"], "line 42 repeats"),
        ([*LINES, "7,1"], "line 42 has an id that is not in the test split"),
        ([*LINES[:-1], 'test39,"0,5"'], "line 41 has no number under radgraph_f1"),
        ([*LINES[:-1], "test39,nan"], "line 41 has no number"),
        (["id,cider", *LINES[1:]], "no new scores"),
        (["id,beta", *LINES[1:]], "a name that is taken"),
        (["id,???", *LINES[1:]], "column 2, whose heading '???' cannot name a metric"),
        (["id,", *LINES[1:]], "column 2, whose heading '' cannot name a metric"),
        (["study,f1", *LINES[1:]], "--id-column must name a column"),
    ],
)
def test_a_faulty_file_stores_nothing(db, tmp_path, lines, cause):
    (tmp_path / "f.csv").write_text("\n".join(lines))
    said = drgctl(db, "import-scores", tmp_path / "f.csv", "--trial", RIGHT.id, exit_code=2)
    assert cause in said.stderr
    assert rows(db, "sql", "SELECT * FROM metrics WHERE signature IS NULL") == []
