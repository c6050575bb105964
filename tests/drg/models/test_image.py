import pytest
import torch
from torch.nn import functional

import drg
from drg.decoding import Decoder, Greedy
from drg.decoding.ancestral import draw
from drg.decoding.batches import decode_all
from drg.decoding.search import Rules
from drg.models.families import XLinear
from drg.models.features import FeatureCache
from drg.models.image.session import ImagePredictor
from drg.models.image.topdown import TopDownNetwork
from drg.models.image.xlinear import Block, XLinearNetwork
from drg.settings import Recipe
from drg.training.run import train
from drg.training.teacher import TeacherForcing, own_share
from tests.drg import pictures, tiny
from tests.drg.decoding import oracle
from tests.drg.tiny import END

MAPS = torch.randn(5, 7, 12, generator=torch.Generator().manual_seed(0))
PROMPTS = [(i,) for i in range(5)]
OPENING = 1
SMALL = XLinear(width=16, heads=2, layers=2, dropout=0)


def maps(prompts):
    return MAPS[[index for (index,) in prompts]]


def count(*modules):
    return sum(p.numel() for module in modules for p in module.parameters())


@pytest.fixture(params=[XLinearNetwork, TopDownNetwork])
def network(request):
    torch.manual_seed(1)
    network = request.param(SMALL, 12, tiny.VOCABULARY)
    for parameter in network.parameters():
        parameter.data *= 2
    return network


def slow_forward(network, index):
    def forward(output):
        memory = network.encode(MAPS[index : index + 1])
        state, states = network.start(memory), []
        for token in [OPENING, *output]:
            hidden, state = network.step(network.words(torch.tensor([[token]])), memory, state)
            states.append(hidden[0, 0])
        return network.logits(states[-1]).log_softmax(0), torch.stack(states)

    return forward


def slow_log_prob(network, index, output):
    forward = slow_forward(network, index)
    return sum(forward(output[:at])[0][token] for at, token in enumerate(output))


def assert_same_gradients(network, ours, slow):
    torch.testing.assert_close(ours, slow, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(x, list(network.parameters())) for x in (ours, slow)]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=2e-3)


def test_the_papers_parameter_counts():
    settings = Recipe.build({"family": "xlinear"}, {}).model
    with torch.device("meta"):
        network = XLinearNetwork(settings, 4096, 760)
    assert count(network.block) == 4_223_233
    assert count(network.project, network.encoder) == 34_735_108


def test_the_block_follows_its_equations():
    block = Block(SMALL)
    query, regions = torch.randn(16), torch.randn(7, 16)

    def project(layer, z):
        celu = functional.celu(layer.linear[0](z), 1.3).view(-1, 16)
        return functional.group_norm(celu, 2, layer.gain.flatten(), layer.shift.flatten())

    q, u = project(block.query, query), project(block.gate, query)
    k, v = project(block.key, regions), project(block.value, regions)
    heads = []
    for head in (slice(0, 8), slice(8, 16)):
        joint = block.joint(q[:, head] * k[:, head]).relu()
        spatial, channel = block.spatial(joint).softmax(0), block.channel(joint.mean(0)).sigmoid()
        heads.append(u[0, head] * channel * (spatial * v[:, head]).sum(0))
    ours = block(query[None, None], *block.remember(regions[None]))
    torch.testing.assert_close(ours[0, 0], torch.cat(heads))


@torch.no_grad()
def test_decoders_follow_their_equations(network):
    def ours(**settings):
        rules = Rules(Decoder.build(settings), 6, (END,))
        return [
            o.branches for o in decode_all(ImagePredictor(network, maps, OPENING), PROMPTS, rules)
        ]

    slow = [slow_forward(network, index) for index in range(5)]
    assert ours(trigram_penalty=2) == [[oracle.greedy(f, 6, END, 2)] for f in slow]
    assert [b[0] for b in ours(decoder="beam")] == [oracle.beam(f, 6, END, 2) for f in slow]
    assert ours(decoder="dcs", k=3, rho=0.3) == [
        oracle.branches(f, 6, END, k=3, rho=0.3) for f in slow
    ]


def test_teacher_forcing_has_the_gradients_of_a_plain_loop(network):
    targets = [[*ids, END] for ids in tiny.prompts(5, longest=5)]
    objective = TeacherForcing(network, maps, PROMPTS, targets, OPENING)
    total = sum(slow_log_prob(network, index, target) for index, target in enumerate(targets))
    ours = objective.loss(objective.batch(range(5), 1))[0]
    assert_same_gradients(network, ours, -total / sum(map(len, targets)))
    assert objective.loss(objective.batch(range(5), 60))[0] != ours


def test_draws_carry_the_gradients_of_their_log_probabilities(network):
    rules = Rules(Greedy(), 5, (END,))
    network.head.bias.data[END] += 4
    outputs, log_probs = draw(ImagePredictor(network, maps, OPENING), PROMPTS[:3], rules, 4)
    slow = torch.stack([slow_log_prob(network, i // 4, output) for i, output in enumerate(outputs)])
    assert len(set(map(len, outputs))) > 1
    weights = torch.linspace(-1, 1, 12)
    assert_same_gradients(network, weights @ log_probs, weights @ slow)


def test_scheduled_sampling_rises_every_five_epochs():
    assert [own_share(e) for e in (1, 10, 11, 16, 56, 99)] == [0, 0, 0.05, 0.1, 0.5, 0.5]


@pytest.mark.parametrize("family", ["xlinear", "topdown"])
def test_a_trained_model_reads_its_images(tmp_path, family):
    model = {"family": family, "backbone": pictures.backbone(tmp_path / "net"), "width": 32}
    settings = {"epochs": 50, "lr": 2e-2, "scst_epochs": 1, "scst_batch_size": 8}
    recipe = Recipe.build(model | {"layers": 1, "heads": 2, "dropout": 0.1}, settings).pinned()
    samples = pictures.studies(tmp_path)
    cache = FeatureCache(tmp_path / "cache", recipe.model.backbone, recipe.model.revision)
    cache.ensure(samples)
    train(recipe.base(), samples, tmp_path / "base", features=cache)
    result = train(recipe, samples, tmp_path / "scst", base=tmp_path / "base", features=cache)
    assert result.curve[-1].parts["baseline"] > 5
    generator = drg.load(tmp_path / "scst")
    paths = [samples[0].images[0].path, *([i.path for i in s.images] for s in samples[1:3])]
    assert generator.generate(paths, decoder="beam") == list(pictures.REPORTS.values())
    for decoder in tiny.DECODERS:
        settings = Decoder.build({"decoder": decoder})
        assert all(generator.run(samples, settings, cache).outputs)
