import pytest
import torch
from torch import nn

from drg.models.image.xlinear import XLinearNetwork
from drg.training.muon import Muon, hidden_matrices
from tests.drg import tiny


@pytest.mark.parametrize("shape", [(16, 48), (48, 16), (32, 32)])
def test_steps_agree_with_torch(shape):
    torch.manual_seed(0)
    start = torch.randn(3, *shape)
    ours, theirs = ([nn.Parameter(matrix.clone()) for matrix in start] for _ in range(2))
    optimizers = (
        Muon(ours, torch.tensor(0.01), 0.2),
        torch.optim.Muon(theirs, 0.01, 0.2, adjust_lr_fn="match_rms_adamw"),
    )
    for gradients in torch.randn(4, 3, *shape):
        for matrices, optimizer in zip((ours, theirs), optimizers, strict=True):
            for matrix, gradient in zip(matrices, gradients, strict=True):
                matrix.grad = gradient.clone()
            optimizer.step()
    ours, theirs = (torch.stack(matrices).detach() - start for matrices in (ours, theirs))
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


def left_to_adamw(model):
    chosen = set(hidden_matrices(model))
    return {name for name, p in model.named_parameters() if p.ndim == 2 and p not in chosen}


def test_embeddings_and_the_output_layer_are_left_to_adamw():
    model = tiny.causal_lm(tie_word_embeddings=False)
    embeddings = {"transformer.wte.weight", "transformer.wpe.weight"}
    assert left_to_adamw(model) == {*embeddings, "lm_head.weight"}


def test_a_layer_as_wide_as_the_vocabulary_is_still_hidden():
    model = tiny.seq2seq("bart", encoder_ffn_dim=tiny.VOCABULARY)
    assert {name.split(".")[-2] for name in left_to_adamw(model)} == {"shared", "embed_positions"}


def test_the_gains_of_a_norm_are_no_matrices():
    settings = tiny.recipe({"family": "xlinear"}).model
    network = XLinearNetwork(settings, channels=8, tokens=settings.width)
    rest = {name for name in left_to_adamw(network) if not name.endswith(("gain", "shift"))}
    assert rest == {"words.0.weight", "head.weight"}
    assert {"block.key.gain", "block.key.shift"} <= left_to_adamw(network)
