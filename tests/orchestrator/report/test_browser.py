"""The page in a real browser."""

from dataclasses import replace

import numpy as np
from PIL import Image

from drg.data.images import inspect_all
from tests.orchestrator.report.chromium import chromium, visit, widths
from tests.orchestrator.report.stores import CHOSEN, DROPPED, KEPT, SECRET
from tests.orchestrator.store.filling import (
    baseline,
    drgctl,
    fill,
    model,
    noisy,
    rows,
    samples,
    trial,
)

__all__ = ["chromium", "visit"]


def test_texts_stay_text_with_candidates_and_marks(visit, paper):
    page = visit(paper.page)
    assert page.title() == "paper <b>& · drgctl report"
    first = page.locator("article").first
    assert first.locator("h3").text_content() == f"Sample {SECRET.id}"
    texts = first.locator(".text").all_text_contents()
    assert texts == [SECRET.source, SECRET.target, KEPT, DROPPED, KEPT]
    dropped, kept = first.locator("dd.candidate").all()
    assert dropped.locator("mark").all_text_contents() == ["left"] * 3
    assert dropped.locator("small").text_content() == "maxTRR 0.750"
    assert kept.locator("small").text_content().endswith("kept")
    assert page.locator("article img").count() == 0


def test_searching_sorting_and_comparing_samples(visit, paper):
    page = visit(paper.page)
    articles = page.locator("article")
    page.click("#more")
    assert articles.count() == 20
    for order in ("worst", "best", "repetitive"):
        page.select_option("#order", order)
        (row,) = rows(paper.db, "samples", CHOSEN.id, "--sort", order, "--limit", 1)
        assert articles.first.locator("h3").text_content() == f"Sample {row['sample_id']}"
    page.fill("#search", "PRIVATE  effusion")
    assert articles.count() == 1
    assert not page.is_visible("#more")
    page.select_option("#rival", label="constant baseline")
    assert articles.locator("dd.output .text").all_text_contents() == [KEPT, "w1 w2"]
    page.fill("#search", "(.*")
    assert page.text_content("#count").startswith("0 of")


def test_the_leaderboard_and_the_figures(visit, paper):
    page = visit(paper.page)
    table = page.locator("#leaderboard table")
    distinct = table.get_by_text("distinct outputs")
    assert not distinct.is_visible()
    page.get_by_role("button", name="Health").click()
    distinct.dblclick()
    assert "constant" in table.locator("tbody tr").first.text_content()
    assert len([width for width in widths(page, "figure img") if width > 500]) == 5
    for kind in ("pdf", "svg"):
        with page.expect_download() as download:
            page.click(f'a[download="beta.{kind}"]')
        saved = paper.folder / "figures" / f"beta.{kind}"
        assert download.value.path().read_bytes() == saved.read_bytes()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_images_stand_beside_their_reports(visit, store, db, tmp_path, no_drawing):
    paths = [tmp_path / f"MRN-4711-{view}.png" for view in range(3)]
    for shade, path in enumerate(paths):
        Image.fromarray(np.full((300, 200), shade, "u1")).save(path)
    images = inspect_all(paths)
    first, second = samples("test", 2)
    studies = [replace(first, source="", images=images[:2]), replace(second, images=images[2:])]
    fill(store, "images", [model()], [(trial(model()), 0.5)], {"test": studies})
    paths[2].unlink()

    out = tmp_path / "report.html"
    assert "1 images are left out" in drgctl(db, "report", "--out", out).stderr
    assert "MRN-4711" not in out.read_text("utf-8")
    page = visit(out)
    assert widths(page, "article:first-child img") == [224, 224]
    assert "View 1 is missing" in page.locator("article").last.text_content()

    drgctl(db, "report", "--out", out, "--no-text")
    assert "image/jpeg" not in out.read_text("utf-8")
    assert visit(out).locator("#samples").count() == 0


def written(db, folder, *options):
    drgctl(db, "report", "--out", folder / "report.html", *options)
    return folder / "report.html"


def test_the_controls_and_the_list_agree_after_going_back(visit, paper):
    page = visit(paper.page)
    page.select_option("#system", label="constant baseline")
    page.select_option("#order", "worst")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("article dd.output:has-text('w1 w2')")
    assert page.locator("#system option:checked").text_content() == "constant baseline"
    assert baseline("constant").id in page.text_content("#count")


def test_search_hits_are_marked_across_repeats(visit, paper):
    page = visit(paper.page)
    page.fill("#search", "EFFUSION,  le")
    output = page.locator("dd.output .text")
    assert "".join(output.locator("mark.hit").all_text_contents()) == "effusion, le"
    assert output.text_content() == KEPT
    page.fill("#search", "$x^$ [a]")
    assert page.locator("article h3 mark.hit").text_content() == "$x^$ [a]"


def test_a_large_splits_worst_are_there_with_the_commands_scores(
    visit, store, db, tmp_path, no_drawing
):
    split = samples("test", 800)
    fill(store, "s", [model()], [(trial(model()), 0.7), (baseline(), 0.4)], {"test": split})
    page = visit(written(db, tmp_path))
    for label, name in (("gs", "decoder=gs"), ("nearest baseline", "nearest")):
        page.select_option("#system", label=label)
        for order in ("best", "repetitive", "worst"):
            page.select_option("#order", order)
            page.click("#more")
            wanted = rows(db, "samples", name, "--sort", order, "--limit", 20)
            shown = page.locator("article h3").all_text_contents()
            assert shown == [f"Sample {row['sample_id']}" for row in wanted]
            assert page.locator("dd.output small").all_text_contents() == [
                f"maxTRR {row['max_trr']:.3f} · CIDEr {row['cider']:.3f}" for row in wanted
            ]
    assert page.text_content("#count").startswith("500 of the split's 800 samples")


def test_hundreds_of_rows_sort_unrounded_and_keep_their_names(
    visit, store, db, tmp_path, no_drawing
):
    split = samples("test", 12)
    trials = [trial(model(), "cs", alpha=number / 1000) for number in range(205)]
    systems = [(each, noisy(split, 0.9, each.id)) for each in trials]
    fill(store, "s", [model()], [*systems, (baseline(), 0.1)], {"test": split})
    page = visit(written(db, tmp_path))
    assert "201 of 206 rows" in page.text_content("#about")

    table = page.locator("#leaderboard table")
    table.get_by_text("BLEU-4").click()
    board = [row for row in rows(db, "leaderboard") if not 200 < row["rank"] < 206]
    assert len({f"{row['bleu_4']:.3f}" for row in board}) < len({row["bleu_4"] for row in board})
    wanted = [row["trial_id"][:6] for row in sorted(board, key=lambda row: -row["bleu_4"])]
    assert table.locator("td.id").all_text_contents() == wanted

    page.set_viewport_size({"width": 390, "height": 800})
    page.eval_on_selector(".scroll", "box => { box.scrollLeft = box.scrollWidth }")
    assert table.locator("td.id").first.bounding_box()["x"] < 0
    assert 0 < table.locator("td.name").first.bounding_box()["x"] < 20
