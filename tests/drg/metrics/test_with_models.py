"""Metrics that run a model. Comparisons with radeval are skipped where it is not installed."""

import sys
import warnings
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from transformers import AutoTokenizer, BertConfig, BertModel

import drg
from drg.metrics import References, corpus_scores, mean_statistics, sample_scores
from drg.models.metrics import chexbert, encoding
from drg.models.metrics.bertscore import BertScore
from drg.models.metrics.chexbert import ChexbertF1

OUTPUTS = ["Pleural effusion.", "The cardiac silhouette is mildly enlarged.", "", " A\nnodule. "]
REFERENCES = ["No pleural effusion.", "Mild cardiomegaly.", "Clear.", "Right apical nodule."]
TINY = BertConfig(hidden_size=64, num_attention_heads=1, num_hidden_layers=2, intermediate_size=32)
TINY.initializer_range = 0.3  # so that texts get different labels


def from_radeval(module):
    with patch("nltk.download"):  # importing it fetches data that these tests do not use
        return pytest.importorskip(f"radeval.{module}")


@pytest.fixture(scope="module")
def bertscore():
    return BertScore()


def scores(metric, outputs=OUTPUTS, references=REFERENCES):
    return sample_scores(References(references).statistics(outputs, [metric]))[metric.name]


def test_bertscore_has_the_published_values(bertscore):
    assert scores(bertscore)[:3] == pytest.approx([0.893, 0.215, -1.996], abs=5e-4)


def test_bertscore_is_radevals(bertscore):
    theirs = from_radeval("metrics.bertscore.bertscore").BertScore()(REFERENCES, OUTPUTS)[1]
    assert scores(bertscore) == pytest.approx(theirs, abs=5e-5)


def test_blocks_and_neighbours_do_not_change_a_score(bertscore, monkeypatch):
    whole = scores(bertscore)
    monkeypatch.setattr(encoding, "_BLOCK", 3)
    assert scores(bertscore, OUTPUTS[::-1] * 2, REFERENCES[::-1] * 2) == pytest.approx(
        whole[::-1] * 2, abs=2e-5
    )


@pytest.fixture
def made(tmp_path, monkeypatch):
    """A small checkpoint in the layout of the published one."""
    torch.manual_seed(0)
    model = torch.nn.Module()
    model.bert = BertModel(TINY)
    model.linear_heads = torch.nn.ModuleList(torch.nn.Linear(64, n) for n in [4] * 13 + [2])
    weights = {f"module.{key}": value for key, value in model.state_dict().items()}
    torch.save({"epoch": 1, "model_state_dict": weights}, tmp_path / "chexbert.pth")
    monkeypatch.setenv("DRG_CHEXBERT", str(tmp_path / "chexbert.pth"))
    return model.eval()


def expected(found, true, vectors):
    found, true = np.array(found), np.array(true)
    return {
        f"chexbert{name}_{kind}_f1": f1_score(
            true[:, i], found[:, i], average=kind, zero_division=0
        )
        for name, i in (("", slice(None)), ("_5", [1, 4, 5, 7, 9]))
        for kind in ("macro", "micro")
    } | {"sembscore": torch.cosine_similarity(*vectors).mean().item()}


def chexbert_scores(outputs=OUTPUTS):
    return corpus_scores(References(REFERENCES).statistics(outputs, [ChexbertF1()]))


@torch.no_grad()
def test_chexbert_reads_its_heads_from_the_first_token(made):
    tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    outputs = [*OUTPUTS[:3], "edema " * 600]

    def vector(text):
        ids = [*tokenizer(text)["input_ids"][:-1][:511], tokenizer.sep_token_id]
        return made.bert(torch.tensor([ids])).last_hidden_state[0, 0]

    vectors = [torch.stack(list(map(vector, texts))) for texts in (outputs, REFERENCES)]
    labels = [[[h(v).argmax() in (1, 3) for h in made.linear_heads] for v in s] for s in vectors]
    assert labels[0] != labels[1]
    assert chexbert_scores(outputs) == pytest.approx(expected(*labels, vectors), abs=1e-5)


def test_chexbert_is_radevals_on_the_same_file(made, tmp_path, monkeypatch):
    module = from_radeval("metrics.f1chexbert.f1chexbert")
    monkeypatch.setattr(module, "hf_hub_download", lambda **_: tmp_path / "chexbert.pth")
    monkeypatch.setattr(module, "AutoConfig", SimpleNamespace(from_pretrained=lambda _: TINY))
    theirs, sides = module.F1CheXbert(device="cpu"), (OUTPUTS, REFERENCES)
    vectors = [torch.tensor(np.array(theirs.get_embeddings(texts))) for texts in sides]
    wanted = expected(*map(theirs.get_labels, sides), vectors)
    assert chexbert_scores() == pytest.approx(wanted, abs=1e-5)


def test_other_weights_are_another_revision(made, monkeypatch):
    assert ChexbertF1().revision.startswith("1+")
    monkeypatch.delenv("DRG_CHEXBERT")
    assert ChexbertF1().revision == "1"


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "which is not a file"), (b"", "download it again"), (b"<html>", "download it again")],
)
def test_unusable_weights_leave_the_other_scores(tmp_path, monkeypatch, content, reason):
    if content is not None:
        (tmp_path / "c.pth").write_bytes(content)
    monkeypatch.setenv(chexbert.VARIABLE, str(tmp_path / "c.pth"))
    with pytest.warns(match=reason):
        row = drg.score(OUTPUTS, REFERENCES, metrics=["chexbert"], meteor=False)
    assert row["sembscore"] is None
    assert row["rouge_l"] > 0


def test_an_imported_score_may_be_named_like_a_metric():
    assert corpus_scores({"chexbert": mean_statistics([0.2, 0.6])}) == {"chexbert": 0.4}


def test_radeval_scores_each_distinct_pair_once_and_quietly(monkeypatch, capsys):
    """Through radeval's own classes, with a stand-in for the extractor's weights."""
    adapter, asked = from_radeval("metrics._radgraph_adapter").RadGraphMetric, []

    def extractor(refs, hyps):
        print("Using device: cpu")
        asked.extend(zip(hyps, refs, strict=True))
        return None, [[len(text) / scale for text in hyps] for scale in (10, 20, 40)]

    monkeypatch.setattr(adapter, "__init__", lambda self: setattr(self, "_scorer", extractor))
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")  # radeval sets it
    filters = list(warnings.filters)
    row = drg.score(["a", "bbbb", "a"], ["x", "y", "x"], metrics=["radgraph_xl"], meteor=False)
    assert asked == [("a", "x"), ("bbbb", "y")]
    found = [row[f"radgraph_xl_{level}"] for level in ("simple", "partial", "complete")]
    assert found == pytest.approx([0.2, 0.1, 0.05])
    assert (capsys.readouterr().out, warnings.filters) == ("", filters)


@pytest.mark.parametrize("name", ["radgraph_xl", "radgraph_rexrank", "ratescore", "green"])
def test_radeval_has_the_metrics_that_are_asked_of_it(name):
    metric = drg.Metric.registered()[name]
    assert metric.theirs in from_radeval("metrics._registry").METRIC_REGISTRY


def test_without_radeval_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "radeval", None)
    with pytest.warns(match=r"no green score: radeval is missing.*\[radeval\]"):
        assert drg.score(OUTPUTS, REFERENCES, metrics=["green"], meteor=False)["green"] is None
