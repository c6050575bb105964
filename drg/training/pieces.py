"""A batch that does not fit the memory, in pieces that give the same gradient.

Each piece's pass keeps only the states that the losses read, and runs again in the backward pass.
So every loss sees the whole batch, as the contrastive one must.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from drg.decoding.session import Prompt
from drg.hardware import free_bytes, upload
from drg.models.modules import recomputed
from drg.models.text.base import TextTrunk
from drg.models.text.packing import Groups, Indices, Stream, lengths_of, spans
from drg.training.stage import Batch


class _Piece(NamedTuple):
    tensors: dict[str, Tensor]  # its stream, its wanted tokens, and their rows among the batch's
    layout: tuple[Groups, ...]


class Splitter:
    def __init__(self, trunk: TextTrunk, recompute: bool) -> None:
        self.trunk = trunk
        self.most_tokens = math.inf  # in one pass
        if trunk.device.type == "cpu":
            # A CPU that runs out of memory raises no error: its process is killed.
            layers = (one for one in trunk.modules() if isinstance(one, nn.Linear | Conv1D))
            token_bytes = (1 if recompute else 4) * sum(sum(one.weight.shape) for one in layers)
            self.most_tokens = max(1, free_bytes(trunk.device) / 2 / token_bytes)

    def batch(
        self,
        prompts: Sequence[Prompt],
        outputs: Sequence[Sequence[int]],
        stream: Stream,
        arrays: dict[str, NDArray[Any]],
    ) -> Batch:
        """`arrays` are the stream's as the losses want them, with the indices `wanted`."""
        tokens = sum(map(len, [*prompts, *outputs]))
        count = min(len(prompts), max(1, math.ceil(tokens / self.most_tokens)))

        def smaller() -> Batch | None:
            self.most_tokens = tokens / (2 * count)
            return self.batch(prompts, outputs, stream, arrays) if count < len(prompts) else None

        layout: Any = stream.layout
        if count > 1:
            lengths = lengths_of(prompts), lengths_of(outputs)
            # Dealt out by length, so that the pieces are about as large as each other.
            order, layout = np.argsort(-sum(lengths), kind="stable"), []
            for members in (order[first::count] for first in range(count)):
                own = self.trunk.pack([prompts[i] for i in members], [outputs[i] for i in members])
                sizes = lengths[0][members], lengths[1][members]
                here = self._places(own, slice(None), *sizes)
                layout.append(self._piece(own, arrays, here, self._places(stream, members, *sizes)))
        return Batch(upload(arrays, self.trunk.device), layout, smaller)

    def hidden(self, batch: Batch) -> Tensor:
        """The last hidden states of the batch's wanted tokens."""
        run, wanted = self.trunk.run_packed, batch.tensors["wanted"]
        if not batch.in_pieces:
            return run(batch.tensors, batch.layout, wanted)
        pieces: list[_Piece] = batch.layout
        states = torch.cat([recomputed(run, *piece, piece.tensors["wanted"]) for piece in pieces])
        rows = torch.cat([piece.tensors["rows"] for piece in pieces])
        return states.new_zeros(len(wanted), states.size(1)).index_copy(0, rows, states)

    def _piece(
        self, own: Stream, arrays: dict[str, NDArray[Any]], here: Indices, there: Indices
    ) -> _Piece:
        """The batch's tokens at `there`, masks included, are the piece's at `here`."""
        own.arrays["tokens"][here] = arrays["tokens"][there]
        moved = np.full(len(arrays["tokens"]), -1)
        moved[there] = here
        (rows,) = (moved[arrays["wanted"]] >= 0).nonzero()
        more = {"wanted": moved[arrays["wanted"][rows]], "rows": rows}
        if "regions" in arrays:  # those tokens number the whole batch's
            more["regions"] = arrays["regions"]
        return _Piece(upload(own.arrays | more, self.trunk.device), own.layout)

    def _places(self, stream: Stream, members: Any, prompts: Indices, outputs: Indices) -> Indices:
        """The tokens of some of a stream's pairs, whose two sides have these lengths."""
        lead = len(self.trunk.lead) or 1
        written = spans(stream.firsts[members] + 1 - lead, lead + outputs)
        return np.concatenate([spans(stream.starts[members], prompts), written])
