"""The networks that are trained from scratch."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from drg.models.text.model import TextModel
from drg.models.vocabulary import Vocabulary
from drg.settings import ModelSettings


def _config(
    kind: str, settings: ModelSettings, vocabulary: Vocabulary, **options: Any
) -> PreTrainedConfig:
    config: PreTrainedConfig = AutoConfig.for_model(
        kind,
        vocab_size=len(vocabulary),
        hidden_size=settings.width,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        max_position_embeddings=sum(settings.limits) + 3,
        bos_token_id=vocabulary.opening,
        eos_token_id=vocabulary.end,
        **options,
    )
    return config


class Gpt2(TextModel):
    @staticmethod
    def configure(settings: ModelSettings, vocabulary: Vocabulary) -> PreTrainedConfig:
        # The exact GELU, which is five times faster on a CPU than GPT-2's approximation of it.
        return _config("gpt2", settings, vocabulary, activation_function="gelu")


class Bart(TextModel):
    @staticmethod
    def configure(settings: ModelSettings, vocabulary: Vocabulary) -> PreTrainedConfig:
        return _config(
            "bart",
            settings,
            vocabulary,
            decoder_layers=settings.layers,
            decoder_attention_heads=settings.heads,
            encoder_ffn_dim=4 * settings.width,
            decoder_ffn_dim=4 * settings.width,
            pad_token_id=vocabulary.padding,
            decoder_start_token_id=vocabulary.opening,
            forced_eos_token_id=None,
        )
