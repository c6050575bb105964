import csv
from types import SimpleNamespace

import numpy as np
import pytest

from drg.baselines import constant_report, nearest_reports, shuffled
from drg.data import Sample
from drg.metrics import ScoreSettings, score


def samples(*pairs):
    return [Sample(str(n), source, target) for n, (source, target) in enumerate(pairs)]


def reports(*targets):
    return samples(*(("", target) for target in targets))


@pytest.mark.parametrize("metric", ["cider", "bleu_4", "meteor", "max_trr"])
def test_the_constant_report_is_chosen_on_validation_or_else_on_training(metric):
    common, apt = "the lungs are clear today", "small left pleural effusion is seen"
    train = reports(*[common] * 3, apt, "rib fracture", "large hiatal hernia")
    val = reports(apt, "small left pleural effusion", "an old rib fracture", "scar")
    scoring = ScoreSettings(metric=metric)
    assert constant_report(train, val, scoring) == apt
    assert constant_report(train, [], scoring) == common


def test_the_nearest_source_lends_its_report(monkeypatch):
    monkeypatch.setattr("drg.models.neighbours._CELLS", 6)  # two samples a block
    train = samples(
        ("the heart is large", "big"), ("the rib is broken", "rib"), ("左肺结节", "结节")
    )
    asked = samples(("Broken rib.", ""), ("结节", ""), ("large heart", ""), ("unheard-of", ""))
    assert nearest_reports(train, asked) == ["rib", "结节", "big", "big"]


def test_images_are_compared_by_how_they_differ_from_the_mean():
    vectors = {"a": [100, 1.0], "b": [100, -1.0], "c": [300, 0.0], "like b": [100, -0.8]}
    features = SimpleNamespace(pooled=lambda some: np.array([vectors[s.source] for s in some]))
    train = samples(("a", "A"), ("b", "B"), ("c", "C"))
    assert nearest_reports(train, samples(("like b", "")), features) == ["B"]


def test_shuffling_gives_no_patient_their_own_output():
    patients = [*"aaabbcddde", None, None]
    studies = [Sample(str(n), "", "", patient) for n, patient in enumerate(patients)]
    donors = list(map(int, shuffled([study.id for study in studies], studies)))
    assert sorted(donors) == list(range(len(studies)))
    for own, donor in enumerate(donors):
        assert (patients[own] or own) != (patients[donor] or donor)


def test_lookup_beats_the_constant_report_on_real_data(real_data):
    def read(split):
        with (real_data / "gaiic" / f"{split}.csv").open() as file:
            return samples(*(row[1:3] for row in csv.reader(file)))

    def cider(outputs):
        return score(outputs, [sample.target for sample in val], meteor=False)["cider"]

    train, val = read("train"), read("val")
    constant = constant_report(train, [], ScoreSettings())
    assert 0.1 < cider([constant] * len(val)) < 0.5 < cider(nearest_reports(train, val))
