import math
from collections import Counter

import pytest
import torch

import drg
from drg.decoding import Decoder
from drg.decoding.batches import decode_all
from drg.decoding.engine import search_batch
from drg.decoding.ensemble import EnsemblePredictor
from drg.decoding.search import Rules
from drg.metrics.cider import Cider
from drg.models.text.sessions import TextPredictor
from drg.models.text.trunk import Trunk
from tests.drg import tiny
from tests.drg.decoding import oracle
from tests.drg.decoding.test_equations import Fixed
from tests.drg.tiny import END

PROMPTS = sorted(map(tuple, tiny.prompts(6)), key=len, reverse=True)


def predictor(model):
    return TextPredictor(Trunk(model, torch.float32))


@pytest.mark.parametrize(("bonus", "weight"), [(0, 0), (0.1, 0), (0, 3)])
def test_the_draw_with_the_highest_expected_cider_is_kept(bonus, weight):
    model, cider = predictor(tiny.causal_lm()), Cider(tiny.prompts(200, seed=1))
    settings = Decoder.build(
        {"decoder": "mbr", "draws": 9, "length_bonus": bonus, "repetition_weight": weight}
    )
    rules = Rules(settings, 12, (END,), cider=cider)

    def merit(draws, index):
        output, others = draws[index], draws[:index] + draws[index + 1 :]
        repetition = max(Counter(output).values(), default=0) / max(1, len(output))
        scale = math.exp(bonus * len(output) - weight * repetition)
        return (cider.score([output] * 8, others).mean() + 1e-9) * scale

    with torch.inference_mode():
        found = search_batch(model, PROMPTS, rules).search.branches()
    assert all(len(draws) == 9 and len(set(map(tuple, draws))) > 1 for draws in found)
    for draws, output in zip(found, decode_all(model, PROMPTS, rules), strict=True):
        best = max(merit(draws, index) for index in range(9))
        assert merit(draws, draws.index(output.tokens)) == pytest.approx(best)


@pytest.mark.parametrize(("cutoff", "shares"), [(0.2, {1: 2 / 3, 3: 1 / 3}), (0.9, {1: 1})])
def test_draws_leave_out_the_tokens_under_the_cutoff(cutoff, shares):
    rules = Rules(Decoder.build({"decoder": "mbr", "cutoff": cutoff, "draws": 200}), 1, ())
    search = search_batch(Fixed([0.1, 0.5, 0.15, 0.25]), [(i,) for i in range(40)], rules)
    counts = Counter(draw[0] for draws in search.search.branches() for draw in draws)
    assert {token: n / 8000 for token, n in counts.items()} == pytest.approx(shares, abs=0.02)


def test_an_output_does_not_depend_on_its_company():
    model = tiny.causal_lm()
    alone = [drg.decode(model, [p], decoder="mbr", max_new_tokens=9)[0] for p in PROMPTS]
    assert drg.decode(model, PROMPTS, decoder="mbr", max_new_tokens=9) == alone


def test_saved_frequencies_score_alike_and_forget_what_one_text_holds(tmp_path):
    corpus = tiny.prompts(50)
    Cider(corpus).save(tmp_path / "saved")
    loaded, pairs = Cider.load(tmp_path / "saved"), (corpus, [[*ids, 3] for ids in corpus])
    assert loaded.score(*pairs) == pytest.approx(Cider(corpus).score(*pairs))
    for name, secret in (("a", [91, 92]), ("b", [93, 94])):
        Cider([*corpus, secret]).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_an_ensemble_decodes_by_mean_probability_and_mean_likeness():
    models = [tiny.causal_lm(seed=seed) for seed in (0, 1)]

    def forward(prompt):
        def run(output):
            results = [oracle.stock_forward(model, prompt)(output) for model in models]
            states = [hidden / hidden.norm(dim=1, keepdim=True) for _, hidden in results]
            mean = torch.stack([log_probs.exp() for log_probs, _ in results]).mean(0)
            return mean.log(), torch.cat(states, 1)

        return run

    def ours(**settings):
        rules = Rules(Decoder.build(settings), 6, (END,))
        return decode_all(EnsemblePredictor(list(map(predictor, models))), PROMPTS, rules)

    slow = [oracle.beam(forward(prompt), 6, END, 2) for prompt in PROMPTS]
    assert [output.tokens for output in ours(decoder="beam")] == slow
    slow = [oracle.branches(forward(prompt), 6, END, k=3, rho=0.1) for prompt in PROMPTS]
    assert [output.branches for output in ours(decoder="dcs", k=3)] == slow
