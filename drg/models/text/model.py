"""The text families: a network from scratch, or any pretrained one that can be run."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    PreTrainedConfig,
    PreTrainedModel,
)

from drg.data.samples import Sample
from drg.decoding.ancestral import draw
from drg.decoding.search import Rules
from drg.decoding.session import Prompt
from drg.models.base import ReportModel
from drg.models.kernels import without_gradients
from drg.models.pretrained import load_pretrained, quietly
from drg.models.text.cache import CausalRunner
from drg.models.text.likelihood import sequence_log_probs
from drg.models.text.memory import Seq2SeqRunner
from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.support import require_supported
from drg.models.text.trunk import Trunk
from drg.models.vocabulary import Vocabulary
from drg.settings import DecodeSettings, ModelSettings

# The names under which architectures keep their dropout rates.
_DROPOUTS = (
    *("resid_pdrop", "embd_pdrop", "attn_pdrop"),
    *("attention_dropout", "hidden_dropout", "dropout", "dropout_rate"),
)


class TextModel(ReportModel):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary, lm: PreTrainedModel):
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        self.lm = lm
        self.outputs = lm.config.vocab_size
        if lm.config.is_encoder_decoder:
            self._before, self._after = vocabulary.encoder_frame()
        else:
            require_supported(lm)
            self._before, self._after = [vocabulary.opening], vocabulary.cue
        longest = len(self._before) + settings.max_source_tokens + len(self._after)
        self._room = self.runner(None).trunk.room(longest)

    @staticmethod
    @abstractmethod
    def configure(settings: ModelSettings, vocabulary: Vocabulary) -> PreTrainedConfig:
        """The family's network, for training from scratch."""

    @classmethod
    def create(cls, settings: ModelSettings, samples: Sequence[Sample], features: object) -> Self:
        if settings.pretrained is None:
            texts = [text for sample in samples for text in (sample.source, sample.target)]
            vocabulary = Vocabulary.learn(texts, settings.vocab_size)
            config = cls.configure(settings, vocabulary)
            _set_dropout(config, settings.dropout)
            return cls(settings, vocabulary, _auto(config).from_config(config))
        name, revision = settings.pretrained, settings.revision
        lm = load_pretrained(_auto, name, revision, lambda c: _set_dropout(c, settings.dropout))
        model = cls(settings, Vocabulary.load(name, revision), lm)
        if (excess := settings.max_target_tokens + 1 - model._room) > 0:
            raise settings.error(
                "max_source_tokens",
                f"and max_target_tokens exceed what {name} can attend to; lower them by {excess}",
            )
        return model

    @classmethod
    def load(cls, name: str | Path, settings: ModelSettings) -> Self:
        lm = load_pretrained(_auto, name, None)
        return cls(settings, Vocabulary.load(name), lm)

    def save(self, folder: Path) -> None:
        with quietly():
            self.lm.save_pretrained(folder)
        self.vocabulary.save(folder)

    def prompts(self, samples: Sequence[Sample], features: object) -> tuple[list[Prompt], int]:
        sources = [sample.source for sample in samples]
        encoded, cut = self.vocabulary.encode_up_to(sources, self.settings.max_source_tokens)
        return [(*self._before, *ids, *self._after) for ids in encoded], cut

    def rules(self, settings: DecodeSettings) -> Rules:
        rules = super().rules(settings)
        if rules.steps > self._room:
            raise settings.error("max_new_tokens", f"must be at most {self._room} for this model")
        return rules

    def runner(self, dtype: torch.dtype | None) -> CausalRunner | Seq2SeqRunner:
        if self.lm.config.is_encoder_decoder:
            return Seq2SeqRunner(Seq2SeqTrunk(self.lm, dtype).eval())
        return CausalRunner(Trunk(self.lm, dtype).eval())

    def rollouts(
        self, prompts: list[Prompt], rules: Rules, count: int
    ) -> tuple[list[list[int]], Tensor]:
        # The cache takes no gradients, so a second pass scores the draws. Both go without
        # dropout: with two different masks, the gradient would be that of another policy.
        runner = self.runner(None)
        with without_gradients():
            outputs, _ = draw(runner, prompts, rules, count)
        repeated = [prompt for prompt in prompts for _ in range(count)]
        return outputs, sequence_log_probs(runner.trunk, repeated, outputs, rules.banned)


def _auto(config: PreTrainedConfig) -> Any:
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


def _set_dropout(config: PreTrainedConfig, rate: float) -> None:
    config.update({key: rate for key in _DROPOUTS if hasattr(config, key)})
