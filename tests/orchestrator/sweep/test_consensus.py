"""A prompted model as it is and with LoRA, and the consensus of their trials, in one sweep."""

import json
from collections import Counter

import pytest

import drg
from drg.decoding import Consensus
from drg.errors import InputError
from orchestrator.grid import load_grid
from orchestrator.sweep.plan import make_plan
from tests.drg import pretrained, tiny
from tests.orchestrator.store.filling import drgctl, rows
from tests.orchestrator.sweep.driving import Sweep, query, write_grid

TRAIN = ["no acute disease", "small left effusion", "mild cardiomegaly", "left nodule"]


@pytest.mark.parametrize("utility", ["cider", "rouge_l"])
def test_the_vote_that_agrees_best_with_the_others_wins(utility):
    votes = [
        ["no acute disease", "small left effusion", "small left effusion today", "left effusion"],
        ["mild cardiomegaly", "left nodule", "left nodule", "no acute disease"],
        ["left nodule", "mild cardiomegaly", "", "no acute disease"],
    ]
    agreed = Consensus(utility=utility).agreed(votes, TRAIN)
    assert agreed == ["small left effusion", "left nodule", "left nodule"]


def test_consensus_needs_other_trials(tmp_path):
    with pytest.raises(InputError, match="two or more other trials"):
        make_plan(load_grid(write_grid(tmp_path, decode={"decoder": "consensus"})))
    with pytest.raises(InputError, match="needs a sweep"):
        drg.decode(tiny.causal_lm(), [[1]], decoder="consensus")


def test_prompted_models_and_their_consensus_in_a_sweep(tmp_path):
    pretrained.language_model(tmp_path / "base")
    (tmp_path / "other.csv").write_text("source,target\nleft mass,mass\nright scar,old scar")
    grid = write_grid(
        tmp_path,
        data={"path": "reports.csv", "external": {"other": {"path": "other.csv"}}},
        model={"pretrained": "./base", "prompt": "Findings: {source}", "shots": 1, "lora_rank": 4},
        train={"epochs": [0, 2], "lr": 0.01},
        decode={"decoder": ["gs", "beam", "consensus"], "max_new_tokens": 12},
    )
    with Sweep(grid, "--no-dashboard") as sweep:
        board = json.loads(sweep.finish())
    decoders = Counter(row["decoder"] for row in board)
    assert decoders == {"gs": 2, "beam": 2, "consensus": 1, "constant": 1, "nearest": 1}
    untuned = [row for row in board if row["epochs"] == 0]
    assert len(untuned) == 2
    assert not any("/" in row["precision_used"] for row in untuned)  # only decoding has one

    db = str(tmp_path / "drg-runs" / "store.db")
    joined = "sample_results s join leaderboard l using (trial_id, split)"
    texts = [
        (*row.values(),)
        for row in query(db, f"select decoder, split, position, hypothesis from {joined}")
    ]
    votes = {row[1:] for row in texts if row[0] in ("gs", "beam", "nearest")}
    chosen = {row[1:] for row in texts if row[0] == "consensus"}
    assert chosen <= votes and {row[0] for row in chosen} == {"val", "test", "other"}
    assert "All are stored" in drgctl(db, "sweep", "--grid", grid, "--dry-run").output
    refused = drgctl(db, "export", "decoder=consensus", tmp_path / "none", exit_code=2)
    assert "one of its voters" in refused.output

    drgctl(db, "report", "--out", tmp_path / "report.html")
    drgctl(db, "export", "epochs=2,decoder=gs", tmp_path / "whole", "--merge")
    assert (tmp_path / "whole" / "model.safetensors").is_file()
    given = "--trial", "epochs=0,decoder=gs", "--input", tmp_path / "other.csv"
    assert len(rows(db, "generate", *given)) == 2
    drgctl(db, "delete", "canary", "--yes")
    assert query(db, "select id from models") == []
