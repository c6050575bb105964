from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from drg.errors import InputError
from drg.losses import Loss
from drg.losses.contrastive import simcse
from drg.models.text.likelihood import sequence_log_probs
from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.trunk import Trunk
from drg.settings import TrainSettings
from drg.training.clpce import Clpce
from tests.drg import tiny

PROMPTS = tiny.prompts(11)
TARGETS = [[*ids, tiny.END] for ids in tiny.prompts(11, seed=1)]
TARGETS[3] = TARGETS[1]
OPENING = 1
MASK = 0
STEADY = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}


def clpce(trunk, *losses, **given):
    markers = SimpleNamespace(opening=OPENING, end=tiny.END, mask=MASK)
    settings = TrainSettings.build(given)
    settings = replace(settings, losses=(*settings.losses, *losses))
    return Clpce(trunk, PROMPTS, TARGETS, markers, settings)


def token_losses(model, prompt, target):
    logits = model(torch.tensor([prompt + target])).logits[0, len(prompt) - 1 : -1]
    return functional.cross_entropy(logits, torch.tensor(target), reduction="none")


def slow_loss(model, beta):
    ce = torch.cat([token_losses(model, *pair) for pair in zip(PROMPTS, TARGETS, strict=True)])
    texts = TARGETS[:5] * 2
    pooled = [model.base_model(torch.tensor([[OPENING, *t]]))[0][0].mean(0) for t in texts]
    cl = []
    for i, vector in enumerate(pooled):
        rivals = [pooled[(i + 5) % 10]] + [
            v for v, t in zip(pooled, texts, strict=True) if t != texts[i]
        ]
        similarity = torch.cosine_similarity(vector[None], torch.stack(rivals)) / 0.05
        cl.append(-similarity.log_softmax(0)[0])
    return (1 - beta) * ce.mean() + beta * torch.stack(cl).mean()


@pytest.mark.parametrize("kind", ["gpt2", "qwen2"])
@pytest.mark.parametrize("beta", [0, 0.6, 1])
def test_loss_and_gradients_follow_the_equations(kind, beta):
    model = tiny.causal_lm(kind, **STEADY)
    objective = clpce(Trunk(model), beta=beta)
    ours, slow = objective.loss(objective.batch(range(11), 1))[0], slow_loss(model, beta)
    torch.testing.assert_close(ours, slow, atol=1e-5, rtol=1e-4)
    parameters = list(model.parameters())
    gradients = [torch.autograd.grad(x, parameters, materialize_grads=True) for x in (ours, slow)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_beta_zero_skips_the_contrastive_pass():
    objective = clpce(Trunk(tiny.causal_lm()), beta=0)
    assert sum(rows for rows, _ in objective.batch(range(11), 1).layout[0]) == 11


def test_copies_of_a_text_are_not_negatives():
    assert simcse(torch.randn(6, 8), torch.zeros(6)) == 0


def test_the_two_views_have_their_own_dropout():
    model = tiny.causal_lm(resid_pdrop=0.5)
    objective = clpce(Trunk(model), beta=1)
    states = []
    objective.trunk.register_forward_hook(lambda module, inputs, output: states.append(output))
    batch = objective.batch([0], 1)
    objective.loss(batch)
    first, second = batch.tensors["pooling"] @ states[0]
    assert not torch.allclose(first, second, atol=0.01)


def test_sequence_log_probabilities():
    model = tiny.causal_lm()
    slow = [-token_losses(model, *pair).sum() for pair in zip(PROMPTS, TARGETS, strict=True)]
    ours = sequence_log_probs(Trunk(model), PROMPTS, TARGETS, ())
    torch.testing.assert_close(ours, torch.stack(slow))


def test_the_source_loss_of_a_causal_model_is_that_of_each_next_token():
    model = tiny.causal_lm(**STEADY)
    objective = clpce(Trunk(model), source_loss=0.3)
    loss, ce, source = objective.loss(objective.batch(range(11), 1))
    slow = torch.cat([token_losses(model, p[:1], p[1:]) for p in PROMPTS if p[1:]]).mean()
    torch.testing.assert_close(source, slow)
    torch.testing.assert_close(loss, ce + 0.3 * slow)


def test_the_source_loss_of_an_encoder_is_that_of_the_masked_tokens():
    objective = clpce(Seq2SeqTrunk(tiny.seq2seq("bart")), source_loss=1, masking=0.999999)
    tensors = objective.batch(range(11), 1).tensors
    hidden = [t for prompt in PROMPTS for t in prompt[1:] if t not in (OPENING, tiny.END)]
    assert tensors["source_labels"][: len(hidden) + 1].tolist() == [*hidden, -100]
    predictors = tensors["wanted"][len(tensors["labels"]) :][: len(hidden)]
    assert (tensors["tokens"][predictors] == MASK).all()


def test_masking_hides_its_share_of_the_inputs_and_no_label_or_marker():
    trunk = Trunk(tiny.causal_lm())
    torch.manual_seed(0)
    plain, masked = (clpce(trunk, masking=p).batch([*range(11)] * 40, 1).tensors for p in (0, 0.2))
    changed = plain["tokens"] != masked["tokens"]
    fixed = torch.isin(plain["tokens"], torch.tensor([OPENING, tiny.END, MASK]))
    assert changed[~fixed].float().mean() == pytest.approx(0.2, abs=0.02)
    assert not changed[fixed].any()
    assert plain["labels"].equal(masked["labels"])


@pytest.mark.parametrize("kind", ["gpt2", "bart", "t5"])
@pytest.mark.parametrize("beta", [0, 0.6, 1])
@pytest.mark.parametrize("count", [1, 11])
def test_padding_to_larger_sizes_changes_no_loss_or_gradient(kind, beta, count, monkeypatch):
    model = tiny.causal_lm(**STEADY) if kind == "gpt2" else tiny.seq2seq(kind)
    trunk = (Trunk if kind == "gpt2" else Seq2SeqTrunk)(model)
    objective = clpce(trunk, beta=beta, source_loss=0.3, masking=0.5)
    monkeypatch.setattr(objective, "_masked", lambda tokens: tokens > 17)
    larger = objective.sizes([*range(11)] * 2, 1) + 1
    results = []
    for sizes in (None, objective.sizes(range(count), 1), larger):
        losses = objective.loss(objective.batch(range(count), 1, sizes))
        gradients = torch.autograd.grad(losses[0], [*model.parameters()], materialize_grads=True)
        results.append((losses, torch.cat([gradient.flatten() for gradient in gradients])))
    (losses, gradient), *padded = results
    for same_losses, same_gradient in padded:
        torch.testing.assert_close(same_losses, losses, atol=1e-4, rtol=1e-4)
        assert (same_gradient - gradient).norm() <= 1e-2 * gradient.norm()


@pytest.mark.parametrize("beta", [0, 1])
def test_an_extra_term_sees_each_samples_predictions_and_is_logged(beta):
    model, seen = tiny.causal_lm(**STEADY), []

    class First(Loss):
        name = "first"

        def __call__(self, given):
            seen.append(given)
            return functional.cross_entropy(given.logits[:, 0], given.labels[:, 0])

    objective = clpce(Trunk(model), First(weight=0.25), beta=beta)
    loss, *values = objective.loss(objective.batch(range(11), 1))
    parts = dict(zip(objective.parts, values, strict=True))
    first, own = parts.pop("first"), parts.pop("cl" if beta else "ce")
    assert not parts and not objective.capturable
    slow = torch.stack([token_losses(model, *p)[0] for p in zip(PROMPTS, TARGETS, strict=True)])
    torch.testing.assert_close((loss, first), (own + 0.25 * first, slow.mean()))
    weights = model.transformer.wpe.weight
    torch.testing.assert_close(*(torch.autograd.grad(x, weights) for x in (first, slow.mean())))
    (given,) = seen
    for row, (prompt, target) in enumerate(zip(PROMPTS, TARGETS, strict=True)):
        states = model.base_model(torch.tensor([prompt + target]))[0][0, len(prompt) - 1 : -1]
        assert given.labels[row, given.mask[row]].tolist() == target
        torch.testing.assert_close(given.hidden[row, : len(target)], states, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "message"), [("ce", "cannot be named ce"), ("mine", "mine must return a scalar")]
)
def test_a_faulty_term_is_named(name, message):
    faulty = type("Faulty", (Loss,), {"name": name, "__call__": lambda _, given: given.logits})
    with pytest.raises(InputError, match=message):
        objective = clpce(Trunk(tiny.causal_lm()), faulty(weight=1))
        objective.loss(objective.batch(range(11), 1))
