import numpy as np
import pytest
import torch
from transformers import AutoModel

from drg.data.images import pixels
from drg.errors import InputError
from drg.hub import folder_digest
from drg.models.features import FeatureCache
from tests.drg import pictures, tiny


@pytest.fixture
def filled(tmp_path):
    cache = pictures.cache(tmp_path)
    samples = pictures.studies(tmp_path, 6)
    cache.ensure(samples)
    return cache, samples


def test_only_missing_or_damaged_features_are_computed_and_come_out_the_same(filled):
    cache, samples = filled
    before = cache.pooled(samples)
    gone, cut, *_ = sorted(cache.folder.rglob("*.npy"))
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:-2])
    counts = []
    cache.ensure(samples, lambda done, total: counts.append((done, total)))
    assert counts == [(1, 2), (2, 2)]
    assert np.array_equal(cache.pooled(samples), before)


def test_views_are_joined_along_channels_and_a_missing_one_repeats_the_first(filled):
    cache, samples = filled
    front, side = (image.digest for image in samples[1].images)
    alone = cache.batch([[front], [side]], 1)
    joined = cache.batch([[front, side], [front]], 2)
    assert joined.shape == (2, 49, 32)
    assert np.array_equal(joined, [np.hstack(alone), np.hstack([alone[0], alone[0]])])


def test_other_weights_have_their_own_features(filled):
    cache, samples = filled
    other = FeatureCache(cache.folder, cache.backbone, "xyz")
    assert len(other.missing(samples)) == 9
    with pytest.raises(InputError, match="no longer holds the backbone"):
        other.ensure(samples)


@torch.no_grad()
def test_features_are_the_backbones_float32_output(filled):
    cache, samples = filled
    (image,) = samples[0].images
    inputs = (pixels(image) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    inputs = torch.from_numpy(inputs).float().permute(2, 0, 1)[None]
    stock = AutoModel.from_pretrained(cache.backbone)(inputs).last_hidden_state.flatten(2).mT
    np.testing.assert_allclose(cache.batch([[image.digest]], 1), stock, rtol=1e-3, atol=1e-5)


def test_a_language_model_is_no_backbone(tmp_path):
    tiny.causal_lm().save_pretrained(tmp_path / "net")
    cache = FeatureCache(tmp_path, str(tmp_path / "net"), folder_digest(tmp_path / "net"))
    with pytest.raises(InputError, match="not a vision model"):
        cache.ensure(pictures.studies(tmp_path, 1))
