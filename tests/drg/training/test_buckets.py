from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.trunk import Trunk
from drg.settings import TrainSettings
from drg.training.buckets import Buckets, cover
from drg.training.clpce import Clpce
from drg.training.denoising import DenoisingFirst
from drg.training.stage import Stage, linear_schedule
from tests.drg import tiny

MARKERS = SimpleNamespace(opening=1, end=tiny.END, mask=2)
RECIPES = {
    "plain": {},
    "contrastive": {"beta": 0.6},
    "small batches": {"beta": 0.6, "batch_size": 8},
    "everything": {"beta": 0.6, "source_loss": 0.3, "masking": 0.15, "denoise_epochs": 1},
    "large batches": {"beta": 0.6, "source_loss": 0.3, "masking": 0.15, "batch_size": 128},
}


def texts(count, median, longest, seed):
    """Lengths with a long tail, as reports have. No token is 0, which padding is."""
    lengths = np.random.default_rng(seed).lognormal(np.log(median), 0.5, count).clip(2, longest)
    return [[9] * int(length) for length in lengths]


def stage_of(kind, recipe):
    settings = TrainSettings.build(recipe)
    seq2seq = kind in ("bart", "t5")
    trunk = Seq2SeqTrunk(tiny.seq2seq(kind)) if seq2seq else Trunk(tiny.causal_lm(kind))
    sources = texts(1003, 70, 230, 0)
    objective = Clpce(trunk, sources, texts(1003, 22, 80, 1), MARKERS, settings)
    if settings.denoise_epochs:
        copies = Clpce(trunk, sources, [source[:80] for source in sources], MARKERS, settings)
        objective = DenoisingFirst(copies, objective, 1)
    return Stage(objective, 3, settings.batch_size, 1, linear_schedule)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "qwen2", "bart", "t5"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_training_has_eight_shapes_and_wastes_few_tokens(kind, recipe, monkeypatch):
    monkeypatch.setattr(Clpce, "_masked", lambda self, tokens: tokens < 0)  # padding stays 0
    stage = stage_of(kind, RECIPES[recipe])
    buckets, shapes, wasted, tokens = Buckets(stage, seed=0), set(), 0, 0
    for epoch in range(1, stage.epochs + 1):
        for indices in stage.shuffle(0, epoch)[1]:
            tensors, layout, _ = buckets.batch(indices, epoch)
            shapes.add((layout, *(tensor.shape for tensor in tensors.values())))
            tokens += len(tensors["tokens"])
            wasted += int((tensors["tokens"] == 0).sum())
    assert len(shapes) <= 8
    assert wasted / tokens <= 0.15


def test_the_cpu_pads_a_batch_by_little():
    objective = stage_of("gpt2", {}).objective
    tokens = objective.batch(range(32), 1).tensors["tokens"]
    assert (tokens == 0).sum() <= 64


@given(arrays(np.int64, st.tuples(st.integers(1, 40), st.just(3)), elements=st.integers(0, 50)))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_every_batch_has_a_shape_that_holds_it(needs):
    costs = np.array([1, 1, 0.0])
    shapes = cover(needs, costs, 4)
    assert len(shapes) <= 4 and (np.diff(shapes @ costs) >= 0).all()
    assert (needs[:, None] <= shapes).all(2).any(1).all()


def test_a_rare_long_batch_pads_no_other():
    needs = np.array([[10]] * 99 + [[20]] * 99 + [[1000]])
    assert cover(needs, np.ones(1), 3).tolist() == [[10], [20], [1000]]
