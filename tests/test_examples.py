"""The plugins in examples/ and in the manual, as a researcher would use them."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import drg
import drgctl
from drg.decoding import Decoder
from drg.settings import Recipe
from tests.orchestrator.sweep.test_run import on_workers  # noqa: F401

ROOT = Path(__file__).parents[1]
FILES = ["decoder.py", "loss.py", "metric.py", "model.py"]


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def test_the_examples_reach_a_leaderboard_and_an_edit_reruns_its_own_work(plugin, on_workers):  # noqa: F811
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    edit("grid.yaml", "train: 1000, val: 100, test: 200", "train: 200, val: 20, test: 20")
    edit("grid.yaml", "epochs: 5", "epochs: 2")

    def sweep():
        on_workers.clear()
        board = drgctl.sweep("grid.yaml", plugins=FILES)
        return board[board.kind == "model"], Counter(kind for run in on_workers for kind in run)

    board, ran = sweep()
    assert ran == {"train": 2, "decode": 8}
    assert Counter(board.decoder) == {"gs": 2, "fresh": 4, "grounded": 2}
    assert set(board.confidence_loss) == {0, 0.5} and set(board.penalty.dropna()) == {1, 3}
    assert board.sides.between(0, 1).all() and board.model_id.nunique() == 2

    edit("decoder.py", "min(novel)", "max(novel)")
    assert sweep()[1] == {"decode": 2}
    edit("loss.py", ".mean()", ".square().mean()")
    assert sweep()[1] == {"train": 1, "decode": 4}
    edit("metric.py", "float(self", "-1 + float(self")
    board, ran = sweep()
    assert not ran and board.sides.between(-1, 0).all()

    without_plugins = [sys.executable, "-m", "orchestrator", "report", "--out", "page.html"]
    subprocess.run(without_plugins, check=True, capture_output=True)
    assert "confidence_loss" in Path("page.html").read_text()


def test_the_manuals_components_load_and_take_their_settings(plugin):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    plugin("\n".join(block for block in blocks if "class " in block))
    assert Decoder.build({"decoder": "norepeat", "ngram": 2}).processors(None)[0].ngram_size == 2
    scores = drg.score(["a", "b"], ["a b c d e", "b"], metrics=["brevity"], cap=3, meteor=False)
    assert scores["brevity_cap_3"] == 1.5
    off, on = (
        Recipe.build({"family": "llama"}, {"confidence_loss": weight, "ceiling": 0.8}).resolved()
        for weight in (0, 0.5)
    )
    assert off == Recipe.build({"family": "llama"}, {}).resolved()
    assert on["train"] == off["train"] | {"confidence_loss": 0.5, "ceiling": 0.8}


def test_settings_are_read_without_torch():
    code = (
        "import sys, drg.settings, drg.decoding, drg.metrics;"
        "drg.settings.Recipe.build({'family': 'bart'}, {'beta': 0.6}).identity();"
        "drg.decoding.Decoder.build({'decoder': 'dcs'}).identity();"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
