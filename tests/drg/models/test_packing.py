import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from drg.models import kernels
from drg.models.text.packing import Shape, lengths_of
from drg.models.text.trunk import Trunk
from tests.drg import tiny

sequences = st.lists(st.lists(st.integers(0, 23), min_size=1, max_size=40), min_size=1, max_size=20)
spare = st.none() | st.integers(0, 9)
MODELS = {kind: tiny.causal_lm(kind) for kind in ("gpt2", "llama")}


@given(sequences, spare, st.sampled_from(list(MODELS)))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_packed_sequences_have_the_states_they_have_alone(sequences, spare, kind):
    model = MODELS[kind]
    trunk = Trunk(model)
    sizes = Shape.sizes(-np.sort(-lengths_of(sequences)))
    shapes = () if spare is None else [Shape.of(sizes + spare)]
    stream = trunk.pack(sequences, [()] * len(sequences), shapes)
    tensors = {name: torch.from_numpy(array) for name, array in stream.arrays.items()}
    with torch.no_grad():
        ours = trunk.run_packed(tensors, stream.layout, torch.arange(stream.padding))
        alone = [model.base_model(torch.tensor([ids])).last_hidden_state[0] for ids in sequences]
    torch.testing.assert_close(ours, torch.cat(alone), atol=1e-4, rtol=1e-4)
    assert len(stream.arrays["tokens"]) - sum(map(len, sequences)) <= 64


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_drops_its_share_and_keeps_the_mean(dtype):
    torch.manual_seed(0)
    x = torch.rand(501, 999).add(1).to(dtype)
    first, second = kernels.dropout(x, 0.1), kernels.dropout(x, 0.1)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.001)
    assert first.float().mean() == pytest.approx(1.5, abs=0.003)


def test_long_sequences_attend_like_short_ones():
    query, key, value = torch.randn(3, 1, 2, 500, 8)
    long = kernels.attend(query, key, value, bias=None, scale=0.3)
    short = kernels.attend(*(x[:, :, :50] for x in (query, key, value)), bias=None, scale=0.3)
    torch.testing.assert_close(long[:, :, :50], short)
