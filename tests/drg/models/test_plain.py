import pytest
import torch
from torch.nn import functional
from transformers import GPT2LMHeadModel

import drg
from drg.decoding import Greedy
from drg.decoding.batches import decode_all
from drg.errors import InputError
from drg.generator import export
from drg.models.families import Gpt2, VisionLanguage
from drg.models.text.likelihood import sequence_log_probs
from drg.models.text.plain import PlainTrunk
from drg.models.text.support import predictor_of, takes_fast_path
from drg.training.run import train
from tests.drg import pictures, pretrained, tiny
from tests.drg.decoding import families, oracle
from tests.drg.decoding.families import rules

SAMPLES = tiny.samples()


class Counting(GPT2LMHeadModel):
    """Favours tokens that it has read, which a cache would hide from it."""

    def forward(self, input_ids, **options):
        output = super().forward(input_ids, **options)
        output.logits = output.logits + functional.one_hot(input_ids, output.logits.size(2)).cumsum(
            1
        )
        return output


class OwnClass(Gpt2):
    def architecture(self, config):
        return Counting


@pytest.mark.parametrize("decoder", ["gs", "beam", "cs", "dcs", "mbr", "ns"])
@pytest.mark.parametrize("kind", ["gpt2", "bart"])
@pytest.mark.parametrize("cached", [False, True])
def test_both_paths_decode_alike(kind, decoder, cached):
    model = tiny.seq2seq(kind) if kind == "bart" else tiny.causal_lm(kind)
    plain = predictor_of(model, torch.float32, fast=False)
    assert plain.cached
    given = families.prompts(5), rules(decoder, steps=6)
    outputs = decode_all(type(plain)(plain.trunk, cached), *given)
    assert outputs == decode_all(families.predictor(kind), *given)


@pytest.mark.parametrize("kind", ["llama", "bart", "t5"])
def test_both_paths_give_the_same_gradients(kind):
    model = tiny.causal_lm(kind) if kind == "llama" else tiny.seq2seq(kind)
    pairs, gradients = (families.prompts(5), tiny.prompts(5, 1)), []
    for trunk in (PlainTrunk(model).eval(), predictor_of(model, None, fast=True).trunk):
        total = sequence_log_probs(trunk, *pairs, banned=()).sum()
        gradients.append((total, *torch.autograd.grad(total, list(model.parameters()))))
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)


def test_a_subclass_runs_its_own_forward_pass():
    model, prompts = tiny.causal_lm(), tiny.prompts(4)
    stock = drg.decode(model, prompts, max_new_tokens=6)
    model.__class__ = Counting
    slow = [oracle.greedy(oracle.stock_forward(model, p), 6, tiny.END) for p in prompts]
    assert not takes_fast_path(model)
    assert drg.decode(model, prompts, max_new_tokens=6) == slow != stock


def test_a_familys_own_class_is_trained_through_its_forward_pass():
    model = OwnClass(layers=1, width=16, heads=2).create(SAMPLES).eval()
    ((prompt,), _), ((target,), _) = model.prompts(SAMPLES[:1], None), model.targets(SAMPLES[:1])
    logits = model.lm(torch.tensor([[*prompt, *target[:-1]]])).logits[0, len(prompt) - 1 :]
    ours = sequence_log_probs(model.predictor(None).trunk, [prompt], [target], ())
    expected = functional.cross_entropy(logits, torch.tensor(target), reduction="sum")
    torch.testing.assert_close(-ours[0], expected)


@pytest.mark.parametrize(("kind", "precision"), [("bloom", "bfloat16"), ("pegasus", "float32")])
def test_an_unknown_architecture_learns_with_clpce(kind, precision, tmp_path):
    folder = pretrained.language_model(tmp_path / "base", kind, chat=None)
    recipe = pretrained.recipe(folder, epochs=12, beta=0.1, precision=precision)
    train(recipe, SAMPLES, tmp_path / "model")
    generator = drg.load(tmp_path / "model")
    assert not generator.model.fast
    outputs = generator.generate([s.source for s in SAMPLES[:3]], precision=precision)
    assert outputs == [s.target for s in SAMPLES[:3]]


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeing")
    return pretrained.vision_language_model(folder / "base"), pictures.studies(folder, 12)


def test_a_vision_language_model_learns_from_images(seeing, tmp_path):
    base, studies = seeing
    recipe = pretrained.recipe(base, {"dropout": 0}, epochs=40, lr=3e-3, batch_size=12)
    assert isinstance(recipe.model, VisionLanguage)
    train(recipe, studies, tmp_path)
    paths = [[image.path for image in study.images] for study in studies[:6]]
    assert drg.load(tmp_path).generate(paths) == [study.target for study in studies[:6]]


def test_a_vision_language_model_decodes_as_transformers_does(seeing, tmp_path):
    base, studies = seeing
    studies = [type(s)(s.id, "cough " * int(s.id), s.target, images=s.images) for s in studies]
    settings = {"prompt": "Indication: {source}", "lora_rank": 2}
    train(pretrained.recipe(base, settings, beta=0.2), studies, tmp_path / "model")
    decoder = Greedy(max_new_tokens=5, precision="float32")
    export(tmp_path / "model", decoder, tmp_path / "whole", merge=True)
    model, slow = drg.load(tmp_path / "whole").model, []
    options = {"max_new_tokens": 5, "suppress_tokens": model.rules(decoder).banned}
    for study in studies[:4]:
        content = [{"type": "image", "path": str(image.path)} for image in study.images]
        content.append({"type": "text", "text": f"Indication: {study.source}".strip()})
        inputs = model.viewer.processor.apply_chat_template(
            [{"role": "user", "content": content}],
            **dict.fromkeys(("tokenize", "return_dict", "add_generation_prompt"), True),
            return_tensors="pt",
        )
        output = model.lm.generate(**inputs, **options, eos_token_id=model.prompter.ends)
        slow.append(output[0, inputs["input_ids"].size(1) :].tolist())
    ours = drg.load(tmp_path / "model").run(studies[:4], decoder).outputs
    assert ours == model.vocabulary.decode(slow)


def test_a_vision_language_model_reads_text_alone_where_the_data_has_no_images(seeing, tmp_path):
    train(pretrained.recipe(seeing[0], {"shots": 1}, epochs=0), SAMPLES, tmp_path)
    assert len(drg.load(tmp_path).generate(["lungs are clear"], max_new_tokens=2)) == 1
    with pytest.raises(InputError, match="masking cannot go with a vision-language model"):
        pretrained.recipe(seeing[0], masking=0.1)
