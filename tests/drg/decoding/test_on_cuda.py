"""Decoding on a GPU against the CPU. Run these with `pytest -m cuda`."""

import warnings

import pytest
import torch

from drg import graphs
from drg.decoding.batches import decode_all
from drg.decoding.workspace import Workspace
from tests.drg import tiny
from tests.drg.decoding.families import FAMILIES, predictor, prompts, rules

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("error::drg.graphs.EagerWarning")]
every_decoder = pytest.mark.parametrize("decoder", tiny.DECODERS)
every_family = pytest.mark.parametrize("family", FAMILIES)


def differing(ours, theirs):
    return sum(a != b for a, b in zip(ours, theirs, strict=True))


@every_decoder
@every_family
def test_the_gpu_decodes_as_the_cpu_does(family, decoder):
    job = prompts(80), rules(decoder, steps=40, trigram_penalty=1, min_new_tokens=3)
    on_gpu = decode_all(predictor(family, device="cuda"), *job)
    assert differing(on_gpu, decode_all(predictor(family), *job)) <= 2
    assert not graphs.failures()


@pytest.mark.parametrize("decoder", ["beam", "dcs", "ns"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@every_family
def test_graphs_equal_eager_steps_in_half_precision(family, dtype, decoder):
    model, workspace = predictor(family, dtype, "cuda"), Workspace(torch.device("cuda"))
    batches = [prompts(8, seed) for seed in range(3)]
    graphed = [decode_all(model, batch, rules(decoder), workspace) for batch in batches]
    with graphs.using(graphs.Eager):
        eager = [decode_all(model, batch, rules(decoder)) for batch in batches]
    assert sum(map(differing, graphed, eager)) <= 2


@every_decoder
@pytest.mark.parametrize("family", ["gpt2", "t5", "xlinear"])
def test_the_host_waits_once_in_eight_tokens(family, decoder):
    model = predictor(family, device="cuda")

    def waits(steps):
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                decode_all(model, prompts(1), rules(decoder, steps, ends=()))
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return sum("synchronizing" in str(warning.message) for warning in caught)

    assert waits(81) - waits(17) <= 64 / 8
