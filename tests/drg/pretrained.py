"""Folders of tiny random models that stand in for those of the hub."""

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from drg.models import tokenization
from drg.settings import Recipe
from tests.drg import tiny

CHAT = (
    "<s>system\nYou help a radiologist to write short reports.</turn>"
    "{% for message in messages %}<s>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}{{ part.text or '<image>' }}{% endfor %}{% endif %}"
    "</turn>{% endfor %}{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


def tokenizer(chat=None):
    backend = tokenization.learn([*tokenization.texts_of(tiny.samples()), CHAT, CHAT], 400)
    backend.pre_tokenizer.add_prefix_space = False
    backend.add_special_tokens(["<s>", "</s>", "</turn>", "<image>"])
    markers = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "[PAD]"}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, chat_template=chat, **markers
    )


def _config(kind, words, **options):
    sizes = SIZES | {"intermediate_size": 48, "initializer_range": 0.2, "num_key_value_heads": 2}
    if kind == "t5":
        sizes = {"d_model": 32, "num_layers": 2, "num_heads": 4, "d_kv": 8, "d_ff": 48}
    if kind in ("bart", "pegasus"):
        sizes = SIZES | {"decoder_layers": 1, "decoder_attention_heads": 2, "init_std": 0.2}
        sizes |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
    markers = {"bos_token_id": words.bos_token_id, "eos_token_id": words.eos_token_id}
    markers |= {"pad_token_id": 0, "decoder_start_token_id": 0}
    markers |= {"bos_token_id": None} if kind == "t5" else {}
    return AutoConfig.for_model(kind, vocab_size=len(words), **sizes | markers | options)


def language_model(folder, kind="llama", chat=CHAT, **options):
    words = tokenizer(chat)
    config = _config(kind, words, **options)
    auto = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    torch.manual_seed(0)
    auto.from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def vision_language_model(folder):
    words = tokenizer()
    vision = transformers.CLIPVisionConfig(
        image_size=32, patch_size=16, intermediate_size=32, **SIZES
    )
    config = transformers.LlavaConfig(
        vision_config=vision,
        text_config=_config("llama", words),
        image_token_index=words.convert_tokens_to_ids("<image>"),
    )
    torch.manual_seed(0)
    transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    transformers.LlavaProcessor(
        images,
        words,
        patch_size=16,
        chat_template=CHAT,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
    ).save_pretrained(folder)
    return str(folder)


def recipe(folder, model=(), **train):
    usual = {"epochs": 1, "lr": 1e-2, "batch_size": 8, "precision": "float32"}
    return Recipe.build({"pretrained": str(folder), **dict(model)}, usual | train).pinned()
