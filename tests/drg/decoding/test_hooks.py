import math

import pytest
import torch
from transformers import NoRepeatNGramLogitsProcessor

from drg import graphs
from drg.decoding import Decoder, Greedy
from drg.decoding.batches import decode_all
from drg.decoding.search import Rules
from drg.errors import InputError
from drg.generator import Generator
from tests.drg import tiny
from tests.drg.decoding.families import predictor, prompts
from tests.drg.replay import Recorder
from tests.drg.tiny import END

PROMPTS = prompts(6)
SIZES = {"beam_size": 3, "draws": 4, "cutoff": 0, "max_new_tokens": 6}


def decoded(family="gpt2", decoder="gs", **hooks):
    settings = Decoder.build({"decoder": decoder, "beam_size": 3, "draws": 4})
    return decode_all(predictor(family), PROMPTS, Rules(settings, 10, (END,), **hooks))


def test_a_transformers_processor_does_what_it_does_in_generate():
    model, ours = tiny.causal_lm(), decoded(processors=(NoRepeatNGramLogitsProcessor(2),))
    for prompt, output in zip(PROMPTS, ours, strict=True):
        ids = torch.tensor([prompt])
        stock = model.generate(
            ids, attention_mask=torch.ones_like(ids), no_repeat_ngram_size=2, max_new_tokens=10
        )
        assert output.tokens == [t for t in stock[0, len(prompt) :].tolist() if t != END]
    assert ours != decoded()


@pytest.mark.parametrize("decoder", tiny.DECODERS)
@pytest.mark.parametrize("family", ["bart", "xlinear"])
def test_a_processor_sees_each_branchs_own_tokens_under_every_decoder(family, decoder):
    def never_twice(input_ids, scores):
        return scores.scatter(1, input_ids, -math.inf)

    outputs = decoded(family, decoder, processors=(never_twice,))
    branches = [branch for output in outputs for branch in output.branches]
    assert all(len(set(branch)) == len(branch) for branch in branches)
    assert max(map(len, branches)) > 3
    with graphs.using(Recorder):
        assert decoded(family, decoder, processors=(never_twice,)) == outputs


def test_a_processor_cannot_bring_back_a_banned_token():
    def favour(input_ids, scores):
        return torch.arange(24.0).expand_as(scores)

    assert {t for o in decoded(processors=(favour,), banned=(23,)) for t in o.tokens} == {22}


@pytest.mark.parametrize(
    ("processor", "message"),
    [
        (lambda ids, scores: None, "must return scores"),
        (lambda ids, scores: scores[:, :3], "must return scores"),
        (lambda ids, scores: scores - math.inf, "must leave a row some token"),
        (lambda ids, scores: scores * math.nan, "no NaN"),
    ],
)
def test_a_faulty_processor_is_named(processor, message):
    with pytest.raises(InputError, match=f"<lambda> .*{message}"):
        decoded(processors=(processor,))


def picking(base, pick):
    return type("Picking", (Decoder.registered()[base],), {"pick": pick}).take(SIZES)


@pytest.fixture(scope="module")
def generator():
    torch.manual_seed(0)
    return Generator([tiny.recipe().model.create(tiny.samples())], Greedy())


@pytest.mark.parametrize("base", ["beam", "mbr"])
def test_a_decoder_picks_among_texts_and_knows_the_source(generator, base):
    samples, sources = tiny.samples()[:4], []

    def last(self, candidates, source):
        sources.append(source)
        return candidates.index(max(candidates))

    done = generator.run(samples, picking(base, last))
    assert done.outputs == list(map(max, done.candidates))
    assert any(len(set(candidates)) > 1 for candidates in done.candidates)
    assert sources == [sample.source for sample in samples]


def test_a_decoder_that_picks_gets_beams_that_ran_to_their_end():
    rules = Rules(picking("beam", lambda *_: 0), 10, (END,))
    outputs = decode_all(predictor("gpt2"), PROMPTS, rules)
    assert all(len(set(map(tuple, output.branches))) == 3 for output in outputs)
    assert [o.tokens for o in outputs] == [o.tokens for o in decoded(decoder="beam")]


@pytest.mark.parametrize("index", [-1, 9, None])
def test_a_decoder_must_pick_a_candidate(generator, index):
    with pytest.raises(InputError, match="index of one of its 4"):
        generator.run(tiny.samples()[:1], picking("mbr", lambda *_: index))
