import shutil
import subprocess

import pytest

import drgctl as api
from orchestrator.results.labels import system_labels
from orchestrator.store.records import NewModel
from tests.orchestrator.store.filling import (
    SPLITS,
    baseline,
    drgctl,
    fill,
    model,
    rows,
    samples,
    trial,
)

HOSTILE = [
    r"\input{/nowhere} 100% a_b & $#{ ~^",
    '[1] <b>|</b> \\\\ \\par !` "q"',
    "*Müller-Łódź ệ ą λ≥2 肺部 Ж 🫁 e\u0301",
    "two\n\nlines\x1b \u202e",
]


def pretrained(name, lr):
    settings = {"model": {"family": "pretrained", "pretrained": name}, "train": {"lr": lr}}
    return NewModel(f"{name}{lr}".encode().hex()[-16:], settings)


SEEDS = [model(seed=seed) for seed in (0, 1)]
for each in SEEDS:
    each.settings["model"]["family"] = "bart"
LARGE = [pretrained("google/flan-t5-small", lr) for lr in (0.001, 0.0003)]


@pytest.fixture
def db(db):
    with api.arguments.opened(db, create=True) as store:
        fill(store, "small", SEEDS, [*((trial(m), 0.5) for m in SEEDS), (baseline(), 0.2)])
        # Validation prefers the first, and the test the second.
        qualities = [{"val": 0.8, "test": 0.7}, {"val": 0.7, "test": 0.95}]
        fill(store, "large", LARGE, [*zip(map(trial, LARGE), qualities), (baseline(), 0.2)])  # noqa: B905
    return db


def test_sweeps_share_a_table_with_readable_names_and_the_leaderboards_figures(db):
    table = rows(db, "table", "--sweep=small", "--sweep=large", "--columns=BLEU-4")
    assert [(r["name"], r["trials"], r["best"], r["better"]) for r in table] == [
        ("Nearest neighbour", 1, False, False),
        ("BART", 2, False, False),
        ("flan-t5-small (lr=0.001)", 1, True, False),
        ("flan-t5-small (lr=0.0003)", 1, False, True),
    ]
    board = {row["trial_id"]: row for row in rows(db, "leaderboard", "--sweep=large")}
    for row in table[2:]:
        own = board[row["trial_id"]]
        assert [row[part] for part in ("value", "low", "high")] == pytest.approx(
            [own["bleu_4"], own["bleu_4_low"], own["bleu_4_high"]]
        )
    small = rows(db, "leaderboard", "--sweep=small", "--metric=bleu_4")[0]
    assert (table[1]["value"], table[1]["sd"]) == (small["bleu_4_mean"], small["bleu_4_sd"])


def test_named_rows_keep_their_order_and_are_tested_against_the_one_asked_for(db):
    table = api.table({"Ours": "large:best", "Theirs": "small:best"}, against="small:best", db=db)
    assert list(table.metric.unique()) == ["bleu_4", "rouge_l", "cider"]
    assert list(table[table.metric == "cider"][["name", "better"]].itertuples(index=False)) == [
        ("Ours", True),
        ("Theirs", False),
    ]


def test_headings_have_arrows_and_splits_stand_side_by_side(db):
    columns = "--columns=rouge_l,max_trr,length_ratio,parameters,train_seconds"
    printed = drgctl(
        db, "table", "best", "nearest", "--split=val,test", columns, "--format=markdown"
    )
    head, _, best, nearest = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in printed.stdout.split("\n")[:4]
    )
    metrics = ["ROUGE-L ↑", "maxTRR ↓", "Length ratio"]
    both = [f"{split}: {name}" for split in ("Validation", "Test") for name in metrics]
    assert head == ["System", *both, "Parameters", "Training"]
    assert (best[0], best[-2:], nearest[-2:]) == ("flan-t5-small", ["1.0K", "1.5 s"], ["–", "–"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sweep=small", "--sweep=other"], "not scored alike on the same test samples"),
        (["smal:best"], "there is no sweep smal; did you mean small"),
        (["large:best", "large:lr=0.001"], "the same trial"),
        (["--split=vall"], "has no vall split"),
        (["--columns=parameters"], "needs a metric too"),
        (["--columns=blue_4"], "did you mean bleu_4"),
        (["small:best", "--against=large:best"], "is not a row of the table"),
    ],
)
def test_what_cannot_be_one_table_is_refused(db, store, arguments, message):
    other = model(beta=0.6)
    fill(store, "other", [other], [(trial(other), 0.5)], SPLITS | {"test": samples("other")})
    assert message in drgctl(db, "table", *arguments, exit_code=2).stderr


def test_equal_settings_on_other_training_data_stay_two_rows(db, store):
    twin = NewModel("f" * 16, LARGE[0].settings)
    fill(store, "more-data", [twin], [(trial(twin), 0.9)])
    table = rows(db, "table", "large:best", "more-data:best", "--columns=cider")
    assert [row["name"] for row in table] == ["flan-t5-small, large", "flan-t5-small, more-data"]


def test_a_name_shows_no_disk_and_no_prompt():
    tuned = {"pretrained": "/home/me/models/t5-chest", "decoder": "gs"}
    assert system_labels(
        [
            tuned | {"prompt": "Findings: {source}. Write the impression."},
            tuned | {"prompt": "Summarise these findings: {source}"},
            {"family": "xlinear", "backbone": "facebook/dinov2-small", "decoder": "dcs"},
        ]
    ) == ["t5-chest (prompt 1)", "t5-chest (prompt 2)", "dinov2-small + X-Linear"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_it_compiles_with_hostile_names(db, tmp_path, packages):
    trials = ["nearest", "small:best", "large:lr=0.001", "large:lr=0.0003"]
    api.table(
        dict(zip(HOSTILE, trials, strict=True)),
        latex=tmp_path / "table.tex",
        split="val,test",
        columns="bleu_4,cider,max_trr,parameters,train_seconds",
        db=db,
    )
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}"
        r"\begin{document}\input{table.tex}\end{document}"
    )
    command = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-interaction=batchmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log
    assert "(1 page" in log and "Missing character" not in log
    assert ("Overfull \\hbox" in log) == ("graphicx" not in packages)
