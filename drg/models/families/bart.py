"""BART from scratch, with `layers` in the encoder and as many in the decoder."""

from typing import TYPE_CHECKING

from drg.models.families.text import Transformer

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

    from drg.models.vocabulary import Vocabulary


class Bart(Transformer, name="bart"):
    has_encoder = True

    def configure(self, vocabulary: "Vocabulary") -> "PreTrainedConfig":
        return self.config(
            "bart",
            vocabulary,
            decoder_layers=self.layers,
            decoder_attention_heads=self.heads,
            encoder_ffn_dim=4 * self.width,
            decoder_ffn_dim=4 * self.width,
            pad_token_id=vocabulary.padding,
            decoder_start_token_id=vocabulary.opening,
            forced_eos_token_id=None,
        )
