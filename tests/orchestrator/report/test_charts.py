import math
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest

from drg.training.records import Progress
from orchestrator.report import charts
from orchestrator.report.decoders import compare_decoders
from orchestrator.report.drawing import Chart, Panel, category, draw
from orchestrator.report.losses import losses
from tests.orchestrator.report.stores import (
    CHOSEN,
    LUCKY,
    SPLITS,
    fill_scst,
    fill_training,
    ranking,
)
from tests.orchestrator.store.filling import (
    TRAINED,
    fill,
    model,
    rows,
    trial,
)


def line(chart, y, label):
    (panel,) = [panel for panel in chart.panels if panel.y == y]
    points = panel.points[panel.points.series == label]
    return list(points.filter(["x", "y", "low", "high"]).itertuples(index=False))


def test_a_point_against_beta_is_chosen_on_validation(paper):
    board = {row["trial_id"]: row for row in rows(paper.db, "leaderboard")}
    assert board[LUCKY.id]["cider"] > board[CHOSEN.id]["cider"]
    chart = charts.beta(paper.store, ranking(paper.store))
    for name, title in (("cider", "CIDEr"), ("bleu_4", "BLEU-4")):
        first, second = line(chart, title, "dcs")
        assert (first.x, second.x) == pytest.approx((0, 0.6), abs=0.01)
        assert second[1:] == tuple(board[CHOSEN.id][name + end] for end in ("", "_low", "_high"))
    assert "METEOR" not in [panel.y for panel in chart.panels]


def test_without_validation_the_test_score_still_chooses_nothing(store):
    models = [model(0.0), model(0.6)]
    low, high = sorted((trial(models[1], "dcs", rho=r) for r in (0.1, 0.2)), key=lambda t: t.id)
    systems = [(trial(models[0], "dcs", rho=0.1), 0.5), (low, 0.0), (high, 1.0)]
    fill(store, "s", models, systems, {"test": SPLITS["test"]})
    chart = charts.beta(store, ranking(store))
    assert line(chart, "BLEU-4", "dcs")[1].y < 0.01
    assert "no validation scores" in chart.caption


def test_seeds_are_one_point(store, db):
    models = [model(beta, seed) for beta in (0.0, 0.6) for seed in (0, 1)]
    fill(store, "s", models, [(trial(m), 0.3 + i / 5) for i, m in enumerate(models)])
    _, point = line(charts.beta(store, ranking(store)), "BLEU-4", "gs")
    seeds = [row["bleu_4"] for row in rows(db, "leaderboard", "--where", "beta=0.6")]
    assert point.y == pytest.approx(sum(seeds) / 2)
    assert point.low < point.y < point.high


def test_candidates_against_rho_are_of_one_model(paper):
    ranked = ranking(paper.store)
    chart = charts.rho(paper.store, ranked, compare_decoders(paper.store, ranked))
    assert line(chart, "candidates per sample", "dcs") == [(0.01, 1.25), (0.1, 1.75)]
    assert "at β=0.6" in chart.caption


def test_every_system_is_in_the_scores_and_repetition_figures(paper):
    ranked, board = ranking(paper.store), rows(paper.db, "leaderboard")
    drawn = {(p.x, p.y) for p in charts.repetition(ranked).panels[0].points.itertuples()}
    assert drawn == {(row["max_trr"], row["cider"]) for row in board}
    (panel,) = charts.scores(ranked).panels
    assert panel.rows[:2] == ["dcs, β=0.6, ρ=0.1", "★ dcs, β=0.6, ρ=0.01"]
    assert list(panel.points.sort_values("y").x) == [row["cider"] for row in board]


def test_an_scst_model_shows_both_of_its_stages(store):
    fill_scst(store)
    chart = losses(store, ranking(store))
    assert line(chart, "cross-entropy", "the model") == [(0.5, 3.0), (1.0, 2.0)]
    assert line(chart, "SCST reward, sampled", "the model") == [(1, 0.4), (2, 0.8)]


def test_names_stay_text_whatever_the_users_matplotlib_settings():
    names = ["$\\frac{$ <b>&", "_hidden $x^2$", "胸部\x1b"]
    points = pd.DataFrame({"series": names, "x": 0, "y": 1})
    chart = Chart("", [Panel("$a$", "b", points)], dict.fromkeys(names, category(0)))
    with matplotlib.rc_context({"text.usetex": True}):
        drawing = draw(chart)
    texts = {text.strip() for text in ElementTree.fromstring(drawing.svg).itertext()}
    assert {*names[:2], "胸部\\x1b", "$a$"} <= texts
    assert draw(chart) == drawing


@pytest.mark.parametrize("wild", [900.0, math.inf, math.nan])
def test_a_diverged_run_does_not_flatten_the_others(store, wild):
    models = [model(lr=lr) for lr in (0.001, 9.0)]
    curve = [Progress(i, 3, 1, v, {"ce": v}) for i, v in enumerate([40.0, 500.0, wild], 1)]
    fill_training(store, {models[1].id: replace(TRAINED, curve=curve)}, models, models)
    chart = losses(store, ranking(store))
    assert chart.panels[0].y_range == (2, 3)
    assert "cut off: lr=9.0." in chart.caption
    assert draw(chart).svg
