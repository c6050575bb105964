import pytest
import torch

import drg
from drg.errors import InputError
from drg.models.text.support import predictor_of, takes_fast_path
from tests.drg import tiny
from tests.drg.decoding import oracle


@pytest.mark.parametrize("kind", ["gemma", "phi", "opt", "olmo2"])
def test_an_untested_architecture_runs_when_it_agrees_with_itself(kind):
    model = tiny.causal_lm(kind)
    assert takes_fast_path(model)
    prompts = tiny.prompts(3)
    slow = [oracle.greedy(oracle.stock_forward(model, p), 8, tiny.END) for p in prompts]
    assert drg.decode(model, prompts, max_new_tokens=8) == slow


@pytest.mark.parametrize(
    ("kind", "options", "cached"),
    [
        ("gemma2", {}, True),
        ("granite", {"logits_scaling": 8}, True),
        ("bloom", {}, True),
        ("mamba", {}, False),
    ],
)
def test_a_model_that_the_fast_path_would_run_wrongly_takes_the_plain_one(kind, options, cached):
    model, prompts = tiny.causal_lm(kind, **options), tiny.prompts(3)
    assert not takes_fast_path(model)
    assert predictor_of(model, torch.float32, fast=False).cached == cached
    slow = [oracle.greedy(oracle.stock_forward(model, p), 8, tiny.END) for p in prompts]
    assert drg.decode(model, prompts, max_new_tokens=8) == slow


def test_a_model_that_sees_ahead_is_refused_by_name():
    with pytest.raises(InputError, match="BertLMHeadModel cannot be run"):
        drg.decode(tiny.causal_lm("bert"), [[1, 2]])


class Doubled(torch.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_hooked_and_subclassed_layers_keep_their_behaviour():
    model, prompts = tiny.causal_lm("llama"), tiny.prompts(3)
    first, last = model.model.layers
    first.mlp.up_proj.__class__ = Doubled
    last.self_attn.v_proj.register_forward_hook(lambda module, inputs, output: -output)
    slow = [oracle.greedy(oracle.stock_forward(model, p), 8, tiny.END) for p in prompts]
    assert drg.decode(model, prompts, max_new_tokens=8) == slow
    model.lm_head.__class__ = Doubled
    assert not takes_fast_path(model)


def test_a_slightly_scaled_output_layer_is_noticed_in_half_precision():
    model = tiny.causal_lm("granite", logits_scaling=1.1).bfloat16()
    assert not takes_fast_path(model)


def test_a_sliding_window_bounds_the_length():
    model = tiny.causal_lm("mistral", sliding_window=8)
    assert len(drg.decode(model, [[1, 2]], max_new_tokens=6, eos_token_id=[])[0]) == 6
    with pytest.raises(InputError, match="8 tokens that this MistralForCausalLM"):
        drg.decode(model, [[1, 2]], max_new_tokens=7)
