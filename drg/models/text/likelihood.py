"""How likely a text model finds given outputs, from one packed pass."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from drg.decoding.session import Prompt
from drg.hardware import upload
from drg.models.kernels import IGNORED, token_losses
from drg.models.text.base import TextTrunk
from drg.models.text.packing import Indices, Stream, lengths_of, padded, spans


def sequence_log_probs(
    trunk: TextTrunk, prompts: Sequence[Prompt], targets: Sequence[list[int]], banned: Sequence[int]
) -> Tensor:
    """log p(target | prompt) for each pair, among the tokens that are not banned."""
    stream = trunk.pack(prompts, inputs_of(targets))
    wanted, labels = predictions(stream, targets)
    arrays: dict[str, NDArray[Any]] = {
        "wanted": wanted,
        "labels": labels,
        "banned": np.array(banned, np.int64),
        "membership": membership(lengths_of(targets), len(wanted)),
    }
    tensors = upload(stream.arrays | arrays, trunk.device)
    logits = trunk.logits(trunk.run_packed(tensors, stream.layout, tensors["wanted"]))
    logits = logits.index_fill(1, tensors["banned"], -math.inf)
    return -(tensors["membership"] * token_losses(logits, tensors["labels"])).sum(1)


def inputs_of(targets: Sequence[list[int]]) -> list[list[int]]:
    """A target's last token is predicted, but never read."""
    return [target[:-1] for target in targets]


def predictions(
    stream: Stream, targets: Sequence[list[int]], size: int | None = None
) -> tuple[Indices, Indices]:
    """The stream's tokens that predict a target token, and those target tokens."""
    predictors = stream.padded(spans(stream.firsts[: len(targets)], lengths_of(targets)), size)
    return predictors, padded(np.concatenate(targets), len(predictors), IGNORED)


def membership(lengths: Indices, columns: int) -> NDArray[np.bool_]:
    """[runs, columns]: which of several consecutive runs each column belongs to."""
    ends = lengths.cumsum()[:, None]
    places = np.arange(columns)
    members: NDArray[np.bool_] = (ends - lengths[:, None] <= places) & (places < ends)
    return members
