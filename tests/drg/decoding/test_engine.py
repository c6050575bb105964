import copy

import numpy as np
import pytest
import torch

import drg
from drg.decoding import Decoder
from drg.decoding.batches import decode_all
from drg.decoding.search import Rules
from drg.errors import DrgError, InputError
from drg.models.text.sessions import CausalSession, TextPredictor
from drg.models.text.trunk import Trunk
from tests.drg import tiny

PROMPTS = tiny.prompts(21)
every_decoder = pytest.mark.parametrize("decoder", tiny.DECODERS)


@pytest.fixture(scope="module")
def model():
    return tiny.causal_lm()


@every_decoder
def test_an_output_does_not_depend_on_its_batch(model, decoder):
    together = drg.decode(model, PROMPTS, decoder=decoder, max_new_tokens=20)
    alone = [drg.decode(model, [p], decoder=decoder, max_new_tokens=20)[0] for p in PROMPTS[:7]]
    assert together[:7] == alone


@every_decoder
def test_a_batch_that_does_not_fit_is_halved(model, decoder, monkeypatch):
    whole = drg.decode(model, PROMPTS, decoder=decoder, max_new_tokens=8)
    roomy = TextPredictor.open

    def cramped(self, prompts, *others):
        if len(prompts) > 6:
            raise torch.OutOfMemoryError
        return roomy(self, prompts, *others)

    monkeypatch.setattr(TextPredictor, "open", cramped)
    assert drg.decode(model, PROMPTS, decoder=decoder, max_new_tokens=8) == whole


def test_work_stops_with_the_last_end_marker(model, monkeypatch):
    ended = [p for p, o in zip(PROMPTS, drg.decode(model, PROMPTS), strict=True) if len(o) < 80]
    rows = []
    extend = CausalSession.extend

    def counted(self, paths, tokens):
        rows.append(len(tokens))
        return extend(self, paths, tokens)

    monkeypatch.setattr(CausalSession, "extend", counted)
    lengths = [len(output) for output in drg.decode(model, ended)]
    assert len(set(lengths)) > 1
    assert rows == [sum(length > step for length in lengths) for step in range(max(lengths))]


def test_any_of_several_end_markers_ends_an_output(model):
    whole = drg.decode(model, PROMPTS, eos_token_id=[], max_new_tokens=12)
    cut = [o[: next((i for i, t in enumerate(o) if t in (3, 9)), 12)] for o in whole]
    assert drg.decode(model, PROMPTS, eos_token_id=[3, 9], max_new_tokens=12) == cut != whole


@pytest.mark.parametrize("decoder", ["ns", "tks"])
def test_the_seed_decides_the_draws(model, decoder):
    first, again, other = (drg.decode(model, PROMPTS, decoder=decoder, seed=s) for s in (1, 1, 2))
    assert first == again != other


@every_decoder
def test_banned_tokens_never_appear(model, decoder):
    rules = Rules(
        Decoder.build({"decoder": decoder}), 6, (), banned=tuple(range(2, tiny.VOCABULARY))
    )
    outputs = decode_all(TextPredictor(Trunk(model)), list(map(tuple, PROMPTS)), rules)
    assert {t for output in outputs for branch in output.branches for t in branch} <= {0, 1}


@every_decoder
def test_no_output_ends_before_min_new_tokens(model, decoder):
    settings = {"decoder": decoder, "max_new_tokens": 12, "eos_token_id": range(8)}
    assert min(map(len, drg.decode(model, PROMPTS, **settings))) < 8
    assert min(map(len, drg.decode(model, PROMPTS, min_new_tokens=8, **settings))) >= 8


def test_the_callers_model_is_left_as_it_was():
    model = tiny.causal_lm().train()
    before = repr(model), model.config._attn_implementation, copy.deepcopy(model.state_dict())
    assert drg.decode(model, PROMPTS, decoder="cs") == drg.decode(model, PROMPTS, decoder="cs")
    drg.decode(model, PROMPTS, precision="bfloat16", max_new_tokens=2)
    assert (repr(model), model.config._attn_implementation) == before[:2]
    torch.testing.assert_close(model.state_dict(), before[2], rtol=0, atol=0)
    assert all(module.training for module in model.modules())
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_end_markers_may_be_numpy_values(model):
    plain = drg.decode(model, PROMPTS, eos_token_id=0)
    assert drg.decode(model, PROMPTS, eos_token_id=np.int64(0), decoder=np.str_("gs")) == plain
    assert drg.decode(model, PROMPTS, eos_token_id=np.array([0])) == plain
    assert plain != drg.decode(model, PROMPTS, eos_token_id=[])


def test_a_callers_autocast_changes_nothing(model):
    plain = drg.decode(model, PROMPTS, decoder="cs", max_new_tokens=8)
    with torch.autocast("cpu", torch.bfloat16):
        assert drg.decode(model, PROMPTS, decoder="cs", max_new_tokens=8) == plain


def test_overflow_is_an_error_and_not_an_output():
    model = tiny.causal_lm()
    model.transformer.h[0].mlp.c_fc.weight.data *= 1e6
    with pytest.raises(DrgError, match="float32"):
        drg.decode(model, PROMPTS, precision="float16", max_new_tokens=2)


@pytest.mark.parametrize(
    ("prompts", "settings", "message"),
    [
        ([[1], []], {}, "prompt 1 is empty"),
        ([[99]], {}, "outside 0 to 23"),
        (["text"], {}, "not a sequence of token ids"),
        ([[1] * 1000], {}, "exceed the 1024 tokens"),
        ([[1]], {"decoder": "gs", "rho": 0.1}, "rho has no effect"),
        ([[1]], {"eos_token_id": 99}, "eos_token_id is outside"),
        ([[1]], {"alpah": 0.1}, "did you mean alpha"),
    ],
)
def test_bad_requests_are_named(model, prompts, settings, message):
    with pytest.raises(InputError, match=message):
        drg.decode(model, prompts, **settings)


def test_no_prompts_give_no_outputs(model):
    assert drg.decode(model, []) == []
