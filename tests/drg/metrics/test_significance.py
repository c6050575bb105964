import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

from drg.errors import InputError
from drg.metrics import (
    METRICS,
    References,
    bootstrap,
    compare,
    corpus_scores,
    count_units,
    holm,
    intervals,
    mean_statistics,
)
from drg.metrics.significance import _weights
from tests.drg.metrics.texts import reports, spoil


@pytest.fixture(autouse=True)
def one_thread():
    """Thousands of tiny products crawl when their threads share busy cores."""
    with threadpool_limits(1):
        yield


def system(values):
    return {"x": mean_statistics(values)}


def test_a_draw_is_the_corpus_score_of_its_resample():
    references = reports(40)
    statistics = References(references).statistics(spoil(references, 0.3))
    draws = bootstrap(statistics)
    taken = np.arange(40).repeat(_weights(40)[7])
    assert len(taken) == 40 > len(set(taken))
    for draw, rows in ((0, np.arange(40)), (7, taken)):
        expected = corpus_scores({name: part[rows] for name, part in statistics.items()})
        assert {column: values[draw] for column, values in draws.items()} == pytest.approx(expected)


def test_an_interval_spans_two_standard_errors_each_way():
    values = np.random.default_rng(0).normal(size=2000)
    expected = values.mean() + np.array([-1.96, 1.96]) * stats.sem(values)
    assert intervals(system(values))["x"] == pytest.approx(expected, abs=0.005)
    assert intervals(system([None, None])) == {"x": None}


def test_copies_of_a_patient_add_no_certainty():
    values = np.random.default_rng(0).normal(size=100)
    grouped = intervals(system(values.repeat(9)), list(np.arange(100).repeat(9)))
    assert grouped["x"] == pytest.approx(intervals(system(values))["x"])


def test_samples_without_a_patient_stand_alone():
    assert count_units(["a", None, "a", None, "b"]) == 4


def test_one_seed_agrees_with_the_paired_t_test():
    rng = np.random.default_rng(1)
    a = rng.normal(size=500)
    b = a + rng.normal(0.02, 0.3, size=500)
    result, expected = compare([system(a)], [system(b)])["x"], stats.ttest_rel(a, b)
    assert (result.a, result.b) == pytest.approx((a.mean(), b.mean()))
    assert (result.low, result.high) == pytest.approx(expected.confidence_interval(), abs=0.002)
    assert result.p == pytest.approx(expected.pvalue, abs=0.03)


def test_equally_good_systems_differ_one_time_in_twenty():
    texts = reports(150)
    references, metrics = References(texts), ["bleu", "cider", "rouge_l"]
    pool = [
        references.statistics(spoil(texts, 0.3, seed), map(METRICS.get, metrics))
        for seed in range(30)
    ]
    stacked = {name: np.stack([statistics[name] for statistics in pool]) for name in metrics}
    rng = np.random.default_rng(0)

    def draw():
        choice = rng.integers(len(pool), size=len(texts))
        return {name: part[choice, np.arange(len(texts))] for name, part in stacked.items()}

    tests = [compare([draw()], [draw()]) for _ in range(500)]
    for column in ("bleu_4", "cider", "rouge_l"):
        assert 0.025 < np.mean([test[column].p < 0.05 for test in tests]) < 0.08, column


@pytest.mark.parametrize("spread", [0, 0.5])
def test_the_luck_of_seeds_is_no_difference(spread):
    rng = np.random.default_rng(0)

    def setting():
        return [system(rng.normal(rng.normal(0, spread), size=100)) for _ in range(4)]

    p = [compare(setting(), setting())["x"].p for _ in range(500)]
    assert 0.015 < np.mean(np.less(p, 0.05)) < 0.08


def test_a_clear_difference_survives_a_thousand_comparisons():
    texts = reports(200)
    good, bad = (References(texts).statistics(spoil(texts, rate)) for rate in (0.2, 0.5))
    result = compare([good], [bad])["bleu_4"]
    assert 0 < result.low < result.delta < result.high
    assert holm([result.p] + [0.5] * 999)[0] < 0.001


def test_edge_cases():
    assert compare([system([1, 2, 3])], [system([1, 2, 3])])["x"].p == 1
    assert compare([system([1])], [system([2])])["x"].p == 1
    assert compare([system([1, 2, 3])], [system([2, 3, 4])])["x"].p == 0.25
    assert compare([system([1, 2])], [system([None, None])]) == {}
    with pytest.raises(InputError, match="same samples"):
        compare([system([1, 2])], [system([1, 2, 3])])


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1]
    assert holm([]) == []
