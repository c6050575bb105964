from collections import Counter

import pytest
import torch

import drg
from drg.decoding import Decoder
from drg.decoding.batches import decode_all
from drg.decoding.search import Rules
from drg.decoding.session import Session
from drg.models.text.sessions import TextPredictor
from drg.models.text.trunk import TESTED, Trunk
from tests.drg import tiny
from tests.drg.decoding import oracle
from tests.drg.tiny import END

PROMPTS = tiny.prompts(6)


def expected(model, rule, *args, prompts=PROMPTS, **options):
    return [rule(oracle.stock_forward(model, prompt), *args, **options) for prompt in prompts]


@pytest.mark.parametrize("kind", TESTED)
@pytest.mark.parametrize("penalty", [0, 2])
def test_greedy(kind, penalty):
    model = tiny.causal_lm(kind)
    ours = drg.decode(model, PROMPTS, decoder="gs", max_new_tokens=30, trigram_penalty=penalty)
    assert ours == expected(model, oracle.greedy, 30, END, penalty)


@pytest.mark.parametrize("kind", TESTED)
def test_contrastive(kind):
    model = tiny.causal_lm(kind)
    ours = drg.decode(model, PROMPTS, decoder="cs", alpha=0.6, k=3, max_new_tokens=12)
    assert ours == [b[0] for b in expected(model, oracle.branches, 12, END, alpha=0.6, k=3)]


@pytest.mark.parametrize(
    ("rho", "most", "penalty"), [(0, 4, 0), (0.1, 4, 0), (0.5, 3, 2), (9, 6, 0)]
)
def test_diverse_grants_forks_in_order_and_keeps_the_least_repetitive(rho, most, penalty):
    model = tiny.causal_lm()
    settings = Decoder.build(
        {"decoder": "dcs", "rho": rho, "max_candidates": most, "trigram_penalty": penalty}
    )
    predictor = TextPredictor(Trunk(model, torch.float32))
    ours = decode_all(predictor, list(map(tuple, PROMPTS)), Rules(settings, 9, (END,)))
    slow = expected(model, oracle.branches, 9, END, rho=rho, most=most, penalty=penalty)
    assert [output.branches for output in ours] == slow
    assert [output.tokens for output in ours] == list(map(oracle.least_repetitive, slow))
    assert (max(map(len, slow)) > 1) == (rho > 0)


@pytest.mark.parametrize("kind", ["gpt2", "qwen2"])
@pytest.mark.parametrize(
    ("size", "penalty", "bonus"), [(1, 0, 0), (2, 0, 0), (3, 2, 0), (30, 0, 0), (3, 0, 0.9)]
)
def test_beam(kind, size, penalty, bonus):
    model = tiny.causal_lm(kind, seed=3)
    steps = 3 if size > tiny.VOCABULARY else 14
    ours = drg.decode(
        model,
        PROMPTS,
        decoder="beam",
        beam_size=size,
        length_bonus=bonus,
        max_new_tokens=steps,
        trigram_penalty=penalty,
    )
    assert ours == expected(model, oracle.beam, steps, END, size, penalty, bonus)


class Fixed(Session):
    """A model whose next token has the same distribution, whatever came before."""

    device = torch.device("cpu")
    extend = commit = None

    def __init__(self, probabilities):
        self.scores = torch.tensor(probabilities).log()
        self.hidden = torch.zeros(10_000, 1, 1)

    def sample_bytes(self, prompt, sizes):
        return 1

    def open(self, prompts, sizes, workspace):
        return self

    def logits(self, hidden):
        return self.scores.repeat(len(hidden), 1)


@pytest.mark.parametrize(
    ("probabilities", "settings", "shares"),
    [
        ([0.1, 0.5, 0.15, 0.25], {"decoder": "tks", "k": 2}, {1: 2 / 3, 3: 1 / 3}),
        ([0.1, 0.5, 0.15, 0.25], {"decoder": "ns", "top_p": 0.71}, {1: 2 / 3, 3: 1 / 3}),
        ([0.1, 0.5, 0.15, 0.25], {"decoder": "ns", "top_p": 0.4}, {1: 1}),
        ([0.5, 0.0, 0.5], {"decoder": "tks", "k": 9}, {0: 0.5, 2: 0.5}),
        (
            [0.001] * 200 + [0.04] * 20,
            {"decoder": "ns", "top_p": 0.79},
            dict.fromkeys(range(200, 220), 0.05),
        ),
    ],
)
def test_sampling_draws_from_the_renormalised_set(probabilities, settings, shares):
    rules = Rules(Decoder.build(settings), 1, ())
    outputs = decode_all(Fixed(probabilities), [(i,) for i in range(8000)], rules)
    counts = Counter(output.tokens[0] for output in outputs)
    assert {token: n / 8000 for token, n in counts.items()} == pytest.approx(shares, abs=0.02)
