import csv
import io
import statistics
from dataclasses import replace

import pytest

from drg.baselines import shuffled
from drg.metrics import ScoreSettings, holm
from orchestrator.store.records import NewSweep, NewTrial
from orchestrator.store.sweep_writer import SweepWriter
from tests.orchestrator.store.filling import (
    SCORING,
    SPLITS,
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

A, B = model(beta=0.0), model(beta=0.6)
DECODES = {"gs": {}, "dcs": {"rho": 0.1}}


def column(found, name):
    return [row[name] for row in found]


@pytest.fixture
def study(store):
    """Two seeds of two models, by two decoders. β helps much, and DCS a little."""
    models = [model(beta, seed) for beta in (0.0, 0.6) for seed in (0, 1)]
    systems = [
        (trial(m, name, **settings), 0.3 + m.settings["train"]["beta"] / 2 + len(settings) / 10)
        for m in models
        for name, settings in DECODES.items()
    ]
    fill(store, "study", models, [*systems, (baseline(), 0.1)])


def test_the_best_is_chosen_on_validation(db, store):
    systems = [(trial(A), {"val": 0.8, "test": 0.5}), (trial(B), {"val": 0.5, "test": 0.8})]
    fill(store, "one", [A, B], systems)
    found = rows(db, "leaderboard")
    assert [(row["beta"], row["best"], row["rank"]) for row in found] == [
        (0.6, False, 1),
        (0, True, 2),
    ]
    assert (found[0]["better"], found[0]["tied"], found[1]["better"]) == (True, False, False)
    assert drgctl(db, "leaderboard").stdout.splitlines()[2].endswith(" >")
    assert r"$\ddagger$" in drgctl(db, "leaderboard", "--format", "latex").stdout
    assert column(rows(db, "leaderboard", "--split", "val"), "beta") == [0, 0.6]
    assert column(rows(db, "leaderboard", "--best-per", "decoder"), "beta") == [0]
    bold = drgctl(db, "leaderboard", "--pivot", "--format", "latex").stdout
    assert bold.count("textbf") == 1
    assert rf"\textbf{{{found[1]['cider']:.3f}}}" in bold


def test_without_validation_nothing_is_best(db, store):
    fill(store, "one", [A, B], [(trial(A), 0.5), (trial(B), 0.8)], {"test": SPLITS["test"]})
    assert column(rows(db, "leaderboard"), "best") == [False, False]
    assert "no row is marked best" in drgctl(db, "leaderboard").stdout
    drgctl(db, "leaderboard", "--best-per", "decoder", exit_code=2)
    drgctl(db, "leaderboard", "--split", "val", exit_code=2)


def test_seeds_are_averaged_before_choosing(db, store):
    qualities = [
        (model(0.0, 0), 0.9),
        (model(0.0, 1), 0.1),
        (model(0.6, 0), 0.8),
        (model(0.6, 1), 0.8),
    ]
    fill(store, "one", [m for m, _ in qualities], [(trial(m), q) for m, q in qualities])
    found = rows(db, "leaderboard")
    assert [(row["beta"], row["best"]) for row in found[:3]] == [
        (0, False),
        (0.6, True),
        (0.6, True),
    ]
    values = column(found[1:3], "cider")
    spread = f"{statistics.mean(values):.3f}±{statistics.stdev(values):.3f}"
    assert spread in drgctl(db, "leaderboard").stdout.splitlines()[2]


def test_marks_follow_holm_corrected_paired_tests(db, store):
    best = noisy(SPLITS["test"], 0.8, 0)
    nearly = ["w1", *best[1:]]
    rivals = [trial(A, name) for name in ("gs", "cs", "ns")]
    outputs = [{"val": 0.9, "test": best}, {"val": 0.5, "test": nearly}, 0.6]
    fill(store, "one", [A], list(zip(rivals, outputs, strict=True)))
    found = rows(db, "leaderboard")
    assert column(found, "tied") == [False, True, False]
    tests = [rows(db, "compare", rival.id, "best") for rival in rivals[1:]]
    raw = [row["p"] for test in tests for row in test if row["metric"] == "cider"]
    assert column(found[1:], "p_holm") == pytest.approx(holm(raw))


def test_intervals_resample_whole_patients(db, store):
    split = SPLITS["test"]
    outputs = [s.target if i < 20 else "" for i, s in enumerate(split)]
    widths = []
    for name, group in [("alone", lambda i: None), ("four", lambda i: str(i // 10))]:
        samples = [replace(s, group=group(i)) for i, s in enumerate(split)]
        fill(store, name, [], [(baseline(name), outputs)], {"test": samples})
        (row,) = rows(db, "leaderboard")
        assert row["rouge_l_low"] < row["rouge_l"] == 0.5 < row["rouge_l_high"]
        widths.append(row["rouge_l_high"] - row["rouge_l_low"])
    assert widths[1] > 2 * widths[0]


def test_health_is_shown_and_flagged(db, store):
    targets = [sample.target for sample in SPLITS["test"]]
    systems = {
        "gs": ["w1 w2 w3"] * 40,
        "cs": [f"{text} {text}" for text in targets],
        "ns": [text if i % 4 == 0 else "" for i, text in enumerate(targets)],
        "tks": 0.9,
    }
    fill(store, "one", [A], [(baseline(), 0.3), *((trial(A, k), v) for k, v in systems.items())])
    found = {row["decoder"]: row for row in rows(db, "leaderboard", "--where", "beta=0")}
    assert {name: row["flags"] for name, row in found.items()} == {
        "gs": "collapsed no_better_than_baseline",
        "cs": "runaway looping no_better_than_baseline",
        "ns": "",
        "tks": "",
    }
    assert (found["gs"]["distinct"], found["gs"]["commonest_share"]) == (1, 1)
    assert (found["cs"]["length_ratio"], found["ns"]["empty"]) == (2, 30)
    assert (found["ns"]["cider_seen"], found["ns"]["cider_unseen"]) == (pytest.approx(10), 0)
    assert "few distinct outputs (down to 1)" in drgctl(db, "leaderboard").stdout
    assert "few distinct outputs: 1 of 4" in drgctl(db, "leaderboard", "--pivot").stdout


def test_a_model_that_ignores_its_input_is_flagged(db, store):
    seeing, blind = trial(A), trial(B)
    fill(store, "one", [A, B], [(seeing, 0.8), (blind, 0.0)])
    twins = [
        NewTrial(f"f{t.id}", {"decoder": "shuffled"}, None, "shuffled", t.id)
        for t in (seeing, blind)
    ]
    with SweepWriter(store) as writer:
        writer.plan(NewSweep("one", "", SCORING, [A, B], [seeing, blind, *twins]))
        for twin in twins:
            quality = 0.8 * (twin.parent_id == seeing.id)
            outputs = {
                name: shuffled(noisy(split, quality, twin.parent_id + name), split)
                for name, split in SPLITS.items()
            }
            writer.finish_trial(twin.id, result(writer, outputs))
    found = rows(db, "leaderboard")
    assert column(found, "flags") == ["", "ignores_input"]
    assert found[0]["cider_shuffled"] < found[0]["cider"] / 10
    assert rows(db, "compare", seeing.id, "shuffled")[0]["p"] < 0.001


def test_two_builds_of_a_model_are_flagged(db, store):
    fill(store, "one", [A], [(trial(A), 0.5), (trial(A, "cs"), 0.5)])
    with SweepWriter(store) as writer:
        writer.reopen_trials([trial(A).id])
        outputs = {name: noisy(split, 0.5, 1) for name, split in SPLITS.items()}
        writer.finish_trial(trial(A).id, result(writer, outputs, weights="rebuilt"))
    assert column(rows(db, "leaderboard"), "flags") == ["mixed_weights"] * 2


def test_signatures_are_never_ranked_together(db, store):
    fill(store, "one", [A, B], [(trial(A), 0.5), (trial(B), 0.8)])
    for each in (A, B):
        rescore(store, trial(each).id, ScoreSettings(preset="r2gen", meteor=False))
    assert all("tok:default" in row["signature"] for row in rows(db, "leaderboard"))
    assert "Also scored under v1+tok:r2gen" in drgctl(db, "leaderboard").stderr
    assert all(
        "r2gen" in row["signature"] for row in rows(db, "leaderboard", "--signature", "r2gen")
    )
    both = rows(db, "leaderboard", "--signature", "all")
    assert [(row["rank"], row["best"]) for row in both] == [(1, True), (2, False)] * 2
    drgctl(db, "leaderboard", "--signature", "all", "--pivot", exit_code=2)


def test_a_missing_metric_is_not_ranked_and_repetition_ranks_upwards(db, store):
    fill(store, "one", [A, B], [(trial(A), ["w1 w1 w1 w2"] * 40), (trial(B), 0.5)])
    assert column(rows(db, "leaderboard", "--metric", "max_trr"), "beta") == [0.6, 0]
    assert column(rows(db, "leaderboard", "--metric", "METEOR"), "rank") == [None, None]
    assert "2 trials have no meteor" in drgctl(db, "leaderboard", "--metric", "meteor").stderr


@pytest.mark.usefixtures("study")
class TestLayouts:
    def test_the_table_fits_80_columns_and_shows_what_varies(self, db, monkeypatch):
        monkeypatch.setenv("COLUMNS", "80")
        lines = drgctl(db, "leaderboard").stdout.splitlines()
        health = drgctl(db, "leaderboard", "--columns", "health").stdout.splitlines()
        assert max(map(len, lines + health)) <= 80
        assert lines[0].split()[:6] == ["trial", "beta", "decoder", "CIDEr", "95%", "CI"]
        assert lines.index("") == 2 + 5

    def test_filters(self, db):
        found = rows(db, "leaderboard", "--where", "decoder=gs,cs", "--where", "train.beta=.60")
        assert [(row["decoder"], row["beta"]) for row in found] == [("gs", 0.6)] * 2
        assert len(rows(db, "leaderboard", "--where", "scst_epochs=0,seed=1")) == 4
        assert len(rows(db, "leaderboard", "--top", 3)) == 3

    def test_groups_average_their_trials(self, db):
        top, *rest = rows(db, "leaderboard", "--group-by", "beta")
        members = column(rows(db, "leaderboard", "--where", "beta=0.6"), "cider")
        assert (top["beta"], top["trials"], top["trial_id"], len(rest)) == (0.6, 4, None, 2)
        assert top["cider"] == pytest.approx(statistics.mean(members))
        assert top["cider_low"] < top["cider"] < top["cider_high"]

    def test_the_pivot_is_decoder_by_beta(self, db):
        printed = drgctl(db, "leaderboard", "--pivot", "--format", "csv").stdout
        header, *body = csv.reader(io.StringIO(printed))
        assert header == ["decoder", "beta=0.0", "beta=0.6", "no beta"]
        assert [line[0] for line in body] == ["dcs", "gs", "nearest"]
        assert float(body[0][2]) == rows(db, "leaderboard")[0]["cider_mean"]

    def test_the_papers_table(self, db):
        asked = ("leaderboard", "--pivot", "--columns", "metrics", "--format")
        latex = drgctl(db, *asked, "latex").stdout.splitlines()
        assert latex[1:4:2] == [r"\toprule", r"\midrule"]
        assert [name.strip(" \\") for name in latex[2].split("&")] == [
            *("decoder", r"$\beta$", "BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4"),
            *("METEOR", "ROUGE-L", "CIDEr"),
        ]
        bold = [
            line.count("**") // 2 for line in drgctl(db, *asked, "markdown").stdout.splitlines()
        ]
        assert bold[2:7] == [0, 6, 0, 0, 0]

    @pytest.mark.parametrize(
        ("arguments", "remedy"),
        [
            ("--metric cidre", "did you mean cider?"),
            ("--sweep stud", "did you mean study?"),
            ("--where betta=0", "did you mean beta?"),
            ("--where beta=0.5", "beta is 0.0 or 0.6"),
            ("--where beta", "like beta=0.6"),
            ("--columns helth", "did you mean health?"),
            ("--pivot beta", "two settings"),
            ("--signature r2gen", "rescore"),
        ],
    )
    def test_mistakes_get_a_remedy(self, db, arguments, remedy):
        assert remedy in drgctl(db, "leaderboard", *arguments.split(), exit_code=2).stderr
