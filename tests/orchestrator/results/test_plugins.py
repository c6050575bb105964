"""A plugin's settings and metrics are read like any other, with the plugin gone."""

import csv
import io

import pytest

from drg.metrics import ScoreSettings
from orchestrator.store.records import NewSweep
from orchestrator.store.sweep_writer import SweepWriter
from tests.orchestrator.report.stores import table_rows
from tests.orchestrator.store.filling import SPLITS, baseline, drgctl, fill, model, rows, trial

METRICS = """
import numpy as np
import drg

class Misses(drg.Metric, name="misses"):
    columns = ("precision", "rank")
    lower_is_better = True

    def measure(self, pairs):
        texts = zip(pairs.hypotheses.texts, pairs.references.texts)
        return np.array([[len(set(r.split()) - set(h.split())), 1] for h, r in texts], float)

    def aggregate(self, sums):
        mean = sums[..., 0] / np.maximum(sums[..., 1], 1)
        return np.stack([mean, mean**2], -1)
"""
PLAIN, WEIGHTED = model(), model(mine_loss=0.5, temperature=2.0)
TRIALS = [trial(each, "mine", n=n, temperature=0.7) for each in (PLAIN, WEIGHTED) for n in (1, 3)]


def scoring():
    return ScoreSettings.build({"metrics": "misses", "metric": "precision", "meteor": False})


@pytest.fixture
def stored(store, plugin):
    plugin(METRICS)
    systems = [*zip(TRIALS, (0.3, 0.5, 0.7, 0.9), strict=True), (baseline(), 0.4)]
    fill(store, "s", [PLAIN, WEIGHTED], systems, score=scoring())
    plugin("")


@pytest.mark.usefixtures("stored")
class TestWithoutThePlugin:
    def test_its_settings_are_columns_filters_and_axes(self, db):
        top = rows(db, "leaderboard")[0]
        assert (top["mine_loss"], top["setting_n"], top["n"]) == (0.5, 3, 40)
        assert drgctl(db, "leaderboard").stdout.split()[:4] == [
            "trial",
            "decoder",
            "mine_loss",
            "n",
        ]
        for condition, count in [
            ("mine_loss=0,n=3", 1),
            ("train.temperature=2", 2),
            ("decode.temperature=0.7", 4),
            ("train_temperature=2", 2),
            ("temperature=0.7", 4),
        ]:
            assert len(rows(db, "leaderboard", "--where", condition)) == count
        printed = drgctl(db, "leaderboard", "--pivot", "mine_loss,n", "--format", "csv").stdout
        header, _, weighted, _ = csv.reader(io.StringIO(printed))
        assert header == ["mine_loss", "decoder", "n=1", "n=3", "no n"]
        assert float(weighted[3]) == top["precision"]
        assert len(rows(db, "leaderboard", "--group-by", "n")) == 3

    def test_its_metrics_are_in_the_set_of_metrics(self, db):
        header = drgctl(db, "leaderboard", "--columns", "metrics").stdout.splitlines()[0].split()
        assert {"precision", "rank", "B-4"} <= set(header)

    def test_its_metrics_rank_in_their_own_direction(self, db):
        for options in ([], ["--metric", "RANK"]):
            found = rows(db, "leaderboard", *options)
            assert [row["trial_id"] for row in found[:3]] == [each.id for each in TRIALS[:0:-1]]
        assert (found[0]["best"], found[0]["rank"]) == (True, 1)
        assert found[0]["metric_rank"] == pytest.approx(found[0]["precision"] ** 2)
        assert found[-1]["flags"] == "no_better_than_baseline"
        assert "precision" in drgctl(db, "leaderboard", "--metric", "cider").stdout.split()

    def test_its_metrics_sort_samples_and_are_compared(self, db):
        worst = rows(db, "samples", "best")
        missed = [len(set(r["reference"].split()) - set(r["hypothesis"].split())) for r in worst]
        assert [row["precision"] for row in worst] == missed == sorted(missed, reverse=True)
        tests = {row["metric"]: row for row in rows(db, "compare", "best", "nearest")}
        assert tests["precision"]["a"] == pytest.approx(sum(missed) / len(SPLITS["test"]))
        assert rows(db, "compare", "best", "nearest", "--samples", 1)[0]["delta"] < 0

    def test_the_report_opens(self, db, tmp_path):
        drgctl(db, "report", "--out", tmp_path / "r.html")
        html = (tmp_path / "r.html").read_text("utf-8")
        assert table_rows(html, "leaderboard")[0]["system"] == "mine_loss=0.5, n=3"
        assert "<dt>precision</dt><dd> Lower is better." in html


def test_two_versions_of_a_metric_are_not_ranked_together_in_silence(db, store, plugin):
    for source, count in ((METRICS, 1), (METRICS.replace("**2", "**3"), 2)):
        plugin(source)
        fill(store, "s", [PLAIN], [(each, 0.5) for each in TRIALS[:count]], score=scoring())
    for arguments in (["leaderboard"], ["compare", "n=1", "n=3"]):
        assert "2 versions of rank" in drgctl(db, *arguments).stderr


def test_a_sweep_whose_metric_has_not_run_yet_is_shown_unranked(
    db, store, plugin, tmp_path, no_drawing
):
    fill(store, "s", [PLAIN], [(TRIALS[0], 0.5)])
    plugin(METRICS)
    with SweepWriter(store) as writer:
        writer.plan(NewSweep("s", "", scoring(), [PLAIN], TRIALS[:1]))
    assert [(row["precision"], row["rank"]) for row in rows(db, "leaderboard")] == [(None, None)]
    for command in (["leaderboard"], ["report", "--out", tmp_path / "r.html"]):
        assert "1 trials have no precision" in drgctl(db, *command).stderr
