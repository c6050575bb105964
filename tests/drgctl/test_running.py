"""Real sweeps from Python, with a thread in place of Ray's workers."""

import base64

import pytest

import drg
import drgctl
from drg.errors import DrgError
from tests.orchestrator.report.chromium import chromium, visit, widths
from tests.orchestrator.sweep.test_images import DATA, MODEL, samples
from tests.orchestrator.sweep.test_run import on_workers

__all__ = ["chromium", "on_workers", "samples", "visit"]

GRID = {
    "data": {"format": "synthetic", "limit": {"train": 60, "val": 10, "test": 10}},
    "model": {"layers": 1, "width": 16, "heads": 2},
    "train": {"epochs": 1},
    "decode": {"decoder": ["gs", "ns"], "max_new_tokens": 4},
    "score": {"meteor": False},
}


def test_a_mapping_becomes_a_leaderboard_and_its_trials_write_reports(tmp_path):
    board = drgctl.sweep(GRID, db=tmp_path / "mine.db")
    assert sorted(board.decoder) == ["constant", "gs", "nearest", "ns"]
    assert (board.train_seconds.notna() == (board.kind == "model")).all()

    stored = drgctl.samples("decoder=gs", sort="input", limit=2, db="mine.db")
    (tmp_path / "new.txt").write_text("\n".join(stored.source))
    written = drgctl.generate("decoder=gs", "new.txt", db="mine.db")
    assert list(written.hypothesis) == list(stored.hypothesis)
    folder = drgctl.export("decoder=gs", "model", db="mine.db")
    assert drg.load(folder).generate(list(stored.source)) == list(stored.hypothesis)


def test_a_failed_trial_raises_and_leaves_the_others(monkeypatch):
    monkeypatch.setattr("drg.training.run.train", lambda *_, **__: 1 / 0)
    with pytest.raises(DrgError, match="2 of the sweep's trials did not finish"):
        drgctl.sweep(GRID)
    assert sorted(drgctl.leaderboard().decoder) == ["constant", "nearest"]
    assert drgctl.status().failed[0] == 2


def test_the_report_of_an_image_sweep_with_scst(samples, visit, tmp_path):
    train = {"epochs": 2, "scst_epochs": [0, 1], "scst_batch_size": 8}
    decode = {"decoder": "beam", "max_new_tokens": 8}
    board = drgctl.sweep(GRID | {"data": DATA, "model": MODEL, "train": train, "decode": decode})
    page = visit(drgctl.report(tmp_path / "report.html"))
    names = page.locator("#leaderboard td.name").all_text_contents()
    assert sorted(names) == [
        "constant baseline",
        "nearest baseline",
        "scst_epochs=0",
        "scst_epochs=1",
    ]
    page.get_by_role("button", name="Health").click()
    assert page.get_by_text("CIDEr shuffled").is_visible()
    assert board.cider_shuffled.notna().sum() == 2
    assert set(widths(page, "article img")) == {224}
    assert widths(page, "#training img")[0] > 500
    drawn = base64.b64decode(page.get_attribute("#training img", "src").partition(",")[2])
    assert b"SCST reward, sampled" in drawn
    assert b"cross-entropy" in drawn
