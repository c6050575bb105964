from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drg.errors import InputError
from orchestrator.grid import load_grid

ROOT = Path(__file__).parents[3]
DATA = "data: {format: synthetic}\n"


def read(folder, text, head=DATA):
    path = folder / "grid.yaml"
    path.write_bytes(text if isinstance(text, bytes) else (head + text).encode())
    return load_grid(path)


def cells(grid):
    return [
        (
            cell.recipe.train.resolved()["beta"],
            cell.decode.name,
            cell.decode.resolved().get("rho"),
        )
        for cell in grid.cells
    ]


@pytest.mark.parametrize(
    ("path", "models", "trials"),
    [
        ("grid.yaml", 2, 14),
        ("grids/paper.yaml", 11, 99),
        ("grids/gaiic-small.yaml", 2, 12),
        ("grids/gaiic-claims.yaml", 6, 18),
        ("grids/gaiic-cpu.yaml", 1, 3),
        ("grids/gaiic-best.yaml", 2, 8),
        ("grids/openi.yaml", 5, 21),
        ("grids/iu-xray.yaml", 2, 2),
        ("grids/iu-xray-context.yaml", 2, 2),
    ],
)
def test_the_shipped_grids_have_their_stated_size(path, models, trials, monkeypatch):
    monkeypatch.setattr("drg.models.families.base.revision_of", lambda *_, key: "commit")  # no hub
    grid = load_grid(ROOT / path)
    assert (len({cell.recipe for cell in grid.cells}), len(grid.cells)) == (models, trials)


def test_the_starter_grid_is_the_quick_start():
    starter = files("orchestrator.grid") / "starter.yaml"
    assert starter.read_bytes() == (ROOT / "grid.yaml").read_bytes()


def test_a_setting_multiplies_only_the_cells_that_it_applies_to(tmp_path):
    grid = read(tmp_path, "decode: {decoder: [dcs, gs], rho: [0.01, 0.1]}")
    assert cells(grid) == [(0, "dcs", 0.01), (0, "dcs", 0.1), (0, "gs", None)]


def test_a_list_of_mappings_is_their_union(tmp_path):
    text = "decode:\n- &dcs {decoder: dcs, rho: 0.2}\n- {<<: *dcs, rho: [0.2, 0.3]}\n- {}"
    assert cells(read(tmp_path, text)) == [(0, "dcs", 0.2), (0, "dcs", 0.3), (0, "gs", None)]


@pytest.mark.parametrize(
    "rule",
    [
        "{beta: 0.6, rho: [0.01, 0.1]}",
        "{train.beta: 0.6, decode.decoder: dcs}",
        "{train: {beta: 0.6}, decode: {alpha: 0.5}}",
    ],
)
def test_exclude_drops_the_cells_in_which_its_settings_apply(tmp_path, rule):
    text = "train: {beta: [0, 0.6]}\ndecode: {decoder: [dcs, gs], rho: [0.01, 0.1]}\n"
    grid = read(tmp_path, f"{text}exclude: [{rule}]")
    assert cells(grid) == [(0, "dcs", 0.01), (0, "dcs", 0.1), (0, "gs", None), (0.6, "gs", None)]


def test_exclude_keeps_an_impossible_combination_out(tmp_path):
    text = "model: {dropout: [0, 0.1]}\ntrain: {beta: [0, 0.6]}\n"
    with pytest.raises(InputError, match=r"line 3: train\.beta above 0 needs dropout"):
        read(tmp_path, text)
    assert len(read(tmp_path, text + "exclude: [{dropout: 0, beta: 0.6}]").cells) == 3


@pytest.mark.parametrize("name", ["iu-xray", "mimic", "openi", "r2gen"])
def test_chest_x_ray_formats_are_scored_by_their_findings(tmp_path, name):
    text = "score: {metric: findings_macro_f1}"
    grid = read(tmp_path, text, head=f"data: {{format: {name}, path: here}}\n")
    assert grid.score.ranking.name == "findings"
    assert not read(tmp_path, "").score.extra


def test_equal_numbers_are_one_cell(tmp_path):
    grid = read(tmp_path, "train: {lr: [5e-4, 0.0005, 5.0E-4], beta: [0, 0.0], epochs: [010, 10]}")
    assert len(grid.cells) == 1


@pytest.mark.parametrize("name", ["no", "2024-01-31", "12", "β 扫描", "👩\u200d⚕️"])
def test_a_name_stays_as_written(tmp_path, name):
    assert read(tmp_path, f"name: {name}").name == name


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    text = (ROOT / "grid.yaml").read_text()
    saved = "\ufeff---\n" + text.replace("\n", "  \r\n")
    assert read(tmp_path, saved.encode()).cells == read(tmp_path, text.encode()).cells


def test_a_model_folder_is_found_beside_the_grid(tmp_path):
    (tmp_path / "lm").mkdir()
    for name in ("config.json", "model.safetensors"):
        (tmp_path / "lm" / name).write_text("{}")
    model = read(tmp_path, "model: {pretrained: lm}").cells[0].recipe.model
    assert (model.pretrained, len(model.revision)) == (str(tmp_path.resolve() / "lm"), 64)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  betta: 0.6", "line 3: train.betta is not a setting; did you mean beta?"),
        ("train:\n  rho: 0.6", "line 3: train.rho is not a setting; move it under decode"),
        ("train:\nbeta: 0.6", "line 3: beta is not a section; indent it under train"),
        ("trian: {}", "line 2: trian is not a section; did you mean train?"),
        ("train:\n  lr: 1\n  lr: 2", "line 4: train.lr is given twice, first on line 3"),
        ("train: {}\ntrain: {}", "line 3: train is given twice"),
        ("decode:\n  decoder: gs\n  rho: 0.1", "line 4: decode.rho has no effect: it applies only"),
        ("decode:\n- decoder: ns\n- decoder: cs\n  top_p: 0.9", "line 5: decode.top_p has no eff"),
        ("model:\n  pretrained: a/b\n  layers: 2", "line 4: model.layers has no effect"),
        ("train:\n  scst_lr: 0.1", "line 3: train.scst_lr has no effect"),
        ("decode:\n  decoder: [gs, dsc]", "line 3: decode.decoder cannot be 'dsc'; did you mean"),
        ("train:\n  beta: [0, 6]", "line 3: train.beta must be at least 0 and at most 1, not 6"),
        ("train:\n  lr: 0,001", "line 3: train.lr must be a number, not '0,001'"),
        ("train:\n  lr: .nan", "line 3: train.lr must be a number"),
        ("train:\n  epochs: true", "line 3: train.epochs must be a whole number"),
        ("train:\n  beta: []", "line 3: train.beta is an empty list"),
        ("train:\n  beta: [[0]]", "line 3: train.beta must be a value or a list of values"),
        ("train: 5", "line 2: train must be a mapping of settings"),
        ("decode:\n- {}\n- gs", "line 4: decode must be a mapping of settings"),
        ("model:\n  width: 100", "line 3: model.width (100) must be a multiple of model.heads"),
        ("model:\n  pretrained: ./absent", "line 3: model.pretrained names no folder"),
        ("score:\n  metrik: cider", "line 3: score.metrik is not a setting; did you mean metric?"),
        ("exclude:\n- beta: 0.3", "line 3: this rule of exclude matches no cell"),
        ("exclude:\n- beta: 0", "line 2: exclude drops every cell"),
        ("exclude:\n- seed: 1", "line 3: seed under exclude is in several sections"),
        ("exclude:\n- bta: 1", "line 3: bta under exclude is not a setting; did you mean"),
        ("exclude: {beta: 0}", "line 2: exclude must be a list of mappings"),
        ("name: [a]", "line 2: name must be a short text"),
        ("name: ''", "line 2: name must be 1 to 100 characters"),
        ("train:\n\tbeta: 0", "line 3: this is not valid YAML"),
        ("train:\n\tbeta: 0", "(the line has a tab; indent with spaces)"),
        ("train:\n\u00a0\u00a0beta: 0", "(the line has a non-breaking space"),
        ("decode: {decoder: \u201cgs\u201d}", "(the line has curly quotes"),
        ("train: {beta: [0, 1}\ndecode: {}", "line 2: this is not valid YAML"),
        ("---\ntrain: {}", "expected a single document"),
        (b"```yaml\nname: x\n```", "(the line has a Markdown code fence; delete it)"),
        ("train: *nowhere", "line 2: this is not valid YAML: found undefined alias"),
        ("name: !!python/object/apply:os.getcwd []", "a grid holds plain values"),
        ("name: a\0", "line 2: has a control character"),
        (f"train: {{seed: {'9' * 5000}}}", "line 2: has a value that is not a usable int"),
        (f"train: {'[' * 5000}", "line 2: is nested over 16 levels"),
        (BOMB, "its aliases expand to over 100,000 values"),
        ("train: &loop [*loop]", "its aliases expand to over"),
        ("train: &loop {<<: *loop}", "its aliases expand to over"),
        (f"name: &a a\ntrain: [{'*a, ' * 1001}]", "line 3: has over 1,000 aliases"),
        (
            f"train: {{seed: &n {list(range(1, 101))}, epochs: *n, batch_size: *n}}",
            "1,000,000 comb",
        ),
        ("#" * 300_000, "is over 256 KiB"),
        (b"", "is not a grid; `drgctl init` writes one"),
        (b"name: x", "has no data section"),
        ("name: \u00e9".encode("cp1252"), "is not UTF-8 text; save it as UTF-8"),
        (DATA.encode("utf-16"), "is not UTF-8 text; save it as UTF-8"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_mistake_is_refused_with_its_place_and_remedy(tmp_path, text, message):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, text)
    assert str(refusal.value).startswith(str(tmp_path / "grid.yaml"))
    assert message in str(refusal.value)


def axis(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=4)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(axis(0, 0.0, 0.3, 1), axis("gs", "ns", "cs"), axis(0, 0.01, 0.1), axis(0.5, 0.7))
def test_the_number_of_cells_follows_from_the_axes(tmp_path_factory, betas, others, rhos, alphas):
    decode = {"decoder": ["dcs", *others], "rho": rhos, "alpha": alphas}
    grid = read(tmp_path_factory.mktemp("grid"), f"train: {{beta: {betas}}}\ndecode: {decode}")
    each = {"gs": 1, "ns": 1, "cs": len(set(alphas)), "dcs": len(set(alphas)) * len(set(rhos))}
    expected = len(set(betas)) * sum(each[name] for name in set(decode["decoder"]))
    assert len(grid.cells) == len(set(grid.cells)) == expected
