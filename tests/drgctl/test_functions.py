"""`import drgctl` gives what the commands print."""

import json
import re
import subprocess
import sys

import pytest

import drgctl
from drg.errors import InputError
from tests.orchestrator.results.conftest import db, no_drawing, store
from tests.orchestrator.store.filling import SPLITS, baseline, fill, model, rows, trial

__all__ = ["db", "no_drawing", "store"]

MODELS = [model(beta, seed) for beta in (0.0, 0.6) for seed in (0, 1)]


@pytest.fixture(autouse=True)
def stored(store, db, monkeypatch):
    systems = [
        (trial(m, name), 0.3 + m.settings["train"]["beta"] / 2 + (name == "cs") / 10)
        for m in MODELS
        for name in ("gs", "cs")
    ]
    fill(store, "study", MODELS, [*systems, (baseline(), 0.1)])
    monkeypatch.setenv("DRG_DB", db)


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


CALLS = {
    "leaderboard": lambda: drgctl.leaderboard(),
    "leaderboard --where beta=0.6,decoder=gs,cs --top 3 --metric BLEU-4": lambda: (
        drgctl.leaderboard(
            "study", where={"beta": 0.6, "decoder": ["gs", "cs"]}, top=3, metric="BLEU-4"
        )
    ),
    "leaderboard --group-by beta --split val": lambda: drgctl.leaderboard(
        group_by="beta", split="val"
    ),
    "leaderboard --pivot --best-per decoder": lambda: drgctl.leaderboard(
        pivot=True, best_per=["decoder"]
    ),
    "samples best": lambda: drgctl.samples("best"),
    "samples nearest --id test3": lambda: drgctl.samples("nearest", ids="test3"),
    "compare best nearest": lambda: drgctl.compare("best", "nearest"),
    "compare beta=0.6 beta=0 --where decoder=gs --samples 2": lambda: drgctl.compare(
        "beta=0.6", "beta=0", where="decoder=gs", samples=2
    ),
    "sql VALUES(1,'a')": lambda: drgctl.sql("VALUES(1,'a')"),
    "status": lambda: drgctl.status(),
    "sweeps": lambda: drgctl.sweeps(),
}


def test_a_frame_is_its_commands_json(db):
    for command, call in CALLS.items():
        assert json.dumps(records(call())) == json.dumps(rows(db, *command.split())), command


def test_columns_have_types_to_compute_with():
    board = drgctl.leaderboard()
    assert [board[name].dtype.kind for name in ("beta", "seed", "cider", "best", "n")] == [*"fifbi"]
    assert len(board[board.beta == 0.6]) == 4


def test_mistakes_are_input_errors(tmp_path):
    with pytest.raises(InputError, match="did you mean beta"):
        drgctl.leaderboard(where={"betta": 0})
    with pytest.raises(InputError, match="did you mean worst"):
        drgctl.samples(sort="wrost")
    with pytest.raises(InputError, match="no store"):
        drgctl.sweeps(db=tmp_path / "other.db")


def test_a_frame_of_samples_goes_back_with_new_scores():
    frame = drgctl.samples("nearest")
    drgctl.import_scores(frame.assign(errors=frame.position / 3), lower_is_better="errors")
    assert drgctl.leaderboard(metric="errors").errors[0] == pytest.approx(6.5)
    assert drgctl.samples("nearest", metric="errors").position[0] == 39
    with pytest.raises(InputError, match="row 1 has no number under gaps"):
        drgctl.import_scores(frame.assign(gaps=[None, *range(39)]))


def test_a_scored_file_joins_the_leaderboard_and_the_report(tmp_path, no_drawing):
    for name in ("outputs.txt", "references.txt"):
        (tmp_path / name).write_text("\n".join(sample.target for sample in SPLITS["test"]))
    files = tmp_path / "outputs.txt", tmp_path / "references.txt"
    assert drgctl.score(*files, meteor=False, name="theirs").cider[0] == pytest.approx(10)
    assert drgctl.leaderboard().decoder[0] == "theirs"
    assert "theirs" in drgctl.report(tmp_path / "r.html", no_text=True).read_text("utf-8")


def test_rescoring_adds_a_convention():
    drgctl.rescore(preset="gaiic", meteor=False)
    assert drgctl.leaderboard(signature="gaiic", metric="gaiic").gaiic.notna().sum() == 9


def test_importing_it_loads_nothing_heavy():
    script = "import sys, drgctl; assert not {'matplotlib', 'ray', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_manual_has_every_function(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "python.md").read_text()
    assert set(re.findall(r"^\| `(\w+)\(", manual, re.MULTILINE)) >= {*drgctl.__all__} - {
        "__version__"
    }
