"""GPT-2 from scratch, as in the CLpCE paper's code."""

from typing import TYPE_CHECKING

from drg.models.families.text import Transformer

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

    from drg.models.vocabulary import Vocabulary


class Gpt2(Transformer, name="gpt2"):
    def configure(self, vocabulary: "Vocabulary") -> "PreTrainedConfig":
        # The exact GELU, which is five times faster on a CPU than GPT-2's approximation of it.
        return self.config("gpt2", vocabulary, activation_function="gelu")
