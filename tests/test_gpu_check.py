import json
import subprocess
import sys

import pytest

from benchmarks.gpu import __main__ as command
from benchmarks.gpu.parts import BEST
from benchmarks.grids import ROOT, read_grid
from drg.decoding import Decoder
from drg.settings import Recipe
from orchestrator.grid import load_grid


@pytest.fixture
def check(tmp_path, monkeypatch):
    def check(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu-check", "--folder", str(tmp_path), *arguments])
        code = command.main()
        return code, json.loads((tmp_path / "results/gpu-check.json").read_bytes())

    return check


def test_it_runs_the_cells_that_a_sweep_of_the_grid_would():
    ours, cells = read_grid(BEST), load_grid(ROOT / BEST).cells
    assert {Recipe.build(*recipe) for recipe in ours.recipes} == {cell.recipe for cell in cells}
    assert set(map(Decoder.build, ours.decodes)) == {cell.decode for cell in cells}


def test_a_part_that_is_cut_short_is_done_by_the_next_run_and_then_kept(check):
    arguments = "best-3-layers-[0]", "--scale", "0.003"
    code, record = check(*arguments, "--minutes", "0.001")
    assert (code, record["parts"]["best-3-layers-0"]["status"]) == (3, "unfinished")
    code, record = check(*arguments)
    part = record["parts"]["best-3-layers-0"]
    assert (code, part["status"], len(part["validation"])) == (0, "ok", 2)
    assert "torch" in record["hardware"]
    assert check(*arguments) == (0, record)


def test_a_baseline_that_was_not_fetched_is_named(check):
    code, record = check("contrastive-*")
    assert code == 0
    assert (
        record["parts"]["contrastive-paper"]["error"] == "it needs transformers 4.46; see --fetch"
    )


def test_it_starts_without_the_orchestrators_dependencies():
    script = "import sys, benchmarks.gpu.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"click", "pydantic", "ray", "sqlalchemy", "torch"} & set(loaded)
