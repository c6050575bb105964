"""The CPU's compiled loops and the GPU's masks, against attention written out row by row."""

import pytest
import torch

from drg import graphs
from drg.decoding.batches import decode_all
from drg.decoding.cache import Cache
from drg.decoding.session import Paths
from drg.decoding.workspace import Workspace
from drg.models.frozen import FrozenLinear
from drg.models.text.sessions import CausalSession
from tests.drg.decoding.families import predictor, prompts, rules
from tests.drg.replay import Recorder

LENGTHS, START, WIDTH, DEPTH, PROBES = [9, 4], 16, 3, 5, 2


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 5e-2)])
@pytest.mark.parametrize("size", [6, 32])
def test_a_probe_attends_to_its_prompt_its_ancestors_and_itself(size, dtype, tolerance, static):
    torch.manual_seed(0)
    workspace = Workspace(torch.device("cpu"))
    workspace.static = static
    cache = Cache(workspace, 1, LENGTHS, START, WIDTH * (DEPTH + PROBES))
    cache.fill(0, 0, *torch.zeros(2, 2, 2, 9, size, dtype=dtype))
    cache.stored.normal_()
    rows, ancestors = torch.tensor([5, 0, 4]), torch.randint(WIDTH, (6, DEPTH + 1))
    ended, depth = torch.zeros(6, dtype=torch.bool), torch.tensor([DEPTH])
    paths = Paths(rows, rows // WIDTH, rows % WIDTH, WIDTH, ancestors, ended, depth, DEPTH + 1)
    query = (4 * torch.randn(3, 4, PROBES, size)).to(dtype)
    new, bias = torch.randn(2, 3, 2, PROBES, size).to(dtype), torch.randn(4, 48).to(dtype)

    view = cache.view(paths, PROBES, bias)
    view.write(0, *new)
    mixed = view.attend(0, query, size**-0.5).float()

    for at, row in enumerate(rows.tolist()):
        written = START + WIDTH * torch.arange(DEPTH) + ancestors[row, :DEPTH]
        columns = [*range(LENGTHS[row // WIDTH]), *written.tolist()]
        seen = cache.stored[0, :, row // WIDTH][:, :, columns]
        for probe in range(PROBES):
            both = torch.cat([seen, new[:, at, :, probe, None]], 2).float()
            keys, values = both.repeat_interleave(2, 1)  # two query heads share each
            own = START + WIDTH * DEPTH + row % WIDTH * PROBES + probe
            scores = query[at, :, probe, None].float() @ keys.mT * size**-0.5
            weights = (scores + bias[:, None, [*columns, own]]).softmax(2)
            slow = (weights @ values)[:, 0]
            torch.testing.assert_close(mixed[at, probe], slow, atol=tolerance, rtol=0)


@pytest.mark.parametrize("decoder", ["beam", "dcs", "mbr"])
def test_no_step_copies_as_much_as_a_layers_keys(decoder):
    class Keeping(Recorder):
        def capture(self, step):
            replay = super().capture(step)
            made = (x for _, _, results in replay.__self__.operations for x in results)
            sizes.extend(x.nbytes for x in made if x is not None)
            return replay

    sizes = []
    with graphs.using(Keeping):
        workspace = Workspace(torch.device("cpu"))
        decode_all(predictor("gpt2"), prompts(2), rules(decoder, 32, ends=()), workspace)
    keys = max(workspace._tensors, key=torch.numel)[0, 0]
    assert 0 < max(sizes) < keys.nbytes


@pytest.mark.parametrize("decoder", ["gs", "beam", "dcs"])
def test_batches_side_by_side_change_neither_outputs_nor_threads(decoder, monkeypatch):
    job, before, threads = (prompts(150), rules(decoder, 6)), torch.get_num_threads(), []
    select = CausalSession.select
    try:
        torch.set_num_threads(1)
        alone = decode_all(predictor("gpt2"), *job)
        monkeypatch.setattr(
            CausalSession,
            "select",
            lambda *a: threads.append(torch.get_num_threads()) or select(*a),
        )
        torch.set_num_threads(2)
        assert decode_all(predictor("gpt2"), *job) == alone
        assert (set(threads), torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("gelu", ["none", "tanh"])
def test_a_fused_gelu_is_torchs(gelu):
    weight, bias, x = torch.randn(32, 16), torch.randn(32), torch.randn(5, 16)
    expected = torch.nn.functional.gelu(x @ weight.T + bias, approximate=gelu)
    layer = FrozenLinear(lambda: (weight, bias), torch.float32, gelu)
    torch.testing.assert_close(layer(x), expected, atol=2e-5, rtol=1e-5)
