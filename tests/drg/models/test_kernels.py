import math

import pytest
import torch
from torch.nn import functional

from drg.models.frozen import FrozenLinear
from drg.models.kernels import attend, cross_entropy, dropout, token_losses


def test_token_losses_equal_torchs_with_banned_tokens_and_ignored_rows():
    torch.manual_seed(0)
    logits = (50 * torch.randn(6, 9)).requires_grad_()
    labels, weights = torch.tensor([3, -100, 8, 2, -100, 5]), torch.rand(6)
    banned = logits.index_fill(1, torch.tensor([0, 1]), -math.inf)
    losses = token_losses(banned, labels)
    expected = functional.cross_entropy(banned, labels, reduction="none")
    torch.testing.assert_close(losses, expected)
    ours, theirs = (
        torch.autograd.grad(side @ weights, logits, retain_graph=True)
        for side in (losses, expected)
    )
    torch.testing.assert_close(ours, theirs)


def test_token_losses_in_bfloat16_keep_the_gradient_of_a_near_certain_label():
    torch.manual_seed(0)
    logits, labels = torch.randn(40, 1001).bfloat16(), torch.arange(-1, 39)
    logits[1, 0] = 15
    results = []
    for given in (logits.requires_grad_(), logits.detach().float().requires_grad_()):
        losses = token_losses(given, labels)
        results.append((losses, torch.autograd.grad(losses.sum(), given)[0].float()))
    torch.testing.assert_close(results[0][0], results[1][0], atol=0.01, rtol=0)
    torch.testing.assert_close(results[0][1], results[1][1], atol=0, rtol=0.02)


@pytest.mark.parametrize("p", [0, 0.3])
def test_the_written_out_gradients_of_attention_and_dropout(p):
    def attention(query, key, value, bias):
        torch.manual_seed(0)
        return dropout(attend(query, key, value, bias=bias, scale=0.4, p=p), p)

    shapes = [(2, 2, 3, 2), (2, 2, 4, 2), (2, 2, 4, 2), (1, 2, 3, 4)]
    inputs = [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(attention, inputs)


def test_attention_in_bfloat16_is_torchs_and_its_dropout_keeps_the_mean():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 8, 4, 48, 8).bfloat16()
    expected = functional.scaled_dot_product_attention(query, key, value, is_causal=True, scale=0.3)
    ours = attend(query, key, value, bias=None, scale=0.3)
    torch.testing.assert_close(ours, expected, atol=0.04, rtol=0.02)
    dropped = attend(query, key, torch.ones_like(value), bias=None, scale=0.3, p=0.3).float()
    assert dropped.mean() == pytest.approx(1, abs=0.02) and dropped.std() > 0.1


def test_cross_entropy_without_labels_is_zero():
    assert cross_entropy(torch.randn(2, 5), torch.tensor([-100, -100])) == 0


@pytest.mark.parametrize("rows", [1, 5000])
def test_a_frozen_linear_layer_is_the_same_for_few_rows_and_many(rows):
    weight, bias, x = torch.randn(16, 32).T, torch.randn(32), torch.randn(rows, 16)
    layer = FrozenLinear(lambda: (weight, bias), torch.float32)
    torch.testing.assert_close(layer(x), functional.linear(x, weight, bias))
