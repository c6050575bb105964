"""The networks behind BERTScore and CheXbert. Unlike the metrics' settings, these need torch."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel, PreTrainedModel

from drg.errors import InputError
from drg.hardware import default_device
from drg.hub import revision_of
from drg.metrics.labeller.rules import LABELS
from drg.models.frozen import freeze
from drg.pretrained import load_pretrained, loading, quietly

_POSITIONS = 512
_BATCH_TOKENS = {"cpu": 512, "cuda": 16_384}
_HEAD_SIZE = 64  # of BERT's attention


class TokenVectors:
    """A text's encoding is [tokens, width]: one layer's states, markers included."""

    def __init__(self, name: str, layer: int, length: int) -> None:
        """Each vector is scaled to `length`, and rounded to 16-bit integers."""
        self._length = length
        revision = revision_of(name, None, key="score.metrics")
        self.identity = f"tokens {revision} {layer} {length}"
        # The layers above are neither loaded nor run.
        model = load_pretrained(
            lambda _: AutoModel, name, revision, lambda c: setattr(c, "num_hidden_layers", layer)
        )
        self._bert = _Bert(model, name)

    def encode(self, texts: Sequence[str]) -> list[NDArray[Any]]:
        return [padded[:tokens] for padded, tokens in self._bert.run(texts, self._round)]

    def _round(self, states: Tensor) -> Tensor:
        return (functional.normalize(states, dim=-1) * self._length).round().short()


class Chexbert:
    """A text's encoding is 1 for each label that is present or uncertain, and then its vector."""

    def __init__(self, file: Path, digest: str) -> None:
        self.identity = f"chexbert {digest}"
        try:
            stored = torch.load(file, "cpu", weights_only=True)["model_state_dict"]
            weights = {key.removeprefix("module."): value for key, value in stored.items()}
            model = _bert_with(weights)
            self._heads = [
                [weights[f"linear_heads.{n}.{p}"].to(default_device()) for p in ("weight", "bias")]
                for n in range(len(LABELS))
            ]
        except (OSError, EOFError, LookupError, RuntimeError, TypeError, pickle.UnpicklingError):
            raise InputError(f"{file} is not CheXbert's checkpoint; download it again") from None
        self._bert = _Bert(model, "google-bert/bert-base-uncased")

    def encode(self, texts: Sequence[str]) -> list[NDArray[Any]]:
        return [row for row, _ in self._bert.run(texts, self._read)]

    def _read(self, states: Tensor) -> Tensor:
        first = states[:, 0]
        classes = torch.stack([functional.linear(first, *h).argmax(1) for h in self._heads], 1)
        # The classes are: not mentioned, present, absent and uncertain.
        return torch.cat([(classes == 1) | (classes == 3), functional.normalize(first)], 1)


def _bert_with(weights: dict[str, Tensor]) -> PreTrainedModel:
    """The checkpoint has no configuration, so the sizes are read from its weights."""
    words, width = weights["bert.embeddings.word_embeddings.weight"].shape
    inner = [len(value) for key, value in weights.items() if "intermediate.dense.bias" in key]
    sizes = {
        "vocab_size": words,
        "hidden_size": width,
        "num_attention_heads": width // _HEAD_SIZE,
        "num_hidden_layers": len(inner),
        "intermediate_size": inner[0],
    }
    with torch.random.fork_rng([]):  # a training that scores with it must draw the same numbers
        model = BertModel(BertConfig.from_dict(sizes), add_pooling_layer=False)
    model.load_state_dict({key: weights[f"bert.{key}"] for key in model.state_dict()})
    return model


class _Bert:
    def __init__(self, model: PreTrainedModel, tokenizer: str) -> None:
        self._device = default_device()
        self._model = torch.nn.Module.to(model, self._device)
        freeze(self._model, torch.float32)
        with loading(tokenizer), quietly():
            # As in the published scores, RoBERTa reads the first word like any other.
            self._tokenizer = AutoTokenizer.from_pretrained(tokenizer, add_prefix_space=True)

    @torch.inference_mode()
    def run(
        self, texts: Sequence[str], keep: Callable[[Tensor], Tensor]
    ) -> list[tuple[NDArray[Any], int]]:
        """For each text, what `keep` makes of its padded states, and its number of tokens."""
        clean = [text.strip().encode(errors="replace").decode() for text in texts]
        ids = self._tokenizer(clean, truncation=True, max_length=_POSITIONS)["input_ids"]
        lengths = list(map(len, ids))
        kept: dict[int, NDArray[Any]] = {}
        for rows in _batches(lengths, _BATCH_TOKENS[self._device.type]):
            tokens = np.full((len(rows), lengths[rows[0]]), self._tokenizer.pad_token_id)
            real = np.arange(tokens.shape[1]) < np.take(lengths, rows)[:, None]
            tokens[real] = np.concatenate([ids[row] for row in rows])
            inputs = (torch.as_tensor(one, device=self._device) for one in (tokens, real))
            # A caller that trains in half precision must get the same scores.
            with torch.autocast(self._device.type, enabled=False):
                states = keep(self._model(*inputs).last_hidden_state)
            kept.update(zip(rows, states.cpu().numpy(), strict=True))
        return [(kept[row], length) for row, length in enumerate(lengths)]


def _batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Longest first, so that little is padding."""
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    while order:
        size = tokens // lengths[order[0]]
        yield order[:size]
        del order[:size]
