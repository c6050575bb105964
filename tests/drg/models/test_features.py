import json
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel

import drg
from drg.data.images import pixels
from drg.errors import InputError
from drg.hub import folder_digest
from drg.models.features import FeatureCache
from drg.models.features.preprocessing import Preprocessing
from drg.settings import Recipe
from drg.training.run import train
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


def test_one_view_is_computed_and_pooled_when_one_is_read(tmp_path):
    whole, samples = pictures.cache(tmp_path), pictures.studies(tmp_path, 6)
    cache = FeatureCache(whole.folder, whole.backbone, whole.revision, views=1)
    cache.ensure(samples)
    assert len(list(cache.folder.rglob("*.npy"))) == 6
    assert cache.pooled(samples).shape == (6, 16)


TOWER = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VISION = {**TOWER, "image_size": 48, "patch_size": 16}
TWO_TOWERS = {"vision_config": VISION, "text_config": TOWER}


@pytest.mark.parametrize(
    ("kind", "options", "regions"),
    [
        ("vit", VISION, 10),
        ("vit", VISION | {"image_size": 384, "patch_size": 128}, 10),
        ("vit_mae", VISION, 10),
        ("clip", TWO_TOWERS, 10),
        ("siglip", TWO_TOWERS, 9),
    ],
)
@torch.no_grad()
def test_a_backbone_sees_every_patch_at_its_own_size_and_statistics(
    tmp_path, kind, options, regions
):
    folder, side = tmp_path / "net", options.get("image_size", 48)
    model = AutoModel.from_config(AutoConfig.for_model(kind, **options)).eval()
    model.save_pretrained(folder)
    processor = {"size": side + 8, "crop_size": side, "image_mean": [0.5] * 3, "image_std": 0.25}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    cache = FeatureCache(tmp_path / "cache", str(folder), folder_digest(folder))
    cache.ensure(samples := pictures.studies(tmp_path, 1))
    (image,) = samples[0].images
    inputs = torch.tensor((pixels(image, side, side) / 255 - 0.5) / 0.25).float().permute(2, 0, 1)
    model.config.mask_ratio = 0.0
    output = getattr(model, "vision_model", model)(pixel_values=inputs[None])
    stock = output.last_hidden_state
    if kind == "vit_mae":
        stock[0, 1:] = stock[0, 1:][output.ids_restore[0]]
    assert stock.size(1) == regions
    np.testing.assert_allclose(cache.batch([[image.digest]], 1), stock, atol=2e-3)


HALF, IMAGENET = (0.5,) * 3, {"image_mean": Preprocessing.mean, "image_std": Preprocessing.std}
HALVES = {"image_mean": HALF, "image_std": HALF}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, Preprocessing()),
        ({"preprocessor_": {"size": 224, "crop_pct": 0.875, **IMAGENET}}, Preprocessing()),
        (
            {"preprocessor_": {"size": {"shortest_edge": 256}, "crop_size": 224}},
            Preprocessing(),
        ),
        (
            {"preprocessor_": {"size": 384, "crop_size": 224, "do_center_crop": False, **HALVES}},
            Preprocessing(384, 384, HALF, HALF),
        ),
        (
            {"processor_": {"image_processor": {"size": {"height": 64, "width": 32}}}},
            Preprocessing(64, 32),
        ),
        ({"preprocessor_": {"do_normalize": False}}, Preprocessing(mean=0, std=1)),
        (
            {"preprocessor_": {"rescale_factor": 2 / 255, **HALVES}},
            Preprocessing(224, 224, 0.25, 0.25),
        ),
        ({"": {"image_size": 518}}, Preprocessing(518, 518)),
        ({"": {"model_type": "vit_mae"}}, Preprocessing(version=2)),
        (
            {"": {"pretrained_cfg": {"input_size": [3, 288, 288], "mean": HALF, "std": HALF}}},
            Preprocessing(288, 288, HALF, HALF),
        ),
    ],
)
def test_preprocessing_is_read_from_the_backbones_files(tmp_path, files, expected):
    for prefix, content in files.items():
        (tmp_path / f"{prefix}config.json").write_text(json.dumps(content))
    found = Preprocessing.of(str(tmp_path), "any")
    assert found == expected
    assert bool(found.identity()) == (expected != Preprocessing())


def test_a_checkpoint_is_fed_as_it_was_trained(tmp_path):
    folder, samples = Path(pictures.backbone(tmp_path / "net")), pictures.studies(tmp_path, 3)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 64, **HALVES}))
    model = {"family": "topdown", "width": 8, "backbone": str(folder), "views": 1}
    recipe = Recipe.build(model, {"epochs": 1}).pinned()
    cache = FeatureCache(tmp_path / "cache", str(folder), recipe.model.revision, views=1)
    cache.ensure(samples)
    result = train(recipe, samples, tmp_path / "out", features=cache)
    assert result.truncated == {"sources": 0, "targets": 0}

    def regions():
        cache = drg.load(tmp_path / "out").model.feature_cache(tmp_path / "cache")
        cache.ensure(samples)
        return cache.batch([[samples[0].images[0].digest]], 1).shape[1]

    assert regions() == 4
    # Checkpoints that say nothing of it were all trained at 224 pixels.
    (tmp_path / "out/inputs.json").write_text(json.dumps({"views": 1, "channels": 16}))
    assert regions() == 49
