"""Models and data small enough to run in milliseconds."""

import random

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from drg.data.samples import Sample
from drg.decoding import Decoder
from drg.settings import Recipe

VOCABULARY = 24
END = 5
DECODERS = sorted(Decoder.registered().keys() - {"consensus"})  # those that write tokens


def causal_lm(kind="gpt2", seed=0, **options):
    """Random weights, large enough that the next token depends on the whole context."""
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    if kind != "gpt2":
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
    markers = {"bos_token_id": 1, "eos_token_id": END, "pad_token_id": None}
    config = AutoConfig.for_model(
        kind, vocab_size=VOCABULARY, initializer_range=0.3, **sizes | markers | options
    )
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config).eval()


def seq2seq(kind, **options):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    if kind == "bart":
        sizes |= {"decoder_layers": 3, "decoder_attention_heads": 2, "init_std": 0.4, "dropout": 0}
        sizes |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "bos_token_id": 1}
    else:
        sizes = {"d_model": 32, "num_layers": 2, "num_decoder_layers": 3, "num_heads": 4}
        sizes |= {"d_kv": 6, "d_ff": 48, "dropout_rate": 0, "initializer_factor": 2.0}
    markers = {"decoder_start_token_id": 2, "eos_token_id": END, "pad_token_id": 0}
    config = AutoConfig.for_model(kind, vocab_size=VOCABULARY, **sizes | markers | options)
    torch.manual_seed(0)
    model = AutoModelForSeq2SeqLM.from_config(config).eval()
    if kind == "bart":
        model.final_logits_bias.normal_()
    return model


def prompts(count, seed=0, longest=14):
    rng = random.Random(seed)
    return [rng.choices(range(VOCABULARY), k=rng.randint(1, longest)) for _ in range(count)]


def samples(count=48):
    """A task that a one-layer model learns in a few steps."""
    findings = {
        "heart is enlarged": "Cardiomegaly.",
        "lungs are clear": "No acute disease.",
        "blunted left angle": "Small left effusion, 1.5 cm.",
    }
    pairs = list(findings.items())
    return [Sample(str(i), *pairs[i % len(pairs)]) for i in range(count)]


def recipe(model=(), **train):
    return Recipe.build(
        {"layers": 1, "width": 32, "heads": 2, **dict(model)},
        {"epochs": 2, "lr": 1e-2, "batch_size": 8, **train},
    )
