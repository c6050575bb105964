"""The GPU's way of decoding, run on the CPU: fixed shapes, masks, and replayed steps."""

import pytest
import torch

from drg import graphs
from drg.decoding import nucleus
from drg.decoding.batches import decode_all
from drg.decoding.engine import STRIDE
from drg.decoding.workspace import Workspace
from tests.drg import tiny
from tests.drg.decoding.families import FAMILIES, predictor, prompts, rules
from tests.drg.replay import Recorder, traced

CPU = torch.device("cpu")
every_decoder = pytest.mark.parametrize("decoder", tiny.DECODERS)


class Counting(Recorder):
    """Keeps each captured step's operations, and counts the replays."""

    def __init__(self):
        self.captured, self.replays = [], 0

    def capture(self, step):
        replay = super().capture(step)
        self.captured.append(replay.__self__.operations)

        def counted():
            self.replays += 1
            replay()

        return counted


@pytest.fixture
def backend():
    counting = Counting()
    with graphs.using(lambda: counting):
        yield counting


@every_decoder
@pytest.mark.parametrize("family", FAMILIES)
def test_replayed_steps_write_what_the_cpu_writes(family, decoder):
    job = prompts(6), rules(decoder, trigram_penalty=1, min_new_tokens=3)
    expected = decode_all(predictor(family), *job)
    with graphs.using(lambda: counting):
        counting = Counting()
        assert decode_all(predictor(family), *job) == expected
    assert counting.replays > 0


@every_decoder
def test_rows_leave_and_the_reach_grows_between_graphs(decoder):
    job = prompts(70), rules(decoder, steps=40, length_bonus=0.3)
    expected = decode_all(predictor("gpt2"), *job)
    with graphs.using(lambda: counting):
        counting = Counting()
        assert decode_all(predictor("gpt2"), *job) == expected
    assert 1 < len(counting.captured) <= 5


@pytest.mark.parametrize("decoder", ["beam", "dcs", "ns"])
@pytest.mark.parametrize("family", ["qwen2", "t5", "xlinear"])
def test_a_replay_equals_the_eager_step_in_bfloat16(family, decoder):
    outputs = []
    for kind in (graphs.Eager, Recorder):
        with graphs.using(kind):
            outputs.append(
                decode_all(predictor(family, torch.bfloat16), prompts(4), rules(decoder))
            )
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("decoder", ["beam", "dcs", "mbr"])
@pytest.mark.parametrize("family", ["gpt2", "bart", "topdown", "ensemble"])
def test_the_next_batch_replays_the_first_ones_graphs(family, decoder):
    batches, settings = (prompts(3), prompts(3, seed=1)), rules(decoder, ends=())
    expected = [decode_all(predictor(family), batch, settings) for batch in batches]
    with graphs.using(lambda: counting):
        counting, model, workspace = Counting(), predictor(family), Workspace(CPU)
        assert [decode_all(model, batch, settings, workspace) for batch in batches] == expected
    assert len(counting.captured) == 1


@every_decoder
@pytest.mark.parametrize("family", ["llama", "t5", "xlinear"])
def test_the_host_waits_once_in_eight_tokens(family, decoder):
    def waits(steps):
        with graphs.using(graphs.Eager):
            model = predictor(family)
            with traced() as trace:
                decode_all(model, prompts(2), rules(decoder, steps, ends=(), trigram_penalty=1))
        return len(trace.waits)

    assert STRIDE == 8
    assert waits(17) - waits(9) == 1


@pytest.mark.parametrize(
    ("family", "decoder", "most"),
    [("gpt2", "gs", 80), ("gpt2", "beam", 105), ("gpt2", "dcs", 190), ("bart", "gs", 140)],
)
def test_a_step_has_few_operations(backend, family, decoder, most):
    decode_all(predictor(family), prompts(2), rules(decoder, steps=4, ends=()))
    (operations,) = backend.captured
    assert len(operations) <= most


def test_a_nucleus_wider_than_a_static_step_sorts_is_drawn_again(monkeypatch):
    job = prompts(12), rules("ns", steps=4)
    expected = decode_all(predictor("gpt2"), *job)
    monkeypatch.setattr(nucleus, "STATIC_NUCLEUS", 7)
    with graphs.using(Recorder):
        assert decode_all(predictor("gpt2"), *job) == expected


def test_a_failed_capture_only_costs_time(monkeypatch):
    class Failing(Recorder):
        def capture(self, step):
            raise RuntimeError("not permitted while capturing")

    job = prompts(4), rules("dcs")
    expected = decode_all(predictor("bart"), *job)
    monkeypatch.setattr(graphs, "_failures", {})
    with graphs.using(Failing), pytest.warns(graphs.EagerWarning, match="decoding step"):
        assert decode_all(predictor("bart"), *job) == expected


def test_t5s_bias_has_the_contiguous_keys_that_fused_attention_needs():
    bias = predictor("t5").trunk.source_bias(torch.zeros(3, 1, 1, 8))
    assert bias.shape == (3, 4, 8, 8)
    assert bias.stride(-1) == 1
