"""What the plan says of a model that must fit its data, before any work starts."""

from tests.orchestrator.store.filling import drgctl
from tests.orchestrator.sweep.driving import GRID, write_grid


def plan(grid, exit_code=0):
    store = grid.with_name("store.db")
    return drgctl(str(store), "sweep", f"--grid={grid}", "--dry-run", exit_code=exit_code).stderr


def test_raised_limits_and_remaining_cuts_are_shown(tmp_path):
    grid = write_grid(tmp_path, model=GRID["model"] | {"max_source_tokens": 300})
    rows = (f"{f'{n} ' * 400},{'7 ' * 150}" for n in range(10))
    (tmp_path / "reports.csv").write_text("\n".join(["source,target", *rows]))
    said = plan(grid)
    assert "model.max_target_tokens is 150, to fit the training data" in said
    assert "7 of 7 train, 1 of 1 val, 2 of 2 test sources are cut to 300 tokens" in said


def test_pickled_weights_are_refused_with_the_way_to_convert_them(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/config.json").write_text('{"architectures": ["GPT2LMHeadModel"]}')
    (tmp_path / "old/pytorch_model.bin").touch()
    said = plan(write_grid(tmp_path, model={"pretrained": "old"}), exit_code=2)
    assert "has no safetensors weights" in said
    assert "transformers.GPT2LMHeadModel.from_pretrained" in said
