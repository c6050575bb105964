from itertools import accumulate, pairwise

import pytest
import torch
from torch.nn import functional

from drg.models.text import ragged
from drg.models.text.attention import Heads

LENGTHS, SOURCES = [1, 70, 0, 33, 5, 32], [9, 2, 0, 67, 1, 16]


def bounds(lengths):
    return torch.tensor([0, *accumulate(lengths)])


def streams(sources, width, shared=4, dtype=torch.float32):
    """Each ends with padding."""
    torch.manual_seed(0)
    shapes = [(4, sum(LENGTHS) + 3)] + [(shared, sum(sources) + 3)] * 2
    return [torch.randn(1, *shape, width).to(dtype).requires_grad_() for shape in shapes]


def ours(inputs, sources, p=0.0, scale=0.3):
    heads = Heads(0, *inputs, scale, p)
    return ragged.attend(heads, bounds(LENGTHS), bounds(sources), causal=sources is LENGTHS)


def slow(inputs, sources, scale=0.3):
    query, key, value = (x.float() for x in inputs)
    options = {"is_causal": sources is LENGTHS, "scale": scale, "enable_gqa": True}
    parts = [
        functional.scaled_dot_product_attention(
            query[:, :, a:b], key[:, :, c:d], value[:, :, c:d], **options
        )
        for (a, b), (c, d) in zip(pairwise(bounds(LENGTHS)), pairwise(bounds(sources)), strict=True)
        if b > a
    ]
    return functional.pad(torch.cat(parts, 2), (0, 0, 0, 3)).transpose(1, 2).to(inputs[0].dtype)


def with_gradients(output, inputs):
    return output, *torch.autograd.grad(output, inputs, output.detach().cos())


@pytest.mark.parametrize("sources", [LENGTHS, SOURCES])
@pytest.mark.parametrize(("width", "shared", "scale"), [(6, 4, 0.3), (64, 2, 0.3), (32, 1, 9.0)])
def test_outputs_and_gradients_are_torchs(sources, width, shared, scale):
    inputs = streams(sources, width, shared)
    found, expected = (
        with_gradients(f(inputs, sources, scale=scale), inputs) for f in (ours, slow)
    )
    torch.testing.assert_close(found, expected, atol=1e-3 * scale**2, rtol=1e-3)


def test_bfloat16_comes_back_as_it_went_in():
    inputs = streams(SOURCES, 32, dtype=torch.bfloat16)
    found, expected = (with_gradients(f(inputs, SOURCES), inputs) for f in (ours, slow))
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0.02)


def test_dropout_drops_its_share_of_each_heads_weights_independently():
    query, key, _ = streams(SOURCES, 67)
    value = torch.zeros_like(key)
    value[:, :, 11:78] = torch.eye(67)  # so that the fourth sequence's outputs are its weights
    plain, first, second = (ours([query, key, value], SOURCES, p, 0.01) for p in (0, 0.25, 0.25))
    plain, first, second = (x[0, 71:104].detach() for x in (plain, first, second))
    dropped = first == 0
    torch.testing.assert_close(first[~dropped], plain[~dropped] / 0.75)
    assert dropped.float().mean() == pytest.approx(0.25, abs=0.015)
    for a, b in (
        (dropped, second == 0),
        (dropped[:, 1:], dropped[:, :-1]),
        (dropped[1:], dropped[:-1]),
    ):
        assert (a & b).float().mean() == pytest.approx(0.25**2, abs=0.01)


def test_the_gradient_uses_the_same_dropout():
    def loss(inputs):
        torch.manual_seed(1)
        return ours(inputs, LENGTHS, 0.3).double().sin().sum()

    inputs = streams(LENGTHS, 8)
    for index, gradient in enumerate(torch.autograd.grad(loss(inputs), inputs)):
        step = 0.02 * gradient / gradient.norm()
        moved = ([x + sign * step * (i == index) for i, x in enumerate(inputs)] for sign in (1, -1))
        above, below = (loss(each).item() for each in moved)
        assert (above - below) / 0.04 == pytest.approx(gradient.norm().item(), rel=0.01)


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr(ragged, "_LITTLE", 1)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        inputs = streams(SOURCES, 16)
        results.append(with_gradients(ours(inputs, SOURCES, 0.1), inputs))
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_a_score_that_is_not_finite_spoils_the_output():
    query, key, value = (x.detach() for x in streams(LENGTHS, 8))
    key[0, 0, 5] = torch.nan
    assert ours([query, key, value], LENGTHS)[0, 6, 0].isnan().all()
