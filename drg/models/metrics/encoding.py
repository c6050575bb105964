"""Metrics that encode each text with a model, and then compare the encodings."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drg.errors import InputError
from drg.metrics.base import EncodingCache, Metric, Pairs, UnavailableError
from drg.metrics.ngrams import Floats

_BLOCK = 1024  # texts whose encodings are in memory at once


class Encoder(Protocol):
    identity: str  # changes with whatever would change an encoding

    def encode(self, texts: Sequence[str]) -> list[NDArray[Any]]: ...


class EncodingMetric(Metric):
    """A text is encoded once, however many systems wrote it or are compared with it."""

    needs = ("gpu",)

    def load(self) -> Encoder:
        raise NotImplementedError

    def compare(self, hypothesis: NDArray[np.float32], reference: NDArray[np.float32]) -> ArrayLike:
        """One sample's statistics."""
        raise NotImplementedError

    def measure(self, pairs: Pairs) -> Floats:
        texts = pairs.texts()
        rows: dict[tuple[str, str], ArrayLike] = {}
        for block in _blocks(dict.fromkeys(texts)):
            encoded = self._encodings(list(dict.fromkeys(chain(*block))), pairs.cache)
            rows |= {pair: self.compare(encoded[pair[0]], encoded[pair[1]]) for pair in block}
        return np.array([rows[pair] for pair in texts], np.float64)

    def stop(self) -> None:
        vars(self).pop("_encoder", None)

    @cached_property
    def _encoder(self) -> Encoder:
        try:
            return self.load()
        except InputError as error:
            raise UnavailableError(str(error)) from None

    def _encodings(
        self, texts: list[str], cache: EncodingCache | None
    ) -> dict[str, NDArray[np.float32]]:
        encoder = self._encoder
        found = cache.read(encoder.identity, texts) if cache else {}
        if missing := [text for text in texts if text not in found]:
            new = dict(zip(missing, encoder.encode(missing), strict=True))
            if cache:
                cache.write(encoder.identity, new)
            found |= new
        return {text: array.astype(np.float32) for text, array in found.items()}


def _blocks(pairs: Iterable[tuple[str, str]]) -> Iterator[list[tuple[str, str]]]:
    block, texts = [], set[str]()
    for pair in pairs:
        block.append(pair)
        texts.update(pair)
        if len(texts) >= _BLOCK:
            yield block
            block, texts = [], set()
    if block:
        yield block
