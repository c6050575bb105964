"""Text networks that read a backbone's regions."""

from dataclasses import replace
from functools import partial

import pytest
import torch

import drg
from drg import checkpoint, graphs
from drg.decoding import Decoder
from drg.errors import InputError
from drg.models.text.likelihood import sequence_log_probs
from drg.settings import Recipe
from drg.training.loop import fit
from drg.training.run import combine, train
from drg.training.step import Stepper
from drg.training.supervised import supervised
from tests.drg import pictures, pretrained, tiny
from tests.drg.replay import Recorder
from tests.drg.training.test_memory import LOSSES, step

SIZES = {"layers": 1, "width": 32, "heads": 2}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Studies whose report needs both the images and the text."""
    folder = tmp_path_factory.mktemp("regions")
    samples, cache = pictures.studies(folder), pictures.cache(folder)
    cache.ensure(samples)
    shifts = [("day", "late night")[number // 3 % 2] for number in range(len(samples))]
    both = [
        replace(sample, source=shift, target=f"{sample.target} By {shift}.")
        for sample, shift in zip(samples, shifts, strict=True)
    ]
    return samples, both, cache


def recipe_of(kind, cache, folder, model=(), **settings):
    model = {"backbone": cache.backbone, "dropout": 0, **dict(model)}
    if kind in ("gpt2", "bart"):
        model |= {"family": kind, **SIZES}
    else:
        model["pretrained"] = pretrained.language_model(folder / "base", kind)
    usual = {"epochs": 60, "lr": 4e-3, "batch_size": 8, "precision": "float32"}
    return Recipe.build(model, usual | settings).pinned()


def paths_of(sample):
    return [image.path for image in sample.images]


@pytest.mark.parametrize("kind", ["gpt2", "bart"])
def test_images_alone_are_learnt_and_every_decoder_reads_them(world, kind, tmp_path):
    samples, _, cache = world
    recipe = recipe_of(kind, cache, tmp_path, {"dropout": 0.05}, beta=0.2)
    train(recipe, samples, tmp_path, features=cache)
    generator = drg.load(tmp_path)
    references = [sample.target for sample in samples[:6]]
    assert generator.generate(map(paths_of, samples[:6])) == references
    for name in tiny.DECODERS:
        decoder = Decoder.build({"decoder": name, "k": 2, "alpha": 0.1})
        assert generator.run(samples[:6], decoder, cache).outputs == references, name


@pytest.mark.parametrize(
    ("kind", "model"),
    [("bart", {}), ("t5", {}), ("llama", {"prompt": "Shift: {source}"})],
)
def test_images_and_text_are_both_read(world, kind, model, tmp_path):
    _, samples, cache = world
    train(recipe_of(kind, cache, tmp_path, model), samples, tmp_path / "model", features=cache)
    inputs = [{"images": paths_of(sample), "source": sample.source} for sample in samples[:6]]
    outputs = drg.load(tmp_path / "model").generate(inputs)
    assert outputs == [sample.target for sample in samples[:6]]


def test_an_adapters_checkpoint_and_its_merged_export_keep_the_regions(world, tmp_path):
    _, samples, cache = world
    recipe = recipe_of("llama", cache, tmp_path, {"lora_rank": 2}, epochs=2, ensemble=2)
    folders = [tmp_path / "first", tmp_path / "second"]
    for member, folder in zip(recipe.members(), folders, strict=True):
        train(member, samples, folder, features=cache)
    combine(recipe, folders, tmp_path / "both")
    checkpoint.export(tmp_path / "both", Decoder.build({}), tmp_path / "merged", merge=True)
    alone = [checkpoint.load(folder)[0][0].regions.state_dict() for folder in folders]
    assert not alone[0]["linear.weight"].equal(alone[1]["linear.weight"])
    for name in ("both", "merged"):
        members, _ = checkpoint.load(tmp_path / name)
        torch.testing.assert_close([member.regions.state_dict() for member in members], alone)


def test_denoising_and_scst_run_on_both_inputs(world, tmp_path):
    _, samples, cache = world
    recipe = recipe_of("bart", cache, tmp_path, denoise_epochs=1, scst_epochs=1, scst_batch_size=8)
    train(recipe.base(), samples, tmp_path / "base", features=cache)
    result = train(recipe, samples, tmp_path / "scst", base=tmp_path / "base", features=cache)
    assert result.curve[-1].parts["baseline"] > 5


def untrained(kind, world, folder, **settings):
    _, samples, cache = world
    recipe = recipe_of(kind, cache, folder, {"dropout": 0.1}, **settings)
    torch.manual_seed(0)
    model = replace(recipe.model, dropout=0).create(samples, cache)
    return model, model.prompts(samples, cache)[0], model.targets(samples)[0], recipe.train


@pytest.mark.parametrize("kind", ["gpt2", "bart", "t5"])
def test_a_study_has_the_same_likelihood_in_any_batch(world, kind, tmp_path):
    model, prompts, targets, _ = untrained(kind, world, tmp_path)
    trunk = model.predictor(None).trunk
    together = sequence_log_probs(trunk, prompts, targets, ())
    alone = [sequence_log_probs(trunk, [p], [t], ()) for p, t in zip(prompts, targets, strict=True)]
    torch.testing.assert_close(torch.cat(alone), together, atol=1e-3, rtol=1e-4)
    # These two differ only in their images.
    assert prompts[0][:] == prompts[6][:] and len({prompts[0], prompts[6]}) == 2
    assert together[0] != together[6]


@pytest.mark.parametrize("kind", ["gpt2", "bart"])
def test_a_batch_of_studies_in_pieces_has_the_same_gradient(world, kind, tmp_path):
    model, *given = untrained(kind, world, tmp_path, **LOSSES)
    objective = supervised(model, *given).objective
    batch = objective.batch(range(10), 1)
    (whole, _), (split, _) = (step(model, objective, one) for one in (batch, batch.smaller()))
    torch.testing.assert_close(split, whole, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("kind", ["gpt2", "bart"])
def test_replayed_steps_read_each_batchs_own_regions(world, kind, device, tmp_path, monkeypatch):
    monkeypatch.setattr("drg.training.buckets.MOST_SHAPES", 2)
    losses = []
    cuda = partial(graphs.Cuda, torch.device("cuda"))
    for backend in (Recorder if device == "cpu" else cuda, graphs.Eager):
        with graphs.using(backend):
            model, *given = untrained(kind, world, tmp_path, epochs=3, batch_size=7, **LOSSES)
            stepper = Stepper(model.to(device), supervised(model, *given), 0.1, torch.float32, ())
            losses.append([point.loss for point in fit(stepper, seed=0).curve])
        assert len(stepper.graphs) == 2
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "model", "settings", "message"),
    [
        ("bart", {"shots": 1}, {}, "model.shots cannot go with images"),
        ("gpt2", {}, {"source_loss": 0.3}, "train.source_loss needs a source"),
        ("gpt2", {}, {"denoise_epochs": 1}, "train.denoise_epochs needs a source"),
        ("llama", {}, {"epochs": 0}, "model.backbone needs training"),
        ("bloom", {}, {}, "model.backbone cannot go with BloomForCausalLM"),
    ],
)
def test_what_cannot_go_with_images_is_refused(world, kind, model, settings, message, tmp_path):
    samples, _, cache = world
    with pytest.raises(InputError, match=message):
        recipe = recipe_of(kind, cache, tmp_path, model, **settings)
        train(recipe, samples, tmp_path / "model", features=cache)


def test_a_backbone_is_named_by_its_weights_and_not_by_its_folder(world, tmp_path):
    cache = world[2]
    moved = {"backbone": pictures.backbone(tmp_path / "moved")}
    here, there = (recipe_of("bart", cache, tmp_path, model) for model in ({}, moved))
    assert here.identity() == there.identity()
    assert here.identity()["model"]["backbone_revision"] == cache.revision
