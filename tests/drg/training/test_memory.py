import pytest
import torch

from drg.hub import folder_digest
from drg.models.text.trunk import Trunk
from drg.training import resume
from drg.training.run import train
from drg.training.step import Stepper
from drg.training.supervised import supervised
from tests.drg import pretrained, tiny

SAMPLES = tiny.samples(10)
LOSSES = {"beta": 0.4, "masking": 0.2, "source_loss": 0.3}


def objective_of(folder, kind, dropout, **settings):
    base = pretrained.language_model(folder, kind, chat=None)
    recipe = pretrained.recipe(base, {"dropout": 0.1}, **settings)
    torch.manual_seed(0)
    model = type(recipe.model)(**vars(recipe.model) | {"dropout": dropout}).create(SAMPLES)
    pairs = model.prompts(SAMPLES, None)[0], model.targets(SAMPLES)[0]
    return model, supervised(model, *pairs, recipe.train).objective


def step(model, objective, batch):
    """The losses and gradients, and the bytes that were kept for the backward pass."""
    kept = []
    torch.manual_seed(1)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: kept.append(x.nbytes) or x, lambda x: x
    ):
        losses = objective.loss(batch)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    return (losses, *torch.autograd.grad(losses[0], trained)), sum(kept)


@pytest.mark.parametrize("kind", ["llama", "bart", "t5", "bloom"])
def test_a_batch_in_pieces_has_the_same_gradient(kind, tmp_path):
    model, objective = objective_of(tmp_path, kind, 0, **LOSSES)
    batch = objective.batch(range(10), 1)
    pieces = batch.smaller().smaller()
    assert len(pieces.layout) == 4
    (whole, much), (split, little) = (step(model, objective, one) for one in (batch, pieces))
    torch.testing.assert_close(split, whole, atol=1e-4, rtol=1e-3)
    assert little < much / 2


@pytest.mark.parametrize("kind", ["llama", "bart", "t5", "bloom"])
def test_recomputing_keeps_less_and_changes_nothing(kind, tmp_path):
    results = []
    for recompute in (False, True):
        model, objective = objective_of(tmp_path, kind, 0.2, recompute=recompute, **LOSSES)
        results.append(step(model, objective, objective.batch(range(10), 1)))
    (kept, much), (recomputed, little) = results
    torch.testing.assert_close(recomputed, kept)
    assert little < much / 2
    assert tiny.recipe(recompute=True).identity() == tiny.recipe().identity()


def test_a_step_that_runs_out_of_memory_is_split(tmp_path, monkeypatch):
    recipe, run, sizes = tiny.recipe({"dropout": 0}, precision="float32"), Trunk.run_packed, []
    whole = train(recipe, SAMPLES, tmp_path / "whole")

    def cramped(self, stream, *rest):
        sizes.append(int(stream["bounds"][-1]))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError
        return run(self, stream, *rest)

    room = 40
    monkeypatch.setattr(Trunk, "run_packed", cramped)
    split = train(recipe, SAMPLES, tmp_path / "split")
    assert [p.loss for p in split.curve] == pytest.approx([p.loss for p in whole.curve], rel=1e-3)
    assert 0 < sum(size > room for size in sizes) <= 3  # it remembers
    room = 1
    with pytest.raises(torch.OutOfMemoryError):
        train(recipe, SAMPLES, tmp_path / "never")


def test_a_long_epoch_resumes_from_within(tmp_path, monkeypatch):
    recipe, state, steps = tiny.recipe(batch_size=2, **LOSSES), tmp_path / "state", []
    whole = train(recipe, SAMPLES, tmp_path / "whole")
    monkeypatch.setattr(resume, "_LONGEST_GAP", 0)
    monkeypatch.setattr(resume, "_OVERHEAD", 1e9)
    call = Stepper.__call__

    def stopping(self, *arguments):
        steps.append(None)
        if len(steps) == 8:
            raise KeyboardInterrupt
        call(self, *arguments)

    monkeypatch.setattr(Stepper, "__call__", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, SAMPLES, tmp_path / "resumed", state=state)
    resumed = train(recipe, SAMPLES, tmp_path / "resumed", state=state)
    assert len(steps) == 10 + 1 and resumed.curve == whole.curve
    assert folder_digest(tmp_path / "resumed") == folder_digest(tmp_path / "whole")
