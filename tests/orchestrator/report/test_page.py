import json
import re
import subprocess
import sys
from html import unescape

import pytest

from orchestrator.store.records import NewSweep
from orchestrator.store.sweep_writer import SweepWriter
from tests.orchestrator.report.stores import CHOSEN, SPLITS, table_rows
from tests.orchestrator.store.filling import SCORING, baseline, drgctl, fill, model, rows, trial

FIGURES = ["beta", "loss", "repetition", "rho", "scores"]


def report(db, folder, *options):
    done = drgctl(db, "report", "--out", folder / "r.html", *options)
    return (folder / "r.html").read_text("utf-8"), done.stderr


def test_the_page_is_private_and_the_figures_are_saved(paper):
    assert paper.page.stat().st_mode & 0o777 == 0o600
    assert paper.done.stdout == ""
    saved = {path.name: path.read_bytes() for path in (paper.folder / "figures").iterdir()}
    assert sorted(saved) == [f"{name}.{kind}" for name in FIGURES for kind in ("pdf", "svg")]
    assert saved["beta.pdf"].startswith(b"%PDF")
    assert b"/Type3" not in saved["beta.pdf"]
    assert str(paper.folder) not in paper.html


def test_the_leaderboard_is_the_commands(paper):
    shown = table_rows(paper.html, "leaderboard")
    for cells, row in zip(shown, rows(paper.db, "leaderboard"), strict=True):
        assert row["trial_id"].startswith(cells["trial"])
        assert cells["CIDEr"] == f"{row['cider']:.3f}"
        assert cells["95% interval"] == f"{row['cider_low']:.3f}–{row['cider_high']:.3f}"
        assert cells["distinct outputs"] == str(row["distinct"])
    notes = ["▲ better", "★ best", "", "", "", "B", "C"]
    assert [cells["notes"] for cells in shown] == notes


def test_the_table_of_decoders(paper):
    shown = table_rows(paper.html, "repetition")
    assert [(row["decoder"], row["candidates"]) for row in shown] == [
        ("gs", ""),
        ("dcs, ρ=0.01", "1.25"),
        ("dcs, ρ=0.1", "1.75"),
    ]
    ratios = [row["max_trr"] for row in rows(paper.db, "samples", CHOSEN.id)]
    mean = sum(ratios) / 40
    sd = (sum((ratio - mean) ** 2 for ratio in ratios) / 40) ** 0.5
    assert shown[1]["maxTRR±SD"] == f"{mean:.3f}±{sd:.3f}"


def test_no_text_leaves_out_every_text_and_id(paper, tmp_path, no_drawing):
    private = re.compile(r"Private|MRN-4711|P-77|\btest\d|source \d|\bw\d+ w\d")
    assert private.search(paper.html)
    html, _ = report(paper.db, tmp_path, "--no-text")
    assert not private.search(re.sub(r"'sha256-[^']*'", "", html))
    assert table_rows(html, "leaderboard") == table_rows(paper.html, "leaderboard")
    assert not any(private.search(p.read_text()) for p in paper.folder.glob("figures/*.svg"))


def test_a_large_sweep_is_cut_short_and_says_so(store, db, tmp_path, no_drawing, monkeypatch):
    monkeypatch.setattr("orchestrator.report.tables.ROWS", 5)
    models = [model(number / 20) for number in range(20)]
    systems = [(trial(each), 0.8) for each in models[1:]]
    systems += [(trial(models[0]), {"val": 1.0, "test": 0.3}), (baseline(), 0.0)]
    fill(store, "large", models, systems)
    html, notes = report(db, tmp_path, "--samples", 4)
    for cut in ("7 of 21 rows", "4 of 40 samples", "16 of 21 systems"):
        assert cut in html
        assert cut in notes
    assert "12 of 20 models" in html
    *_, best, last = table_rows(html, "leaderboard")
    assert (best["#"], best["notes"], last["decoder"]) == ("20", "★ best", "nearest")
    data = json.loads(re.search('application/json">(.*)</script>', html)[1])
    assert len(data["samples"]) == 4
    assert data["systems"][0]["trial"] == trial(models[0]).id


def test_a_sweep_of_which_only_a_baseline_has_finished(store, db, tmp_path):
    fill(store, "s", [], [(baseline(), [""] * 40)], {"test": SPLITS["test"]})
    with SweepWriter(store) as writer:
        writer.plan(NewSweep("s", "", SCORING, [model()], [baseline(), trial(model())]))
    html, notes = report(db, tmp_path)
    for told in notes, drgctl(db, "leaderboard").stderr, drgctl(db, "table").stderr:
        assert told.count("1 of 2 trials have not finished") == 1
    assert "no row is marked best" in html
    assert table_rows(html, "leaderboard")[0]["empty outputs"] == "40"


def test_a_model_that_loses_to_a_baseline_is_headlined_so(store, db, tmp_path, no_drawing):
    fill(store, "s", [model()], [(trial(model()), 0.3), (baseline(), 0.8)])
    html, _ = report(db, tmp_path)
    cards = html.split('<section id="leaderboard"')[0]
    assert "baselines aside" in cards
    assert "Does not beat a baseline." in cards


def test_a_metric_that_no_row_has_ranks_nothing(paper, tmp_path, no_drawing):
    html, notes = report(paper.db, tmp_path, "--metric", "meteor")
    assert "7 trials have no meteor" in notes
    assert "#" not in table_rows(html, "leaderboard")[0]


def test_signatures_are_ranked_apart(store, db, tmp_path, no_drawing):
    fill(store, "s", [model()], [(trial(model()), 0.5), (baseline(), 0.2)])
    drgctl(db, "rescore", "--preset", "r2gen", "--no-meteor")
    html, _ = report(db, tmp_path, "--signature", "all")
    assert html.count("<li>Signature") == 2
    assert len(table_rows(html, "leaderboard")) == 2


def test_a_model_folder_is_named_without_the_authors_disk(store, db, tmp_path, no_drawing):
    models = [model(0.0), model(0.1)]
    for each, name in zip(models, "ab", strict=True):
        each.settings["model"]["pretrained"] = f"/home/someone/models/{name}"
    fill(store, "s", models, [(trial(each), 0.5) for each in models])
    html, _ = report(db, tmp_path)
    assert "models/a" in html
    assert "someone" not in html


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "grid.yaml"], "must end in .html"),
        (["--out", "grid.yaml/report.html"], "cannot write"),
        (["--no-text", "--samples", 5], "has no effect"),
        (["--sweep", "papr"], "no sweep papr"),
    ],
)
def test_bad_options_lose_nothing(paper, tmp_path, monkeypatch, no_drawing, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grid.yaml").write_text("name: mine")
    assert message in drgctl(paper.db, "report", *options, exit_code=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["name: mine"]


def test_it_imports_neither_torch_nor_ray():
    script = "import sys, orchestrator.report; assert not {'torch', 'ray'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


def cards(html):
    return " ".join(re.sub("<[^>]*>", "", html.split("<main>")[1].split("</section>")[0]).split())


@pytest.mark.parametrize(
    ("quality", "verdict"),
    [(0.9, "Significantly better"), (0.5, "Not significantly"), (0.1, "Significantly worse")],
)
def test_the_cards_name_their_split_and_test_the_baseline(
    store, db, tmp_path, no_drawing, quality, verdict
):
    fill(
        store, "s", [model()], [(trial(model()), {"val": 1.0, "test": quality}), (baseline(), 0.5)]
    )
    shown = cards(report(db, tmp_path)[0])
    (best,) = rows(db, "leaderboard", "--where", "decoder=gs")
    (test,) = [row for row in rows(db, "compare", "best", "nearest") if row["metric"] == "cider"]
    assert f"Test CIDEr of the best on validation {best['cider']:.3f}" in shown
    assert f"{best['cider_val']:.3f} on validation" in shown
    assert f"{test['delta']:+.3f} 95% interval {test['low']:+.3f} to {test['high']:+.3f}" in shown
    assert verdict in shown
    assert ("p <0.001" if test["p"] < 0.001 else f"p = {test['p']:.3f}") in unescape(shown)


def test_a_filter_is_shown_and_keeps_the_baselines(paper, tmp_path, no_drawing):
    html, _ = report(paper.db, tmp_path, "--where", "beta=0.6")
    assert "trials with <code>beta=0.6</code>" in html
    shown = [(row["#"], row["system"], row["notes"]) for row in table_rows(html, "leaderboard")]
    assert shown[2:] == [
        ("", "nearest baseline", ""),
        ("3", "gs", "B"),
        ("", "constant baseline", "C"),
    ]
    printed = drgctl(paper.db, "leaderboard", "--where", "beta=0.6").stdout
    (nearest,) = rows(paper.db, "leaderboard", "--where", "decoder=nearest")
    assert "only trials with beta=0.6" in printed
    assert f"(nearest has {nearest['cider']:.3f})" in printed


def test_the_glossary_explains_what_the_page_shows(paper):
    terms = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", paper.html))
    assert terms["gs"].startswith("Greedy")
    assert "copies" in terms["nearest"]
    assert terms["maxTRR"].endswith("Lower is better.")
    assert terms["CIDEr"].endswith("Higher is better.")
    assert "mbr" not in terms
