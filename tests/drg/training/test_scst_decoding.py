"""SCST decodes with one frozen model, which follows the weights as they are trained."""

import copy

import pytest
import torch

from drg import graphs
from drg.decoding.batches import decode_all
from drg.decoding.workspace import Workspace
from drg.models.text import base
from tests.drg import tiny
from tests.drg.decoding.test_static import Counting
from tests.drg.replay import traced
from tests.drg.training.test_scst import build


def disturb(model):
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter)


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("family", ["gpt2", "xlinear"])
def test_a_refreshed_model_writes_what_a_new_one_does(family, precision, static, tmp_path):
    counting = Counting()
    with graphs.using((lambda: counting) if static else None):
        model, stage = build(family, tmp_path, precision=precision)
        scst, workspace = stage.objective, Workspace(model.device)
        job = scst.prompts, scst.greedy
        before = decode_all(scst.frozen, *job, workspace)
        disturb(model)
        scst.frozen.refresh()
        after = decode_all(scst.frozen, *job, workspace)
        assert len(counting.captured) == static
        assert after == decode_all(model.predictor(getattr(torch, precision)), *job) != before


def test_a_refresh_reaches_fused_layers():
    model = tiny.recipe({"family": "bart"}).model.create(tiny.samples(), None)
    frozen, tokens = model.predictor(torch.bfloat16), torch.tensor([[5, 6, 7]])
    disturb(model)
    frozen.refresh()
    states = [
        one.trunk.encoder(tokens, tokens - 5, lambda heads: heads.attend())
        for one in (frozen, model.predictor(torch.bfloat16))
    ]
    assert torch.equal(*states)


@pytest.mark.parametrize("family", ["gpt2", "topdown"])
def test_a_step_copies_no_model_and_replays_the_last_steps_graphs(family, tmp_path, monkeypatch):
    counting, centred, weights = Counting(), [], base._head_weights
    monkeypatch.setattr(base, "_head_weights", lambda *a: centred.append(a) or weights(*a))
    with graphs.using(lambda: counting):
        scst = build(family, tmp_path, precision="bfloat16")[1].objective
        monkeypatch.setattr(copy, "deepcopy", None)
        for _ in range(3):
            centred.clear()
            with torch.autocast("cpu", torch.bfloat16):
                loss = scst.loss(scst.batch(range(6), 1))[0]
            loss.backward()
    # A text model also draws from a graph. It centres its head to draw, and to score the draws.
    assert (len(counting.captured), len(centred)) == ((2, 2) if family == "gpt2" else (1, 0))


def test_draws_that_carry_gradients_wait_once_in_eight_tokens(tmp_path):
    with graphs.using(graphs.Eager):
        scst = build("xlinear", tmp_path)[1].objective
        with traced() as trace:
            outputs, _ = scst.rollouts(scst.prompts)
    assert max(map(len, outputs)) == 9
    # To look for finished rows after the eighth token, and for an overflow at the end.
    assert trace.waits.count("aten._local_scalar_dense.default") == 2
