from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import drg
from drg.decoding import Decoder
from drg.decoding.batches import decode_all
from drg.decoding.search import Rules
from drg.losses.contrastive import simcse
from drg.models.text.likelihood import sequence_log_probs
from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.sessions import TextPredictor
from drg.models.text.support import takes_fast_path
from drg.settings import TrainSettings
from drg.training.clpce import Clpce
from drg.training.run import train
from tests.drg import tiny
from tests.drg.decoding import oracle
from tests.drg.tiny import END

MODELS = {
    "bart": ("bart", {}),
    "t5": ("t5", {}),
    "flan": ("t5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
}
PROMPTS = [tuple(prompt) for prompt in tiny.prompts(11, longest=30)]
TARGETS = [[*ids, END] for ids in tiny.prompts(11, seed=1, longest=25)]


@pytest.fixture(params=MODELS)
def model(request):
    kind, options = MODELS[request.param]
    return tiny.seq2seq(kind, **options)


def stock(model, prompt, output):
    """Log-probabilities and hidden states, from the end of the decoder's lead."""
    lead = [2, 1] if model.config.model_type == "bart" else [2]
    result = model(
        torch.tensor([prompt]),
        decoder_input_ids=torch.tensor([lead + output]),
        output_hidden_states=True,
    )
    return result.logits[0, len(lead) - 1 :].log_softmax(1), result.decoder_hidden_states[-1][0]


def forward(model, prompt):
    @torch.no_grad()
    def run(output):
        log_probs, hidden = stock(model, prompt, output)
        return log_probs[-1], hidden

    return run


def test_packed_pairs_have_the_stock_probabilities_and_gradients(model):
    ours = sequence_log_probs(Seq2SeqTrunk(model), PROMPTS, TARGETS, ())
    pairs = zip(PROMPTS, TARGETS, strict=True)
    slow = torch.stack([stock(model, p, t[:-1])[0][range(len(t)), t].sum() for p, t in pairs])
    torch.testing.assert_close(ours, slow, atol=1e-2, rtol=1e-4)
    weights = list(model.parameters())
    gradients = [torch.autograd.grad(x.sum(), weights) for x in (ours, slow)]
    ours, slow = (torch.cat([part.flatten() for part in parts]) for parts in gradients)
    assert (ours - slow).norm() < 1e-2 * slow.norm()


def test_the_contrastive_loss_pools_the_decoder_over_a_target_without_its_source(model):
    markers = SimpleNamespace(opening=1, end=END, mask=0)
    objective = Clpce(
        Seq2SeqTrunk(model), PROMPTS, TARGETS, markers, TrainSettings.build({"beta": 1})
    )
    pooled = [stock(model, [1], target)[1][-len(target) - 1 :].mean(0) for target in TARGETS[:5]]
    slow = simcse(torch.stack(pooled * 2), torch.arange(10) % 5)
    ours = objective.loss(objective.batch(range(11), 1))[0]
    torch.testing.assert_close(ours, slow, atol=1e-4, rtol=1e-3)


def decoded(model, steps, **settings):
    predictor = TextPredictor(Seq2SeqTrunk(model, torch.float32))
    return decode_all(predictor, PROMPTS[:4], Rules(Decoder.build(settings), steps, (END,)))


def test_decoders_follow_their_equations(model):
    forwards = [forward(model, prompt) for prompt in PROMPTS[:4]]
    greedy = [output.tokens for output in decoded(model, 24, trigram_penalty=5)]
    assert greedy == [oracle.greedy(f, 24, END, 5) for f in forwards]
    beam = [output.tokens for output in decoded(model, 8, decoder="beam", beam_size=3)]
    assert beam == [oracle.beam(f, 8, END, 3) for f in forwards]
    diverse = [output.branches for output in decoded(model, 5, decoder="dcs", k=3, rho=0.3)]
    assert diverse == [oracle.branches(f, 5, END, k=3, rho=0.3) for f in forwards]


def test_another_encoder_decoder_takes_the_plain_path():
    assert not takes_fast_path(tiny.seq2seq("mt5"))


def test_bart_learns_with_every_decoder_and_is_saved_as_a_plain_folder(tmp_path):
    samples = tiny.samples()
    train(tiny.recipe({"family": "bart"}, beta=0.1, epochs=40), samples, tmp_path)
    sources, targets = [s.source for s in samples[:3]], [s.target for s in samples[:3]]
    for decoder in set(tiny.DECODERS) - {"tks"}:
        assert drg.load(tmp_path).generate(sources, decoder=decoder) == targets
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    prompt = [tokenizer.cls_token_id, *tokenizer.encode(sources[2]), tokenizer.sep_token_id]
    model = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    (output,) = model.generate(torch.tensor([prompt]), max_new_tokens=20)
    assert tokenizer.decode(output, skip_special_tokens=True).strip() == targets[2]
