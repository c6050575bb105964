import re
from dataclasses import replace

import pytest

from tests.orchestrator.store.filling import drgctl, fill, model, rows, trial

WRITES = [
    "DELETE FROM outputs",
    "UPDATE trials SET decoder = 'x' RETURNING id",
    "DROP VIEW leaderboard",
    "CREATE TABLE copy AS SELECT * FROM outputs",
    "CREATE TEMP TABLE copy AS SELECT 1",
    "SELECT * INTO copy FROM outputs",
    "WITH gone AS (DELETE FROM outputs RETURNING 1) SELECT * FROM gone",
    "SELECT 1; DELETE FROM outputs",
    "SELECT 1; COMMIT; DELETE FROM outputs",
    "SELECT nextval('scores_id_seq')",
    "PRAGMA user_version = 7",
    "ATTACH '{file}' AS other",
    "VACUUM INTO '{file}'",
    "",
]


def test_no_statement_writes(db, store, tmp_path):
    fill(store, "one", [model()], [(trial(model()), 0.5)])
    everything = "SELECT * FROM leaderboard JOIN sample_results USING (trial_id, split)"
    before = rows(db, "sql", everything)
    for statement in WRITES:
        drgctl(db, "sql", statement.format(file=tmp_path / "copy.db"), exit_code=2)
    assert len(before) == 80
    assert rows(db, "sql", everything) == before
    assert not (tmp_path / "copy.db").exists()


@pytest.mark.usefixtures("store")
def test_queries_run_as_typed(db):
    query = "SELECT '5% :x ?' AS a, ROUND(1.25, 1) AS b, 2 AS b WHERE 'ab' LIKE 'a%';"
    assert rows(db, "sql", query) == [{"a": "5% :x ?", "b": 1.3, "b:3": 2}]
    assert drgctl(db, "sql", "SELECT n FROM leaderboard", "--format", "csv").stdout == "n\n"
    assert "cidre" in drgctl(db, "sql", "SELECT cidre FROM leaderboard", exit_code=2).stderr


def test_the_manual_names_every_column_and_its_examples_run(db, store, pytestconfig):
    fill(store, "one", [model()], [(trial(model()), 0.5)])
    manual = (pytestconfig.rootpath / "docs" / "sql.md").read_text()
    examples = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    assert examples
    assert all(rows(db, "sql", example) for example in examples)
    for view in ("leaderboard", "sample_results", "metrics", "settings", "costs"):
        columns = rows(db, "sql", f"SELECT * FROM {view} LIMIT 1")[0]
        assert {name for name in columns if f"`{name}`" not in manual} <= {"bleu_2", "bleu_3"}


def test_every_setting_is_a_row(db, store):
    trained = model(0.6, lr=1e-5, keep_best=True, schedule="it's: linear")
    fill(store, "one", [trained], [(trial(trained, "mine", seed=3), 0.5)])
    found = rows(db, "sql", "SELECT * FROM settings")
    assert {row["trial_id"] for row in found} == {trial(trained, "mine", seed=3).id}
    values = {(r["section"], r["setting"]): r["value"] for r in found}
    numbers = {(r["section"], r["setting"]): r["number"] for r in found if r["number"] is not None}
    assert numbers == {
        ("model", "width"): 32,
        ("train", "beta"): 0.6,
        ("train", "seed"): 0,
        ("train", "lr"): 1e-5,
        ("decode", "seed"): 3,
    }
    texts = [
        ("train", "keep_best"),
        ("train", "schedule"),
        ("decode", "decoder"),
        ("train", "beta"),
    ]
    assert [values[key] for key in texts] == ["true", "it's: linear", "mine", "0.6"]


def test_a_models_cost_includes_its_members_and_earlier_stages(db, store):
    bases = [model(seed=seed) for seed in (0, 1)]
    tuned = [replace(model(seed=n, scst_epochs=1), base_id=b.id) for n, b in enumerate(bases)]
    joined = replace(model(scst_epochs=1, ensemble=2), member_ids=[each.id for each in tuned])
    shown = [trial(each) for each in (bases[0], tuned[0], joined)]
    fill(store, "one", [*bases, *tuned, joined], [(each, 0.5) for each in shown])
    for found in (rows(db, "sql", "SELECT * FROM costs"), rows(db, "leaderboard")):
        costs = {r["trial_id"]: (r["train_seconds"], r["parameters"], r["device"]) for r in found}
        assert [costs[each.id] for each in shown] == [(s, 1000, "cpu") for s in (1.5, 3, 6)]
