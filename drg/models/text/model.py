"""The text families: a network from scratch, or any pretrained one that can be run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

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
from drg.errors import InputError
from drg.hub import revision_of
from drg.models.base import Policy, ReportModel
from drg.models.features import FeatureCache
from drg.models.limits import Capacity, fitted
from drg.models.neighbours import Examples
from drg.models.text.likelihood import sequence_log_probs
from drg.models.text.plain_sessions import PlainPredictor
from drg.models.text.prompting import Prompter, capacity_of
from drg.models.text.regions import Regions
from drg.models.text.sessions import TextPredictor
from drg.models.text.support import predictor_of, takes_fast_path
from drg.models.text.vision import Viewer
from drg.models.tokenization import texts_of
from drg.models.vocabulary import Vocabulary
from drg.pretrained import load_pretrained, save_pretrained

if TYPE_CHECKING:
    from drg.models.families import Pretrained, TextFamily, Transformer

# The names under which architectures keep their dropout rates.
_DROPOUTS = (
    *("resid_pdrop", "embd_pdrop", "attn_pdrop"),
    *("attention_dropout", "hidden_dropout", "dropout", "dropout_rate"),
)


class TextModel(ReportModel):
    settings: TextFamily

    def __init__(
        self,
        settings: TextFamily,
        vocabulary: Vocabulary,
        lm: PreTrainedModel,
        examples: Examples | None = None,
        viewer: Viewer | None = None,
        regions: Regions | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        self.lm = lm
        self.viewer = viewer
        self.regions = regions
        self.outputs = lm.config.get_text_config().vocab_size
        self.fast = takes_fast_path(lm)
        if regions and not self.fast:
            problem = f"cannot go with {type(lm).__name__}, which runs on the plain path"
            raise settings.error(
                "backbone", f"{problem}; use another model, or one with a vision tower"
            )
        self._adapted = False
        self._before, self._after = vocabulary.frame(lm.config.is_encoder_decoder)
        longest = len(self._before + self._after) + settings.limits.source * settings.reads.text
        self.prompter = None
        if settings.template is not None:
            turns = viewer.turns() if viewer else None
            self.prompter = Prompter(settings, lm.config, vocabulary, examples, turns)
            longest = self.prompter.longest
        self._room = self.predictor(None).trunk.room(longest + settings.regions)

    @classmethod
    def from_scratch(
        cls, settings: Transformer, samples: Sequence[Sample], features: FeatureCache | None
    ) -> Self:
        texts = texts_of(samples, sources=settings.reads.text)
        vocabulary = Vocabulary.learn(texts, settings.vocab_size)
        settings = fitted(settings, vocabulary, samples, Capacity())
        config = settings.configure(vocabulary)
        _set_dropout(config, settings.dropout)
        kind = settings.architecture(config)
        lm = getattr(kind, "from_config", kind)(config)  # an Auto class has no constructor
        regions = _new_regions(settings, lm, samples, features)
        return cls(settings, vocabulary, lm, _examples(settings, samples), regions=regions)

    @classmethod
    def from_pretrained(
        cls, settings: Pretrained, samples: Sequence[Sample], features: FeatureCache | None
    ) -> Self:
        name, revision = str(settings.pretrained), settings.revision
        lm, stock = _load_base(settings), Vocabulary.load(name, revision)
        texts = texts_of(samples, sources=settings.reads.text)
        vocabulary = stock.covering(texts) if settings.learns_characters else stock
        if len(vocabulary) > len(stock):
            _add_embeddings(lm, range(len(stock), len(vocabulary)))
        settings = fitted(
            settings, vocabulary, samples, capacity_of(settings, lm.config, vocabulary)
        )
        viewer = settings.viewer(name, revision)
        regions = _new_regions(settings, lm, samples, features)
        model = cls(settings, vocabulary, lm, _examples(settings, samples), viewer, regions)
        if not settings.holds_weights:
            model._freeze(settings.lora_rank)
        return model

    @classmethod
    def load(cls, name: str | Path, settings: TextFamily) -> Self:
        examples = Examples.load(Path(name)) if settings.shots else None
        lm, vocabulary = load_pretrained(settings.architecture, name, None), Vocabulary.load(name)
        if settings.max_source_tokens is None and settings.reads.text:
            # A model from elsewhere. A causal one keeps half of its positions for the output.
            capacity = capacity_of(settings, lm.config, vocabulary)
            limit = min(capacity.source, capacity.both // 2)
            settings = replace(settings, max_source_tokens=limit)
        regions = Regions.load(Path(name)) if settings.backbone else None
        return cls(settings, vocabulary, lm, examples, settings.viewer(name, None), regions)

    @classmethod
    def on_its_base(cls, folder: Path, settings: Pretrained) -> Self:
        """From a checkpoint that only names its pretrained weights."""
        examples = Examples.load(folder) if settings.shots else None
        name, revision = str(settings.pretrained), settings.revision
        if revision_of(name, revision, key="model.pretrained") != revision:
            raise InputError(f"{name} has changed since {folder} was made from it; restore it")
        vocabulary, viewer = Vocabulary.load(name, revision), settings.viewer(name, revision)
        regions = Regions.load(folder) if settings.backbone else None
        model = cls(settings, vocabulary, _load_base(settings), examples, viewer, regions)
        model._freeze(settings.lora_rank)
        if model._adapted:
            _lora().load_adapters(model.lm, folder)
        return model

    def _freeze(self, rank: int) -> None:
        self.lm.requires_grad_(False)
        self.holds_weights, self._adapted = False, bool(rank)
        if rank:
            _lora().add_adapters(self.lm, rank)

    def hold_frozen_in(self, dtype: torch.dtype) -> None:
        for weight in () if self.holds_weights else self.lm.parameters():
            if not weight.requires_grad:
                # On the plain path a norm may be given float32, which its weights must then match.
                weight.data = weight.data.to(
                    dtype if self.fast or weight.ndim > 1 else torch.float32
                )

    def merge(self) -> None:
        self.lm.float()
        if self._adapted:
            _lora().merge_adapters(self.lm)
        self.lm.requires_grad_(True)
        self.holds_weights, self._adapted = True, False

    def save(self, folder: Path) -> None:
        if self.prompter and self.prompter.examples:
            self.prompter.examples.save(folder)
        if self.regions:
            self.regions.save(folder)
        if self._adapted:
            _lora().save_adapters(self.lm, folder)
        if self.holds_weights:
            save_pretrained(self.lm, folder)
            (self.viewer or self.vocabulary).save(folder)

    def prompts(
        self, samples: Sequence[Sample], features: FeatureCache | None
    ) -> tuple[list[Prompt], int]:
        if self.prompter and self.viewer and self.settings.reads.images:
            return self.viewer.prompts(samples, self.prompter)
        prompts, cut = self.text_prompts(samples)
        return self.regions.added_to(prompts, samples, features) if self.regions else prompts, cut

    def text_prompts(self, samples: Sequence[Sample]) -> tuple[list[Prompt], int]:
        """The same, without any images."""
        if self.prompter:
            return self.prompter.prompts(samples)
        sources = [sample.source if self.settings.reads.text else "" for sample in samples]
        encoded, cut = self.vocabulary.encode_up_to(sources, self.settings.limits.source)
        return [(*self._before, *ids, *self._after) for ids in encoded], cut

    def feature_cache(self, folder: Path) -> FeatureCache:
        assert self.regions, "only a backbone has features"
        return self.settings.feature_cache(folder, self.regions.views, self.regions.preprocessing)

    def targets(self, samples: Sequence[Sample]) -> tuple[list[list[int]], int]:
        return self.prompter.targets(samples) if self.prompter else super().targets(samples)

    def rules(self, decoder: Decoder) -> Rules:
        rules = super().rules(decoder)
        if rules.steps > self._room:
            raise decoder.error("max_new_tokens", f"must be at most {self._room} for this model")
        if self.prompter is None:
            return rules
        ends = self.prompter.ends
        return replace(rules, ends=ends, banned=tuple(i for i in rules.banned if i not in ends))

    def predictor(self, dtype: torch.dtype | None) -> TextPredictor | PlainPredictor:
        lm = _lora().with_fused_adapters(self.lm) if self._adapted else self.lm
        predictor = predictor_of(lm, dtype, self.fast, self.viewer.extras if self.viewer else None)
        predictor.trunk.regions = self.regions
        return predictor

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


def _lora() -> Any:
    return import_module("drg.models.text.lora")  # peft takes a second to import


def _load_base(settings: Pretrained) -> PreTrainedModel:
    """Weights that are not trained stay in the precision that they are stored in."""
    return load_pretrained(
        settings.architecture,
        str(settings.pretrained),
        settings.revision,
        lambda config: _set_dropout(config, settings.dropout),
        torch.float32 if settings.holds_weights else "auto",
    )


def _examples(settings: TextFamily, train: Sequence[Sample]) -> Examples | None:
    return Examples.of(train) if settings.shots else None


def _new_regions(
    settings: TextFamily,
    lm: PreTrainedModel,
    train: Sequence[Sample],
    features: FeatureCache | None,
) -> Regions | None:
    if settings.backbone is None:
        return None
    words = lm.get_input_embeddings()(torch.arange(min(1024, lm.config.vocab_size)))
    return Regions.create(settings.views, train, features, words)


def _set_dropout(config: PreTrainedConfig, rate: float) -> None:
    config = config.get_text_config()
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
