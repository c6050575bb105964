import csv
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider as CocoCider
from pycocoevalcap.rouge.rouge import Rouge

import drg
from drg.errors import InputError, SettingError
from drg.metrics import (
    References,
    ScoreSettings,
    corpus_scores,
    max_trr,
    mean_statistics,
    pack,
    sample_scores,
    unpack,
)
from tests.drg.metrics.texts import HYPOTHESES, REFERENCES, reports, spoil

BLEU = ["bleu_1", "bleu_2", "bleu_3", "bleu_4"]


def score(hypotheses, references, **options):
    return drg.score(hypotheses, references, meteor=False, **options)


def assert_like_pycocoevalcap(hypotheses, references, preset="default", sigma=6):
    both = [{i: [text] for i, text in enumerate(texts)} for texts in (references, hypotheses)]
    expected = dict(
        zip(BLEU, zip(*Bleu().compute_score(*both, verbose=0), strict=True), strict=True)
    )
    expected["rouge_l"] = Rouge().compute_score(*both)
    expected["cider"] = CocoCider(sigma=sigma).compute_score(*both)
    statistics = References(references, ScoreSettings(preset=preset)).statistics(hypotheses)
    corpus, samples = corpus_scores(statistics), sample_scores(statistics)
    for column, (whole, each) in expected.items():
        assert corpus[column] == pytest.approx(whole, rel=0, abs=1e-9), column
        np.testing.assert_allclose(samples[column], each, rtol=0, atol=1e-9, err_msg=column)


@pytest.mark.parametrize(("preset", "sigma"), [("default", 6), ("gaiic", 15)])
def test_scores_equal_pycocoevalcap(preset, sigma):
    references = reports(200, longest=90)
    assert_like_pycocoevalcap(spoil(references, 0.4), references, preset, sigma)


_TEXT = st.lists(st.sampled_from("abcd"), max_size=9).map(" ".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(st.tuples(_TEXT, _TEXT), min_size=2, max_size=6))
def test_short_empty_and_repetitive_texts_equal_pycocoevalcap(pairs):
    hypotheses, references = map(list, zip(*pairs, strict=True))
    assert_like_pycocoevalcap([*hypotheses, ""], [*references, "e"])


def test_real_reports_equal_pycocoevalcap(real_data):
    with (real_data / "gaiic" / "val.csv").open() as file:
        rows = list(csv.reader(file))
    assert_like_pycocoevalcap([row[1].strip() for row in rows], [row[2].strip() for row in rows])


def test_known_values(meteor):
    scores = drg.score(HYPOTHESES, REFERENCES)
    assert scores.pop("signature").startswith("v1+tok:default+sigma:6+meteor:1.5+refs:")
    assert scores == pytest.approx(
        {
            "n": 3,
            **dict(zip(BLEU, [0.913101, 0.721869, 0.575217, 0.0000965486], strict=True)),
            "meteor": 0.452561,
            "rouge_l": 0.873810,
            "rouge_1": (8 / 9 + 1 + 1) / 3,
            "rouge_2": (4 / 7 + 1 / 3 + 1) / 3,
            "cider": 4.992240,
            "max_trr": (1 / 4 + 1 / 4 + 1 / 3) / 3,
            "repeated_trigrams": 0,
        },
        rel=1e-6,
    )


def test_published_iu_xray_scores(real_data, meteor):
    studies = json.loads((real_data / "iu-xray" / "annotation.json").read_text())
    with (real_data / "iu-xray" / "cvt2distilgpt2-outputs.csv").open() as file:
        outputs = {row["dicom_id"]: row["report"] for row in csv.DictReader(file)}
    pair = [outputs[s["id"]] for s in studies["test"]], [s["report"] for s in studies["test"]]
    train = [study["report"] for study in studies["train"]]
    scores = drg.score(*pair, preset="r2gen", cut_references=True, train=train)
    published = {"bleu_1": 0.47341, "bleu_4": 0.17524, "rouge_l": 0.37611, "meteor": 0.19991}
    assert {column: round(scores[column], 5) for column in published} == published
    assert scores["cider"] == pytest.approx(0.6941080384291234, rel=0, abs=1e-9)
    assert round(score(*pair, preset="r2gen")["cider"], 3) == 0.690


def test_gaiic_combines_cider_and_bleu():
    scores = score(HYPOTHESES, REFERENCES, preset="gaiic")
    assert scores["gaiic"] == pytest.approx((2 * scores["cider"] + scores["bleu_4"]) / 3)


@pytest.mark.parametrize("copies", [1, 3])
def test_cider_is_missing_without_two_different_references(copies):
    with pytest.warns(UserWarning, match="no cider score: .*two different references"):
        scores = score(["no effusion"] * copies, ["no effusion"] * copies, preset="gaiic")
    assert (scores["cider"], scores["gaiic"], scores["rouge_l"]) == (None, None, 1)


def test_an_empty_output_counts_but_has_no_repetition_score():
    statistics = References(["no effusion", "clear lungs"]).statistics(["", "clear lungs"])
    assert corpus_scores(statistics)["rouge_l"] == 0.5
    assert corpus_scores(statistics)["max_trr"] == 0.5
    assert sample_scores(statistics)["max_trr"] == [None, 0.5]
    nothing = score(["", " "], ["no effusion", "clear lungs"])
    assert (nothing["bleu_4"], nothing["cider"], nothing["max_trr"]) == (0, 0, None)


def test_non_latin_text_is_scored():
    statistics = References(["双肺未见异常", "肝囊肿 5 mm"]).statistics(
        ["双肺未见异常", "左肺结节 5 mm"]
    )
    for column in ("rouge_1", "rouge_2", "rouge_l"):
        same, other = sample_scores(statistics)[column]
        assert same == 1
        assert 0 < other < 0.5


def test_rouge_n_is_that_of_rouge_score():
    from rouge_score.rouge_scorer import RougeScorer

    targets = [*reports(200, words=6), "w1", "w1 w2"]
    outputs = [*spoil(targets[:-2], 0.5), "w1", ""]
    ours = sample_scores(References(targets).statistics(outputs))
    theirs = list(map(RougeScorer(["rouge1", "rouge2"]).score, targets, outputs))
    for n in (1, 2):
        assert ours[f"rouge_{n}"] == pytest.approx([s[f"rouge{n}"].fmeasure for s in theirs], 1e-12)


def test_repetition():
    assert max_trr([7, 8, 7, 9]) == 0.5
    assert max_trr([]) is None
    scores = sample_scores(References(["a", "b"]).statistics(["a b c a b c a", "a b"]))
    assert scores["max_trr"] == [3 / 7, 1 / 2]
    assert scores["repeated_trigrams"] == [2 / 5, 0]


def test_the_signature_follows_what_changes_a_score():
    texts = ["No effusion.", "Clear lungs."]
    signatures = [
        References(texts).signature,
        References(["No effusion", "Clear lungs"]).signature,
        References(["No effusion. Clear", "lungs."]).signature,
        References(texts, ScoreSettings(preset="gaiic")).signature,
        References(texts, ScoreSettings(preset="r2gen")).signature,
        References(texts, ScoreSettings(preset="r2gen", cut_references=True), texts * 3).signature,
    ]
    assert len(set(signatures)) == len(signatures)
    same = References(["no  effusion .", "Clear\nlungs."], ScoreSettings(metric="bleu_4"))
    assert same.signature == signatures[0]


def test_a_subset_is_scored_from_its_own_sums():
    statistics = References(REFERENCES).statistics(HYPOTHESES)
    subset = corpus_scores(statistics, [True, True, False])
    assert subset["bleu_2"] == score(HYPOTHESES[:2], REFERENCES[:2])["bleu_2"]
    assert set(corpus_scores(statistics, [False] * 3).values()) == {None}


def test_imported_scores_are_averaged_over_the_samples_that_have_one():
    assert corpus_scores({"radgraph": mean_statistics([0.25, None, 0.75])}) == {"radgraph": 0.5}


def test_statistics_and_references_survive_storage():
    references = References(REFERENCES)
    statistics = references.statistics(HYPOTHESES)
    again = pickle.loads(pickle.dumps(references)).statistics(iter(HYPOTHESES))
    np.testing.assert_equal({name: unpack(pack(part)) for name, part in again.items()}, statistics)


@pytest.mark.parametrize(
    ("hypotheses", "references", "message"),
    [
        (["a"], ["a", "b"], "hypotheses number 1 and the references 2"),
        ([], [], "no reference has any text"),
        (["a", "b"], ["", " "], "no reference has any text"),
        ("ab", ["a", "b"], "hypotheses must be a list of texts"),
        (["a", None], ["a", "b"], "item 1 is of type NoneType"),
        (["a"], [["a"]], "references must be one text for each sample"),
    ],
)
def test_bad_input_is_named(hypotheses, references, message):
    with pytest.raises(InputError, match=message):
        score(hypotheses, references)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"preset": "r2gn"}, "score.preset .* did you mean r2gen"),
        ({"metric": "bleu4"}, "score.metric .* did you mean bleu_4"),
        ({"metric": "gaiic"}, "only with score.preset gaiic"),
        ({"metric": "meteor", "meteor": False}, "only with score.meteor true"),
        ({"cut_references": True}, "needs score.preset r2gen"),
        ({"preset": "r2gen", "cut_references": True}, "needs the training reports"),
    ],
)
def test_bad_settings_are_named(given, message):
    with pytest.raises(SettingError, match=message):
        References(REFERENCES, ScoreSettings.build(given))


def test_importing_loads_nothing_slow():
    slow = "{'torch', 'scipy', 'nltk', 'pandas', 'regex', 'rouge_score'}"
    code = f"import sys, drg.metrics; print(sys.modules.keys() & {slow})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
