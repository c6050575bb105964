import json
import shutil
from dataclasses import replace

import pytest

from drg.data.samples import Image, Sample
from drg.metrics import ScoreSettings, score
from orchestrator.store import open_store, queries
from orchestrator.store.records import NewSweep
from orchestrator.store.sweep_writer import Claim, SweepWriter
from tests.orchestrator.store.filling import (
    SCORING,
    SPLITS,
    TRAINED,
    baseline,
    drgctl,
    fill,
    model,
    noisy,
    rescore,
    result,
    rows,
    trial,
)

MODEL = model(beta=0.6, seed=2**62)
GREEDY, DIVERSE = trial(MODEL), trial(MODEL, "dcs", rho=0.1)
PLAN = NewSweep("one", "name: one\n", SCORING, [MODEL], [GREEDY, DIVERSE])
OUTPUTS = {name: noisy(split, 0.6, name) for name, split in SPLITS.items()}
OTHER_OUTPUTS = {name: noisy(split, 0.2, name) for name, split in SPLITS.items()}


def count(db, table):
    return rows(db, "sql", f"SELECT COUNT(*) AS n FROM {table}")[0]["n"]


def hypotheses(db):
    query = "SELECT hypothesis FROM sample_results WHERE split = 'test' ORDER BY position"
    return [row["hypothesis"] for row in rows(db, "sql", query)]


def test_the_leaderboard_view_has_the_scores_of_the_outputs(db, store):
    fill(store, "one", [MODEL], [(DIVERSE, OUTPUTS), (baseline(), 0.1)])
    view = rows(db, "sql", "SELECT * FROM leaderboard WHERE split = 'test' ORDER BY decoder")
    expected = score(OUTPUTS["test"], [s.target for s in SPLITS["test"]], meteor=False)
    expected |= {"sweep": "one", "trial_id": DIVERSE.id, "model_id": MODEL.id, "split": "test"}
    expected |= {"beta": 0.6, "decoder": "dcs", "rho": 0.1, "seed": 2**62, "meteor": None}
    assert {key: view[0][key] for key in expected} == expected
    assert [view[1][key] for key in ("model_id", "beta", "rho", "seed")] == [None] * 4
    printed = rows(db, "leaderboard")[0]
    assert {key: printed[key] for key in expected} == expected


def test_the_sample_view_keeps_any_text(db, store):
    odd = ["a 'b'\n\"c\"\t\\N 肺 😀", "", "nul\0here"]
    outputs = {name: odd + texts[3:] for name, texts in OUTPUTS.items()}
    with SweepWriter(store) as writer:
        writer.plan(PLAN)
        writer.finish_trial(DIVERSE.id, result(writer, outputs, candidates=[odd] * 40))
    kept = [*odd[:2], "nul here"]
    assert hypotheses(db)[:3] == kept
    (row,) = rows(db, "sql", "SELECT * FROM sample_results WHERE sample_id = 'test1'")
    assert (row["source"], row["reference"]) == ("source 1", SPLITS["test"][1].target)
    assert (row["max_trr"], row["cider"], row["rouge_l"], row["seen"]) == (None, 0, 0, 0)
    assert json.loads(row["candidates"]) == kept
    query = "SELECT AVG(cider) AS cider FROM sample_results WHERE split = 'test'"
    assert rows(db, "sql", query)[0]["cider"] == pytest.approx(rows(db, "leaderboard")[0]["cider"])


def test_a_trial_is_stored_whole_or_not_at_all(db, store):
    with SweepWriter(store) as writer:
        writer.plan(PLAN)
        whole = result(writer, OUTPUTS)
        short = replace(whole.splits["test"], outputs=["only one"])
        with pytest.raises(ValueError, match="1 outputs for a split of 40"):
            writer.finish_trial(GREEDY.id, replace(whole, splits={**whole.splits, "test": short}))
    assert count(db, "outputs") == count(db, "scores") == 0
    assert not queries.finished_trials(store)


def test_the_first_result_stays_until_the_trial_is_reopened(db, store):
    with SweepWriter(store) as writer:
        writer.plan(PLAN)
        writer.finish_trial(GREEDY.id, result(writer, OUTPUTS))
        rebuilt = result(writer, OTHER_OUTPUTS, weights="rebuilt")
        writer.finish_trial(GREEDY.id, rebuilt)
        writer.release(GREEDY.id, "late")
        assert writer.claim(GREEDY.id) is Claim.DONE
        writer.reopen_trials([GREEDY.id])
        assert hypotheses(db) == OUTPUTS["test"]
        writer.finish_trial(GREEDY.id, rebuilt)
    assert hypotheses(db) == OTHER_OUTPUTS["test"]
    assert queries.finished_trials(store)[GREEDY.id].weights == "rebuilt"
    assert count(db, "samples") == count(db, "sample_scores") == 80


def test_a_rerun_replaces_the_list_of_trials_and_sweeps_share_them(db, store):
    fill(store, "one", [MODEL], [(GREEDY, 0.5), (DIVERSE, 0.6)])
    fill(store, "two", [MODEL], [(GREEDY, 0.9)])
    fill(store, "one", [MODEL], [(GREEDY, 0.9)])
    listed = rows(
        db, "sql", "SELECT sweep, trial_id FROM leaderboard WHERE split = 'test' ORDER BY 1"
    )
    assert listed == [{"sweep": name, "trial_id": GREEDY.id} for name in ("one", "two")]
    assert [row["sweep"] for row in rows(db, "sweeps")] == ["one", "two"]
    assert queries.finished_trials(store).keys() == {GREEDY.id, DIVERSE.id}
    assert queries.find_sweep(store).grid == "name: one\n"


def test_a_second_signature_overwrites_nothing(db, store):
    fill(store, "one", [MODEL], [(GREEDY, 0.5)])
    query = "SELECT * FROM leaderboard WHERE split = 'test' ORDER BY signature"
    (before,) = rows(db, "sql", query)
    gaiic = ScoreSettings(preset="gaiic", meteor=False)
    assert [rescore(store, GREEDY.id, gaiic) for _ in range(2)] == [True, False]
    same, added = rows(db, "sql", query)
    assert same == before
    assert "sigma:15" in added["signature"]
    assert count(db, "sample_results") == 160


def test_a_model_keeps_its_curve_and_circumstances(store):
    fill(store, "one", [MODEL], [(GREEDY, 0.5)])
    stored = queries.finished_models(store)[MODEL.id]
    assert (stored.settings, stored.seconds) == (MODEL.settings, TRAINED.seconds)
    assert (stored.details["parameters"], stored.environment) == (1000, {"torch": "2.11"})
    last = {"step": 2, "epoch": 1, "loss": 2.0, "parts": {"ce": 2.0}}
    assert queries.loss_curve(store, MODEL.id)[1:] == [last]


def test_images_are_stored_once_and_follow_a_move(store, tmp_path):
    def study(folder):
        return [Sample("007", "", "clear", "p", (Image(tmp_path / folder / "a.png", "digest"),))]

    with SweepWriter(store) as writer:
        first, moved = writer.add_split(study("old")), writer.add_split(study("new"))
    assert first == moved
    assert queries.split_samples(store, first) == study("new")


def test_deleting_a_sweep_frees_only_what_no_other_uses(db, store):
    base, own, dropped = model(seed=1), model(seed=2), model(seed=3)
    staged = replace(model(seed=1, scst_epochs=1), base_id=base.id)
    fill(store, "kept", [MODEL, staged, base], [(GREEDY, 0.5), (trial(staged), 0.5)])
    fill(store, "gone", [dropped], [(trial(dropped), 0.5)])
    gone = [(GREEDY, 0.5), (DIVERSE, 0.5), (trial(own), 0.5), (trial(base), 0.5)]
    fill(store, "gone", [MODEL, own, base], gone)
    before = rows(db, "leaderboard", "--sweep", "kept")

    drgctl(db, "delete", "gone", exit_code=1)  # nobody answers its question
    assert "4 trials and 2 models" in drgctl(db, "delete", "gone", "--yes").stderr
    assert queries.all_models(store).keys() == {MODEL.id, base.id, staged.id}
    assert rows(db, "leaderboard") == before
    drgctl(db, "delete", "kept", "--yes")
    assert [count(db, table) for table in ("samples", "outputs", "draws", "curves")] == [0] * 4


def test_an_ensemble_keeps_its_members_and_their_bases(db, store):
    base, plain = model(seed=1), model(seed=2)
    staged = replace(model(seed=1, scst_epochs=1), base_id=base.id)
    both = replace(model(ensemble=2), member_ids=[staged.id, plain.id])
    fill(store, "other", [MODEL], [(GREEDY, 0.5)])
    with SweepWriter(store) as writer:
        for _ in range(2):
            writer.plan(replace(PLAN, models=[base, plain, staged, both], trials=[trial(both)]))
    drgctl(db, "delete", "other", "--yes")
    assert queries.all_models(store).keys() == {base.id, plain.id, staged.id, both.id}
    assert rows(db, "status")[0]["models_queued"] == 4


def test_a_running_sweep_is_not_deleted(db, store):
    with SweepWriter(store) as writer:
        writer.plan(PLAN)
        assert "is running" in drgctl(db, "delete", "one", "--yes", exit_code=2).stderr


def test_deleted_text_leaves_the_file(tmp_path):
    file = tmp_path / "store.db"
    with open_store(str(file), create=True) as store:
        fill(store, "one", [MODEL], [(GREEDY, ["canary"] * 40)])
    drgctl(str(file), "delete", "one", "--yes")
    assert not any(b"canary" in path.read_bytes() for path in tmp_path.iterdir())


def test_the_run_folder_is_private_and_can_be_moved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(create=True) as store:
        fill(store, "one", [MODEL], [(GREEDY, 0.5)])
        made = [tmp_path / "drg-runs", *(tmp_path / "drg-runs").iterdir()]
        assert {path.stat().st_mode & 0o077 for path in made} == {0}
    shutil.move("drg-runs", "moved ?#%20")
    with open_store("moved ?#%20") as store:
        checkpoint = queries.finished_models(store)[MODEL.id].checkpoint
    assert checkpoint == str(tmp_path / "moved ?#%20" / "models" / MODEL.id)
    assert count("moved ?#%20", "leaderboard") == 2
