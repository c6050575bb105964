import pytest

import drgctl as library
from drg.data.samples import Sample
from drg.metrics import ScoreSettings
from orchestrator.report.findings import findings
from orchestrator.results.leaderboard import leaderboard
from orchestrator.results.trials import Query
from tests.orchestrator.store.filling import baseline, drgctl, fill, model, rows, trial

TRUE = ["Cardiomegaly.", "Mild cardiomegaly and edema.", "Clear lungs.", "Possible effusion."] * 3
SPLITS = {
    split: [Sample(f"{split}{i}", "", text) for i, text in enumerate(TRUE)]
    for split in ("val", "test")
}
OUTPUTS = ["Enlarged heart.", "Edema.", "Cardiomegaly.", "No effusion."] * 3
TRIAL = trial(model())


def store_with(store, metrics):
    systems = [(TRIAL, OUTPUTS), (baseline("constant"), ["Clear lungs."] * 12)]
    score = ScoreSettings.build({"meteor": False, "metrics": metrics})
    fill(store, "s", [model()], systems, SPLITS, score)


@pytest.mark.parametrize("metrics", [["findings"], []])
def test_each_finding_has_its_counts_and_samples(store, db, metrics):
    store_with(store, metrics)
    table = {row.pop("finding"): row for row in rows(db, "findings", TRIAL.id)}
    assert len(table) == 14
    assert table["Cardiomegaly"] == {
        "support": 6,
        "named": 6,
        "missed": 3,
        "invented": 3,
        "precision": 0.5,
        "recall": 0.5,
        "f1": 0.5,
        "missed_in": ["test1", "test5", "test9"],
        "invented_in": ["test2", "test6", "test10"],
    }
    assert [table["Pleural Effusion"][key] for key in ("precision", "recall")] == [None, 0]
    assert "the outputs name 9 abnormalities, and the references 12" in (
        drgctl(db, "findings", TRIAL.id).stdout
    )


def test_a_findings_mistakes_are_shown_with_their_texts(store, db):
    store_with(store, ["findings"])
    asked = "findings", TRIAL.id, "--finding", "cardiomegaly"
    assert [list(row.values()) for row in rows(db, *asked, "--limit", 1)] == [
        ["test1", TRUE[1], "Edema.", "missed"],
        ["test2", TRUE[2], "Cardiomegaly.", "invented"],
    ]
    assert "sample test9: missed" in drgctl(db, *asked).stdout
    assert rows(db, *asked[:3], "lung_lesion") == []
    assert "did you mean edema?" in drgctl(db, *asked[:3], "oedema", exit_code=2).stderr
    refused = drgctl(db, *asked, "--labeller", "chexbert", exit_code=2)
    assert "rescore --metrics chexbert" in refused.stderr


def test_the_function_has_the_commands_columns(store, db):
    store_with(store, ["findings"])
    assert list(library.findings(TRIAL.id, db=db)) == list(rows(db, "findings", TRIAL.id)[0])
    assert len(library.findings(TRIAL.id, finding="Cardiomegaly", db=db)) == 6


def test_the_leaderboard_flags_only_the_system_that_names_nothing(store, db):
    store_with(store, ["findings"])
    flagged = {row["decoder"]: "no_abnormality" in row["flags"] for row in rows(db, "leaderboard")}
    assert flagged == {"gs": False, "constant": True}
    assert "N names almost no abnormality" in drgctl(db, "leaderboard").stdout


def test_a_papers_table_warns_of_a_system_that_names_nothing(store, db):
    score = ScoreSettings.build({"meteor": False, "metrics": "findings"})
    fill(store, "s", [model()], [(TRIAL, ["Clear lungs."] * 12)], SPLITS, score)
    printed = drgctl(db, "table")
    assert "names almost no abnormality" in printed.stderr
    assert "Findings macro F1" in printed.stdout


@pytest.mark.parametrize(
    ("references", "flagged"), [(TRUE, True), (TRUE[:4], False), (["Clear."] * 12, False)]
)
def test_score_flags_it_where_there_is_enough_to_name(db, tmp_path, references, flagged):
    (tmp_path / "a.txt").write_text("PICC in place.\n" * len(references))
    (tmp_path / "b.txt").write_text("\n".join(references))
    files = "--hypotheses", tmp_path / "a.txt", "--references", tmp_path / "b.txt"
    (row,) = rows(db, "score", *files, "--metrics", "findings", "--no-meteor")
    assert ("no_abnormality" in row["flags"]) == flagged


def test_the_figure_has_each_findings_recall_and_precision(store):
    store_with(store, ["findings"])
    recall, precision = findings(store, leaderboard(store, Query()).rankings[0]).panels
    assert recall.rows[1] == "Cardiomegaly (6)"
    heart = [panel.points[panel.points.finding == "Cardiomegaly"] for panel in (recall, precision)]
    assert dict(zip(heart[0].series, heart[0].x, strict=True)) == {
        "gs": 0.5,
        "constant baseline": 0,
    }
    assert list(heart[1].series) == ["gs"]
