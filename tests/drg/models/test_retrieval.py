"""Consensus retrieval, from text, images or both."""

from dataclasses import replace

import numpy as np
import pytest

import drg
from drg.data import DataSettings, Sample, load
from drg.errors import InputError
from drg.metrics.tokens import tokenize
from drg.models.families import Retrieval
from drg.models.features.cache import _pooling
from drg.models.retrieval import editing, model
from drg.models.retrieval.encoder import Encoder
from drg.models.retrieval.wording import Wordings, commonest_keys
from drg.settings import Recipe
from drg.training.run import train
from tests.drg import pictures


@pytest.fixture(scope="module")
def data():
    return load(DataSettings.build({"format": "synthetic", "limit": {"train": 300, "test": 100}}))


def scores(settings, data):
    outputs = settings.fit(data.train, None).write(data.test, None)
    found = drg.score(outputs, [s.target for s in data.test], metrics=["findings"], meteor=False)
    return outputs, found


def test_expected_matches_are_the_mean_of_bleus_clipped_matches():
    texts = ["no a no a no b.", "no a.", "b b b a no a"]
    keys, weights = commonest_keys(texts, 1000), np.array([0.2, 0.5, 0.3], np.float32)
    wordings = Wordings.of(texts, keys)

    def clipped(text, reference, n):
        a, b = (
            list(zip(*(tokenize(t)[i:] for i in range(n)), strict=False)) for t in (text, reference)
        )
        return sum(min(a.count(gram), b.count(gram)) for gram in set(a))

    slow = [[weights @ [clipped(t, r, n) for r in texts] for n in (1, 2, 3, 4)] for t in texts]
    np.testing.assert_allclose(wordings.matches(wordings.keys.T @ weights), slow, atol=1e-6)


def test_at_full_rank_the_codes_give_the_centred_kernel(tmp_path):
    samples, features = pictures.studies(tmp_path, 9), pictures.cache(tmp_path)
    features.ensure(samples)
    codes = Encoder.fit(samples, features, views=2, text=False, rank=9)(samples, features)
    flat = features.coarse(samples, 2).reshape(9, -1)
    flat = (flat - flat.mean(0)) / flat.std(0).clip(1e-4)
    np.testing.assert_allclose(codes @ codes.T, flat @ flat.T / flat.shape[1], atol=1e-3)


def test_the_coarse_grid_keeps_a_class_token_apart():
    patches = np.arange(64.0)
    assert (_pooling(65) @ [100, *patches])[[0, 1, 16]].tolist() == [100, 4.5, 58.5]
    assert (_pooling(64) @ patches)[0] == 31.5
    np.testing.assert_allclose(_pooling(4).sum(1), 1)


def test_the_findings_weight_trades_wording_for_findings(data):
    whole, wording = scores(Retrieval(findings_weight=0), data)
    _, findings = scores(Retrieval(), data)
    assert set(whole) <= {sample.target for sample in data.train}
    assert wording["bleu_4"] > 0.4
    assert findings["findings_macro_f1"] > wording["findings_macro_f1"]


def test_a_large_split_is_bounded(data, monkeypatch):
    for name, most in {"_LANDMARKS": 100, "_CANDIDATES": 60, "_KEYS": 300, "_CHUNK": 64}.items():
        monkeypatch.setattr(model, name, most)
    fitted = Retrieval(rank=40).fit(data.train, None)
    assert (len(fitted.selector.reports), fitted.to_keys.shape) == (60, (41, 300))
    monkeypatch.setattr(model, "_CHUNK", 1000)
    np.testing.assert_allclose(
        Retrieval(rank=40).fit(data.train, None).to_keys, fitted.to_keys, atol=1e-4
    )


@pytest.mark.parametrize("count", [1, 3])
def test_equal_samples_give_their_report(count):
    samples = [Sample(str(i), "same", "Mild cardiomegaly.") for i in range(count)]
    assert Retrieval().fit(samples, None).write([Sample("", "", "")], None) == [
        "Mild cardiomegaly."
    ]


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ("Mild cardiomegaly.", "Mild cardiomegaly. The lungs are clear. No effusion."),
        ("Left basilar opacity.", "The heart is normal. Left basilar opacity. No effusion."),
        (
            "A pacemaker is seen.",
            "The heart is normal. The lungs are clear. No effusion. A pacemaker is seen.",
        ),
    ],
)
def test_an_edited_report_does_not_contradict_itself(added, expected):
    report = "The heart is normal. The lungs are clear. No effusion. Old rib fracture."
    new = editing.read(added)
    assert " ".join(one.text for one in editing.edit(report, [new], new.names)) == expected


def test_a_checkpoint_reads_images_and_text(tmp_path):
    samples, features = pictures.studies(tmp_path), pictures.cache(tmp_path)
    samples = [
        replace(s, source=who, target=f"{s.target} Signed {who}.")
        for s, who in zip(samples, ["day", "day", "night", "night"] * 6, strict=True)
    ]
    features.ensure(samples)
    recipe = Recipe.build({"family": "retrieval", "backbone": features.backbone, "ridge": 0.1}, {})
    train(recipe, samples, tmp_path / "model", features=features)
    generator = drg.load(tmp_path / "model")
    inputs = [{"images": [i.path for i in s.images], "source": s.source} for s in samples[:6]]
    assert generator.generate(inputs) == [s.target for s in samples[:6]]
    with pytest.raises(InputError, match=r"decode\.decoder has no effect"):
        generator.generate(inputs, decoder="beam")
    with pytest.raises(InputError, match="reads images and text, so input 0 must be"):
        generator.generate(["day"])
    (tmp_path / "model" / "reports.json").write_text('{"reports": ["SECRET')
    with pytest.raises(InputError, match="is not a whole checkpoint"):
        drg.load(tmp_path / "model")
