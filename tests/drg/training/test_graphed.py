"""The GPU's training steps: recorded and replayed on the CPU, and as CUDA graphs on a GPU."""

import random
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from drg import graphs
from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.trunk import Trunk
from drg.settings import Recipe, TrainSettings
from drg.training import teacher
from drg.training.clpce import Clpce
from drg.training.loop import fit
from drg.training.muon import hidden_matrices
from drg.training.stage import Stage, linear_schedule
from drg.training.step import Stepper
from drg.training.supervised import supervised
from tests.drg import pictures, tiny
from tests.drg.replay import Recorder

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
KINDS = [
    "gpt2",
    "gpt_neox",
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "bart",
    "t5",
    "xlinear",
    "topdown",
]


def text_stage(kind, device, dropout):
    if kind in ("bart", "t5"):
        rates = dict.fromkeys(("dropout", "attention_dropout", "dropout_rate"), dropout)
        model = tiny.seq2seq(kind, **rates, init_std=0.05, initializer_factor=1.0).to(device)
        trunk = Seq2SeqTrunk(model)
    else:
        rates = ("resid_pdrop", "embd_pdrop", "attn_pdrop", "attention_dropout")
        model = tiny.causal_lm(kind, **dict.fromkeys(rates, dropout)).to(device)
        trunk = Trunk(model)
    targets = [[*ids, tiny.END] for ids in tiny.prompts(14, seed=1)]
    markers = SimpleNamespace(opening=1, end=tiny.END, mask=0)
    settings = TrainSettings.build(
        {"beta": 0.6, "source_loss": 0.3, "masking": 0.2 if dropout else 1e-9}
    )
    objective = Clpce(trunk, tiny.prompts(14), targets, markers, settings)
    return model, Stage(objective, 3, 4, 1e-3, linear_schedule)


def image_stage(kind, device, dropout, folder):
    samples, cache = pictures.studies(folder, 14), pictures.cache(folder)
    cache.ensure(samples)
    words = random.Random(0)
    samples = [replace(s, target=s.target * words.randint(1, 2)) for s in samples]
    sizes = {"family": kind, "layers": 1, "width": 16, "heads": 2, "dropout": dropout}
    recipe = Recipe.build(sizes, {"epochs": 3, "batch_size": 4, "lr": 1e-3})
    model = recipe.model.create(samples, cache).to(device)
    pairs = model.prompts(samples, cache)[0], model.targets(samples)[0]
    return model, supervised(model, *pairs, recipe.train)


@pytest.fixture
def run(tmp_path, monkeypatch):
    # Few shapes, so that most of these few steps are replays.
    monkeypatch.setattr("drg.training.buckets.MOST_SHAPES", 2)

    def run(kind, device, backend, *, shipped):
        """What ships is bfloat16, dropout, masks, Muon and scheduled sampling."""
        monkeypatch.setattr(teacher, "own_share", lambda epoch: 0.3 * shipped * (epoch > 1))
        given = kind, device, 0.1 * shipped
        with nullcontext() if backend is None else graphs.using(backend):
            images = kind in ("xlinear", "topdown")
            model, stage = image_stage(*given, tmp_path) if images else text_stage(*given)
            dtype = torch.bfloat16 if shipped else torch.float32
            matrices = hidden_matrices(model) if shipped else ()
            stepper = Stepper(model, stage, 0.1, dtype, matrices)
            curve = fit(stepper, seed=0).curve
        losses = torch.tensor([[point.loss, *point.parts.values()] for point in curve])
        weights = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
        return SimpleNamespace(losses=losses, weights=weights, graphs=len(stepper.graphs))

    return run


def replaying(device):
    return Recorder if device == "cpu" else None


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", KINDS)
def test_replayed_steps_wait_for_nothing_and_equal_eager_ones(run, kind, device):
    replayed = run(kind, device, replaying(device), shipped=True)
    eager = run(kind, device, graphs.Eager, shipped=True)
    assert replayed.graphs == 2
    # cuBLAS may choose another algorithm inside a graph.
    tolerance = {"atol": 0, "rtol": 0} if device == "cpu" else {"atol": 0.02, "rtol": 0.02}
    torch.testing.assert_close(replayed.losses, eager.losses, **tolerance)
    torch.testing.assert_close(replayed.weights, eager.weights, **tolerance)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["gpt2", "qwen2", "bart", "t5", "xlinear", "topdown"])
def test_padded_steps_learn_as_the_cpus_own_do(run, kind, device):
    padded = run(kind, device, graphs.Eager if device == "cpu" else None, shipped=False)
    plain = run(kind, "cpu", None, shipped=False)
    assert padded.graphs > plain.graphs == 0
    torch.testing.assert_close(padded.losses, plain.losses, atol=5e-3, rtol=5e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_trains_the_same_weights_twice(run, kind):
    first, second = (run(kind, "cuda", None, shipped=True) for _ in range(2))
    assert first.weights.equal(second.weights)


def test_gradients_of_a_failed_capture_are_not_kept(run):
    class Failing(graphs.Eager):
        def capture(self, step):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_, **__: torch.empty(-1))
                step()

    with pytest.MonkeyPatch.context() as patch, pytest.warns(graphs.EagerWarning):
        patch.setattr(graphs, "_failures", {})
        failed = run("gpt2", "cpu", Failing, shipped=False)
    assert failed.graphs == 0
    assert failed.weights.equal(run("gpt2", "cpu", graphs.Eager, shipped=False).weights)


def test_rotary_embeddings_that_read_the_positions_are_not_captured():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    assert not Trunk(tiny.causal_lm("llama", rope_parameters=rope)).capturable
