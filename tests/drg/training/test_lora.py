import shutil
from pathlib import Path

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

import drg
from drg.decoding import Greedy
from drg.errors import InputError
from drg.generator import export
from drg.hub import folder_digest
from drg.models.text.likelihood import sequence_log_probs
from drg.models.text.plain import PlainTrunk
from drg.training.run import combine, train
from tests.drg import pretrained, tiny

SAMPLES = tiny.samples()
SOURCES, TARGETS = [s.source for s in SAMPLES[:3]], [s.target for s in SAMPLES[:3]]
LORA = {"prompt": "Findings: {source}", "lora_rank": 8}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    base = pretrained.language_model(folder / "base", initializer_range=0.3)
    recipe = pretrained.recipe(base, LORA, epochs=20, beta=0.1, precision="bfloat16")
    train(recipe, SAMPLES, folder / "model")
    return folder


@pytest.mark.parametrize("decoder", ["gs", "ns", "tks", "beam", "cs", "dcs", "mbr"])
def test_an_adapter_learns_for_every_decoder(tuned, decoder):
    settings = {"temperature": 0.1} if decoder in ("ns", "tks") else {}
    settings |= {"alpha": 0.2} if "cs" in decoder else {}
    assert drg.load(tuned / "model").generate(SOURCES, decoder=decoder, **settings) == TARGETS


def test_a_checkpoint_is_an_adapter_that_peft_reads_and_export_merges(tuned, tmp_path):
    assert {path.name for path in (tuned / "model").iterdir()} == {
        *("adapter_config.json", "adapter_model.safetensors", "drg.json", "frequencies.safetensors")
    }
    base, tokens = AutoModelForCausalLM.from_pretrained(tuned / "base"), torch.arange(9)[None]
    before = base(tokens).logits
    adapted = peft.PeftModel.from_pretrained(base, tuned / "model")(tokens).logits
    export(tuned / "model", Greedy(), tmp_path, merge=True)
    merged = AutoModelForCausalLM.from_pretrained(tmp_path)(tokens).logits
    torch.testing.assert_close(merged, adapted, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(merged, before, atol=0.1)
    assert drg.load(tmp_path).generate(SOURCES) == TARGETS


def test_an_adapter_takes_only_the_weights_that_it_was_trained_on(tuned, tmp_path):
    moved = shutil.copytree(tuned / "base", tmp_path / "moved")
    assert drg.load(tuned / "model", pretrained=moved).generate(SOURCES) == TARGETS
    with pytest.raises(InputError, match="has changed"):
        drg.load(tuned / "model", pretrained=pretrained.language_model(tmp_path / "other"))


@pytest.mark.parametrize("kind", ["gpt2", "llama", "bart", "t5", "bloom"])
def test_the_fused_layers_give_pefts_gradients(kind, tmp_path):
    base = pretrained.language_model(tmp_path, kind)
    model = pretrained.recipe(base, LORA).model.create(SAMPLES).eval()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:
        weight.data.normal_(std=0.05)
    pairs = model.prompts(SAMPLES[:3], None)[0], model.targets(SAMPLES[:3])[0]
    theirs = sequence_log_probs(PlainTrunk(model.lm).eval(), *pairs, ()).sum()
    ours = sequence_log_probs(model.predictor(None).trunk, *pairs, ()).sum()
    gradients = (torch.autograd.grad(total, trained) for total in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)
    with torch.inference_mode():
        frozen = sequence_log_probs(model.predictor(torch.float32).trunk, *pairs, ()).sum()
    torch.testing.assert_close(frozen, theirs.detach(), atol=1e-2, rtol=0)

    model.hold_frozen_in(torch.bfloat16)
    kinds = {(w.requires_grad, w.dtype) for w in model.parameters() if w.ndim > 1}
    assert kinds == {(True, torch.float32), (False, torch.bfloat16)}


def test_an_ensemble_and_scst_keep_only_adapters(tuned, tmp_path):
    recipe = pretrained.recipe(tuned / "base", LORA, ensemble=2)
    members = [tmp_path / "0", tmp_path / "1"]
    for member, folder in zip(recipe.members(), members, strict=True):
        train(member, SAMPLES, folder)
    combine(recipe, members, tmp_path / "both")
    sizes = [path.stat().st_size for path in (tmp_path / "both").glob("[am]*.safetensors")]
    assert len(sizes) == 2 and max(sizes) < (tuned / "base/model.safetensors").stat().st_size / 3
    decoder = Greedy(max_new_tokens=8, precision="float32")
    export(tmp_path / "both", decoder, tmp_path / "whole", merge=True)
    outputs = drg.load(tmp_path / "both").run(SAMPLES[:3], decoder).outputs
    assert drg.load(tmp_path / "whole").generate(SOURCES) == outputs

    recipe = pretrained.recipe(tuned / "base", LORA, scst_epochs=1, scst_lr=1e-3)
    train(recipe, SAMPLES[:2], tmp_path / "scst", base=members[0])
    assert not Path(tmp_path, "scst", "model.safetensors").exists()
    assert folder_digest(tmp_path / "scst") != folder_digest(members[0])
