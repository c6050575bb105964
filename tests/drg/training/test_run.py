import json
from functools import partial

import huggingface_hub.constants
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import drg
from drg.data.samples import Sample
from drg.decoding import Decoder, Greedy
from drg.errors import DrgError, InputError
from drg.generator import export
from drg.hub import folder_digest
from drg.settings import Recipe
from drg.training import resume
from drg.training.run import combine, train
from drg.training.stage import linear_schedule, noam_schedule
from tests.drg import tiny

SAMPLES = tiny.samples()
SOURCES = [sample.source for sample in SAMPLES[:3]]
TARGETS = [sample.target for sample in SAMPLES[:3]]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(tiny.recipe(beta=0.3, epochs=25), SAMPLES, folder)
    return folder


@pytest.mark.parametrize("decoder", ["gs", "ns", "beam", "cs", "dcs", "mbr"])
def test_a_trained_model_writes_its_targets(trained, decoder):
    assert drg.load(trained).generate(SOURCES, decoder=decoder) == TARGETS


def test_a_checkpoint_is_a_plain_transformers_folder(trained):
    tokenizer = AutoTokenizer.from_pretrained(trained)
    prompt = [tokenizer.cls_token_id, *tokenizer.encode(SOURCES[2]), tokenizer.sep_token_id]
    model = AutoModelForCausalLM.from_pretrained(trained)
    output = model.generate(torch.tensor([prompt]), max_new_tokens=20)[0, len(prompt) :]
    assert tokenizer.decode(output, skip_special_tokens=True).strip() == TARGETS[2]


def test_an_export_keeps_its_decoder(trained, tmp_path):
    export(
        trained,
        Decoder.build({"decoder": "dcs", "rho": 0.3, "max_new_tokens": 1}),
        tmp_path / "out",
    )
    generator = drg.load(tmp_path / "out")
    assert generator.generate(SOURCES[1:2]) == ["No"]
    assert generator.generate(SOURCES[1:2], decoder="gs", max_new_tokens=9) == TARGETS[1:2]
    with pytest.raises(InputError, match="already exists"):
        export(trained, Greedy(), tmp_path / "out")


def test_a_checkpoint_on_the_hub_keeps_its_settings(trained, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--lab--model", "0" * 40
    export(trained, Greedy(max_new_tokens=1), repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert drg.load("lab/model").generate(SOURCES[1:2]) == ["No"]


def test_a_newer_checkpoint_is_refused(trained, tmp_path):
    export(trained, Greedy(), tmp_path)
    (tmp_path / "drg.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        drg.load(tmp_path)


@pytest.mark.parametrize(
    ("inputs", "settings", "message"),
    [
        ("one text", {}, "list of inputs"),
        ([None], {}, "input 0 is a NoneType"),
        (["text"], {"max_new_tokens": 500}, "at most 81"),
        (["text"], {"decoder": "cs", "top_p": 0.5}, "top_p has no effect"),
    ],
)
def test_bad_requests_are_named(trained, inputs, settings, message):
    with pytest.raises(InputError, match=message):
        drg.load(trained).generate(inputs, **settings)


class Interrupt(Exception):
    pass


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"precision": "float16"},
        {"optimizer": "muon", "masking": 0.1, "keep_best": True},
        {"denoise_epochs": 3},
    ],
)
@pytest.mark.parametrize("damaged", [False, True])
def test_a_resumed_training_ends_as_an_undisturbed_one(tmp_path, monkeypatch, settings, damaged):
    monkeypatch.setattr(resume, "_OVERHEAD", 1e9)
    recipe, state = tiny.recipe(beta=0.5, epochs=4, **settings), tmp_path / "state"
    run = partial(train, recipe, SAMPLES, validation=SAMPLES[:3])
    whole = run(tmp_path / "whole")
    saves = []

    def stop_after_two_epochs():
        saves.append(state.stat().st_size)
        if len(saves) == 2:
            raise Interrupt

    with pytest.raises(Interrupt):
        run(tmp_path / "cut", state=state, on_state=stop_after_two_epochs)
    if damaged:
        state.write_bytes(state.read_bytes()[:-100])
    points = []
    again = run(tmp_path / "cut", state=state, on_progress=points.append)
    assert points[0].epoch == (1 if damaged else 3)
    assert again.curve == whole.curve
    assert folder_digest(tmp_path / "cut") == folder_digest(tmp_path / "whole")


def test_the_seed_changes_the_weights(tmp_path):
    for seed in (0, 1):
        with torch.no_grad():
            train(tiny.recipe(seed=seed, epochs=1), SAMPLES, f"{tmp_path}/{seed}")
    first, second = ((tmp_path / seed / "model.safetensors").read_bytes() for seed in "01")
    assert first != second


def test_beta_one_finishes_and_decodes(tmp_path):
    result = train(tiny.recipe(beta=1), SAMPLES[:9], tmp_path)
    assert set(result.curve[-1].parts) == {"cl"}
    for decoder in tiny.DECODERS:
        assert len(drg.load(tmp_path).generate(SOURCES, decoder=decoder, max_new_tokens=4)) == 3


def test_truncation_is_counted(tmp_path):
    samples = [Sample("a", "1 2 3 4", "5"), Sample("b", "1", "5 6 7"), Sample("c", "1 2 3 4", "5")]
    result = train(tiny.recipe({"max_source_tokens": 3, "max_target_tokens": 2}), samples, tmp_path)
    assert result.truncated == {"sources": 2, "targets": 1}
    assert drg.load(tmp_path).run(samples, Greedy()).truncated == 2


def test_divergence_is_an_error_and_leaves_no_checkpoint(tmp_path):
    with pytest.raises(DrgError, match="diverged"):
        train(tiny.recipe(lr=1e30), SAMPLES, tmp_path)
    assert not list(tmp_path.iterdir())


def test_fine_tuning_starts_from_the_named_folder(trained, tmp_path):
    recipe = Recipe.build({"pretrained": str(trained)}, {"epochs": 1, "lr": 1e-6}).pinned()
    train(recipe, SAMPLES, tmp_path)
    assert drg.load(tmp_path).generate(SOURCES) == TARGETS


def test_a_tokenizer_without_markers_gets_a_cue(tmp_path, trained):
    tokenizer = AutoTokenizer.from_pretrained(
        trained, cls_token=None, sep_token=None, eos_token="[SEP]"
    )
    tokenizer.save_pretrained(tmp_path / "base")
    model = tiny.causal_lm("llama")
    model.resize_token_embeddings(len(tokenizer) + 7, mean_resizing=False)
    model.save_pretrained(tmp_path / "base")
    settings = {"epochs": 20, "lr": 1e-2, "batch_size": 8}
    train(Recipe.build({"pretrained": str(tmp_path / "base")}, settings), SAMPLES, tmp_path / "out")
    generator = drg.load(tmp_path / "out")
    assert len(generator.model.vocabulary.cue) > 1
    assert generator.generate(SOURCES) == TARGETS


def test_scst_raises_the_reward_of_a_text_model(tmp_path):
    recipe = tiny.recipe(epochs=8, scst_epochs=6, scst_lr=3e-3, scst_batch_size=8)
    train(recipe.base(), SAMPLES, tmp_path / "base")
    curve = train(recipe, SAMPLES, tmp_path / "scst", base=tmp_path / "base").curve
    rewards = [point.parts["reward"] for point in curve]
    assert sum(rewards[-5:]) > 1.3 * sum(rewards[:5])


def test_schedules():
    linear = [linear_schedule(step, 100) for step in (1, 10, 55, 100)]
    assert linear == pytest.approx([0.1, 1, 46 / 91, 1 / 91])
    noam = [noam_schedule(step, 16_000) for step in (5_000, 10_000, 16_000)]
    assert noam == pytest.approx([0.5, 1, (10 / 16) ** 0.5])


@pytest.mark.parametrize("decoder", ["gs", "dcs", "beam", "mbr"])
def test_an_ensemble_is_one_checkpoint(trained, tmp_path, decoder):
    recipe = tiny.recipe(beta=0.3, epochs=25, ensemble=2)
    assert [member.train.seed for member in recipe.members()] == [0, 1]
    assert [member.train.seed for member in tiny.recipe(ensemble=2, seed=1).members()] == [2, 3]
    train(tiny.recipe(epochs=1, lr=1e-9, seed=1), SAMPLES, tmp_path / "untrained")
    combine(recipe, [tmp_path / "untrained", trained], tmp_path / "both")
    generator = drg.load(tmp_path / "both")
    weights = [member.lm.lm_head.weight for member in generator.members]
    assert weights[1].equal(drg.load(trained).model.lm.lm_head.weight)
    assert not weights[0].equal(weights[1])
    short = generator.generate(SOURCES[1:2], decoder=decoder, max_new_tokens=1)
    assert short == ["No"]


def test_an_ensemble_needs_members_with_one_vocabulary(trained, tmp_path):
    train(tiny.recipe(epochs=1), SAMPLES[:1] * 4, tmp_path / "other")
    with pytest.raises(InputError, match="the same samples"):
        combine(tiny.recipe(ensemble=2), [trained, tmp_path / "other"], tmp_path / "both")
