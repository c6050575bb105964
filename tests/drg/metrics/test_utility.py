"""Any metric as MBR's utility and as SCST's reward."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import drg
from drg.decoding import Decoder
from drg.errors import InputError
from drg.generator import Generator
from drg.settings import Recipe
from tests.drg import tiny
from tests.drg.training.test_scst import build

GAP = """
import drg

class Gap(drg.Metric, name="gap"):
    lower_is_better = True

    def score(self, hypothesis, reference):
        return abs(len(hypothesis) - len(reference)) if hypothesis else None
"""
DRAWS = ["Clear lungs.", "Edema. Effusion.", "Edema is seen.", "Mild edema.", "Clear lungs.", ""]


def mbr(**settings):
    return Decoder.build({"decoder": "mbr", **settings})


def scst(**train):
    return Recipe.build({}, {"scst_epochs": 1, **train})


@pytest.mark.parametrize("column", ["findings_micro_f1", "rouge_l", "bleu_1"])
@pytest.mark.filterwarnings("ignore:no cider")
def test_mbr_keeps_the_draw_that_scores_best_against_the_others(column):
    draws = DRAWS[:-1]

    def merit(index):
        others = draws[:index] + draws[index + 1 :]
        rows = (drg.score([draws[index]], [o], metrics=["findings"], meteor=False) for o in others)
        return np.mean([row[column] for row in rows])

    assert merit(mbr(utility=column).pick(draws, "")) == max(map(merit, range(len(draws))))


def test_lower_is_better_and_a_missing_score_is_the_worst(plugin):
    plugin(GAP)
    assert mbr(utility="gap").picked(["a", "", "aaaaaaaaa", "aaa", "aaaa"], "") == "aaa"
    assert mbr(utility="gap", length_bonus=9).picked(["aaa", "a a", "aaa"], "") == "a a"
    assert mbr(utility="gap").picked(["", ""], "") == ""


def test_a_model_decodes_with_a_plugins_utility(plugin, tmp_path):
    plugin(GAP)
    decoder = mbr(utility="gap", draws=5, cutoff=0)
    made = Generator([build("gpt2", tmp_path)[0]], decoder).run(tiny.samples(3), decoder)
    assert made.outputs == [decoder.picked(draws, "") for draws in made.candidates]
    assert made.outputs != [draws[0] for draws in made.candidates]


def test_scst_rewards_the_texts_by_the_metric(tmp_path, monkeypatch):
    objective = build("gpt2", tmp_path, scst_reward="findings_micro_f1")[1].objective
    right, wrong = objective.targets[:2]  # cardiomegaly, and no disease
    monkeypatch.setattr(objective, "rollouts", lambda _: ([right] + [wrong] * 4, -torch.ones(5)))
    assert objective.loss(objective.batch([0], 1))[1].item() == pytest.approx(1 / 5)


def test_an_edited_metric_changes_the_ids_of_the_work_that_it_steers(plugin):
    def identities():
        steered = scst(scst_reward="gap")
        return mbr(utility="gap").identity(), steered.identity(), steered.base().identity()

    plugin(GAP)
    before = identities()
    plugin(GAP.replace("abs(", "2 * abs("))
    assert [a == b for a, b in zip(before, identities(), strict=True)] == [False, False, True]
    assert before[2] == scst().base().identity()


def test_the_default_stays_out_of_ids():
    assert not any("utility" in key for key in mbr(utility="cider").identity())
    assert "reward" not in str(scst(scst_reward="cider").identity())


@pytest.mark.parametrize("make", [lambda: mbr(utility="gap"), lambda: scst(scst_reward="gap")])
def test_a_plugins_metric_travels_with_the_settings(plugin, make):
    plugin(GAP)
    code = "import pickle, sys, drg; pickle.load(sys.stdin.buffer); drg.Metric.registered()['gap']"
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(make()), check=True)


def test_a_wrong_name_is_refused():
    with pytest.raises(InputError, match=r"decode\.utility .* did you mean findings_m..ro_f1"):
        mbr(utility="findings")
    with pytest.raises(InputError, match=r"train\.scst_reward cannot be 'gaiic'"):
        scst(scst_reward="gaiic")
