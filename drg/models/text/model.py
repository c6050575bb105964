"""The text families: a network from scratch, or any pretrained one that can be run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import (
    PreTrainedConfig,
    PreTrainedModel,
)

from drg.data.samples import Sample
from drg.decoding import Decoder
from drg.decoding.ancestral import draw
from drg.decoding.engine import inference
from drg.decoding.search import Rules
from drg.decoding.session import Predictor, Prompt
from drg.decoding.workspace import Workspace
from drg.models.base import Policy, ReportModel
from drg.models.families import Pretrained, TextFamily, Transformer
from drg.models.limits import Capacity, fitted
from drg.models.pretrained import load_pretrained, save_pretrained
from drg.models.text.likelihood import sequence_log_probs
from drg.models.text.seq2seq import Seq2SeqTrunk
from drg.models.text.sessions import TextPredictor
from drg.models.text.support import require_supported
from drg.models.text.trunk import Trunk
from drg.models.tokenization import texts_of
from drg.models.vocabulary import Vocabulary

# The names under which architectures keep their dropout rates.
_DROPOUTS = (
    *("resid_pdrop", "embd_pdrop", "attn_pdrop"),
    *("attention_dropout", "hidden_dropout", "dropout", "dropout_rate"),
)


class TextModel(ReportModel):
    settings: TextFamily

    def __init__(self, settings: TextFamily, vocabulary: Vocabulary, lm: PreTrainedModel):
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        self.lm = lm
        self.outputs = lm.config.vocab_size
        if not lm.config.is_encoder_decoder:
            require_supported(lm)
        self._before, self._after = vocabulary.frame(lm.config.is_encoder_decoder)
        longest = len(self._before) + settings.limits.source + len(self._after)
        self._room = self.predictor(None).trunk.room(longest)

    @classmethod
    def from_scratch(cls, settings: Transformer, samples: Sequence[Sample]) -> Self:
        vocabulary = Vocabulary.learn(texts_of(samples), settings.vocab_size)
        settings = fitted(settings, vocabulary, samples, Capacity())
        config = settings.configure(vocabulary)
        _set_dropout(config, settings.dropout)
        kind = settings.architecture(config)
        # An Auto class has no constructor.
        return cls(settings, vocabulary, getattr(kind, "from_config", kind)(config))

    @classmethod
    def from_pretrained(cls, settings: Pretrained, samples: Sequence[Sample]) -> Self:
        name, revision, rate = str(settings.pretrained), settings.revision, settings.dropout
        lm = load_pretrained(settings.architecture, name, revision, lambda c: _set_dropout(c, rate))
        stock = Vocabulary.load(name, revision)
        vocabulary = stock.covering(texts_of(samples))
        if len(vocabulary) > len(stock):
            _add_embeddings(lm, range(len(stock), len(vocabulary)))
        settings = fitted(settings, vocabulary, samples, Capacity.of(lm.config, vocabulary))
        return cls(settings, vocabulary, lm)

    @classmethod
    def load(cls, name: str | Path, settings: TextFamily) -> Self:
        lm, vocabulary = load_pretrained(settings.architecture, name, None), Vocabulary.load(name)
        if settings.max_source_tokens is None:
            # A model from elsewhere. A causal one keeps half of its positions for the output.
            capacity = Capacity.of(lm.config, vocabulary)
            limit = min(capacity.source, capacity.both // 2)
            settings = replace(settings, max_source_tokens=limit)
        return cls(settings, vocabulary, lm)

    def save(self, folder: Path) -> None:
        save_pretrained(self.lm, folder)
        self.vocabulary.save(folder)

    def prompts(self, samples: Sequence[Sample], features: object) -> tuple[list[Prompt], int]:
        sources = [sample.source for sample in samples]
        encoded, cut = self.vocabulary.encode_up_to(sources, self.settings.limits.source)
        return [(*self._before, *ids, *self._after) for ids in encoded], cut

    def rules(self, decoder: Decoder) -> Rules:
        rules = super().rules(decoder)
        if rules.steps > self._room:
            raise decoder.error("max_new_tokens", f"must be at most {self._room} for this model")
        return rules

    def predictor(self, dtype: torch.dtype | None) -> TextPredictor:
        kind = Seq2SeqTrunk if self.lm.config.is_encoder_decoder else Trunk
        return TextPredictor(kind(self.lm, dtype).eval())

    def policy(self, frozen: Predictor, rules: Rules, count: int) -> Policy:
        # The cache takes no gradients, so a second pass scores the draws. Both go without
        # dropout: with two different masks, the gradient would be that of another policy.
        trunk, workspace = self.predictor(None).trunk, Workspace(self.device)

        def rollouts(prompts: list[Prompt]) -> tuple[list[list[int]], Tensor]:
            with inference(self.device):
                outputs, _ = draw(frozen, prompts, rules, count, workspace)
            repeated = [prompt for prompt in prompts for _ in range(count)]
            return outputs, sequence_log_probs(trunk, repeated, outputs, rules.banned)

        return rollouts


def _set_dropout(config: PreTrainedConfig, rate: float) -> None:
    config.update({key: rate for key in _DROPOUTS if hasattr(config, key)})


@torch.no_grad()
def _add_embeddings(lm: PreTrainedModel, new: range) -> None:
    """Draw new tokens' rows like the known ones. Tuning is too short to tell equal rows apart."""
    if new.stop > lm.config.vocab_size:
        lm.resize_token_embeddings(new.stop, mean_resizing=False)
    layers: list[Any] = [lm.get_input_embeddings(), lm.get_output_embeddings()]
    for rows in dict.fromkeys(layer.weight for layer in layers):
        std, mean = torch.std_mean(rows[: new.start], 0)
        rows[new.start : new.stop] = mean + std * torch.randn(len(new), len(mean))
