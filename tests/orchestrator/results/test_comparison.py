from dataclasses import replace
from itertools import combinations

import pytest

from drg.metrics import References, compare
from orchestrator.results.systems import Draws
from orchestrator.results.trials import read_trials
from tests.orchestrator.store.filling import (
    SPLITS,
    baseline,
    drgctl,
    fill,
    model,
    noisy,
    rows,
    samples,
    trial,
)

A, B = model(beta=0.0), model(beta=0.6)
TEST = SPLITS["test"]


def by_metric(found):
    return {row.pop("metric"): row for row in found}


def test_stored_draws_give_the_test_of_the_outputs_themselves(db, store):
    outputs = [noisy(TEST, quality, 0) for quality in (0.6, 0.5)]
    fill(store, "one", [A, B], [(trial(A), outputs[0]), (trial(B), outputs[1])])
    references = References([sample.target for sample in TEST])
    direct = compare(*([references.statistics(each)] for each in outputs), [s.group for s in TEST])
    found = by_metric(rows(db, "compare", trial(A).id[:5], trial(B).id[:5].upper()))
    assert found == {name: pytest.approx(vars(test)) for name, test in direct.items()}
    assert found["bleu_4"]["a"] == pytest.approx(rows(db, "leaderboard")[0]["bleu_4"])


def test_settings_are_compared_across_their_seeds(db, store):
    models = [model(beta, seed) for beta in (0.0, 0.6) for seed in range(3)]
    systems = [
        (trial(m, d), 0.3 + m.settings["train"]["beta"]) for m in models for d in ("gs", "cs")
    ]
    fill(store, "one", models, systems)
    assert "also give decoder" in drgctl(db, "compare", "beta=0.6", "beta=0", exit_code=2).stderr
    cider = by_metric(rows(db, "compare", "beta=0.6", "beta=0", "--where", "decoder=gs"))["cider"]
    assert cider["a"] == pytest.approx(
        rows(db, "leaderboard", "--where", "decoder=gs")[0]["cider_mean"]
    )
    assert 0 < cider["low"] < cider["delta"] == pytest.approx(cider["a"] - cider["b"])


def test_equally_good_systems_differ_one_time_in_twenty(store):
    systems = [(baseline(f"s{i}"), 0.6) for i in range(100)]
    fill(store, "one", [], systems, {"test": samples("test", 60)})
    trials = read_trials(store, "one")
    draws = Draws(store, trials, "bleu_4")
    p = [draws.test([a], [b]).p for a, b in combinations(trials.index, 2)]
    assert 0.03 < sum(value < 0.05 for value in p) / len(p) < 0.07


def test_the_samples_that_differ_most_come_first(db, store):
    perfect = [sample.target for sample in TEST]
    flawed = ["" if i == 7 else text[:20] if i == 3 else text for i, text in enumerate(perfect)]
    fill(store, "one", [A], [(trial(A), flawed), (baseline(), perfect)])
    found = rows(db, "compare", "decoder=gs", "nearest", "--samples", 2, "--metric", "rouge_l")
    assert [row["sample_id"] for row in found] == ["test7", "test3"]
    assert (found[0]["delta"], found[0]["hypothesis_b"]) == (-1, perfect[7])
    assert drgctl(db, "compare", "decoder=gs", "nearest").stdout.count("sample test") == 2


def test_trials_of_other_sweeps_need_the_same_samples_and_patients(db, store):
    fill(store, "one", [A], [(trial(A), 0.5)])
    fill(store, "two", [B], [(trial(B), 0.5)])
    assert len(rows(db, "compare", trial(A).id, trial(B).id)) == 10
    ungrouped = [replace(sample, group=None) for sample in TEST]
    for name, split in [("other", samples("other")), ("ungrouped", ungrouped)]:
        fill(store, name, [], [(baseline(name), 0.5)], {"test": split})
        assert "same samples" in drgctl(db, "compare", trial(A).id, name, exit_code=2).stderr


def test_a_short_id_must_name_one_trial(db, store):
    fill(store, "one", [], [(replace(baseline(), id=key), 0.5) for key in ("abcdef01", "abcdef12")])
    assert "abcdef01, abcdef12" in drgctl(db, "samples", "abc", exit_code=2).stderr
    assert "no trial" in drgctl(db, "samples", "%", exit_code=2).stderr
    assert "abcdef0 " in drgctl(db, "leaderboard").stdout


def test_best_names_a_trial_and_is_not_compared_with_itself(db, store):
    fill(store, "one", [A, B], [(trial(A), 0.3), (trial(B), 0.9)])
    assert rows(db, "samples", "best") == rows(db, "samples", trial(B).id)
    assert "same trial" in drgctl(db, "compare", "best", trial(B).id, exit_code=2).stderr
