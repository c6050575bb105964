"""A tiny predictor of every kind, all of which read the same prompts."""

import torch

from drg.decoding import Decoder
from drg.decoding.ensemble import EnsemblePredictor
from drg.decoding.search import Rules
from drg.models.families import XLinear
from drg.models.frozen import freeze
from drg.models.image.session import ImagePredictor
from drg.models.image.topdown import TopDownNetwork
from drg.models.image.xlinear import XLinearNetwork
from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.sessions import TextPredictor
from drg.models.text.trunk import Trunk
from tests.drg import tiny
from tests.drg.tiny import END

_NETWORKS = {"xlinear": XLinearNetwork, "topdown": TopDownNetwork}
FAMILIES = ("gpt2", "qwen2", "bart", "t5", *_NETWORKS, "ensemble")


def prompts(count, seed=0):
    return [tuple(prompt) for prompt in tiny.prompts(count, seed)]


def rules(decoder, steps=12, ends=(END,), **settings):
    sizes = {"k": 3, "beam_size": 3, "draws": 4, "rho": 0.3, "top_p": 0.9}
    return Rules(Decoder.build(dict(decoder=decoder, **sizes | settings)), steps, ends, banned=(0,))


def _maps(prompts):
    seeds = (torch.Generator().manual_seed(hash(prompt) % 2**32) for prompt in prompts)
    return torch.stack([torch.randn(7, 12, generator=seed) for seed in seeds])


def predictor(family, dtype=torch.float32, device="cpu"):
    if family == "ensemble":
        models = (tiny.causal_lm(seed=seed).to(device) for seed in (0, 1))
        return EnsemblePredictor([TextPredictor(Trunk(model, dtype)) for model in models])
    if family in ("bart", "t5"):
        return TextPredictor(Seq2SeqTrunk(tiny.seq2seq(family).to(device), dtype))
    if family not in _NETWORKS:
        return TextPredictor(Trunk(tiny.causal_lm(family).to(device), dtype))
    torch.manual_seed(1)
    settings = XLinear(width=16, heads=2, layers=1, dropout=0)
    network = _NETWORKS[family](settings, 12, tiny.VOCABULARY).to(device)
    for parameter in network.parameters():
        parameter.data *= 2
    freeze(network, dtype)
    return ImagePredictor(network, _maps, 1)
