"""Decoding with a recurrent network. Gradients can flow through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from drg.decoding.session import Paths, Prompt, Session, Sizes
from drg.decoding.workspace import Workspace
from drg.models.frozen import refresh
from drg.models.image.network import Network, Tensors


@dataclass(frozen=True)
class ImagePredictor:
    network: Network
    maps: Callable[[Sequence[Prompt]], Tensor]
    opening: int

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def sample_bytes(self, prompt: Prompt, sizes: Sizes) -> int:
        regions, channels = self.maps([prompt]).shape[1:]
        row = (regions * (8 + 2 * sizes.probes) + sizes.steps) * self.network.width
        return 4 * (regions * channels + sizes.width * row)

    def open(self, prompts: Sequence[Prompt], sizes: Sizes, workspace: Workspace) -> Session:
        maps = self.maps(prompts).to(self.device)
        return ImageSession(self.network, maps, self.opening, sizes, workspace)

    def refresh(self) -> None:
        refresh(self.network)


class ImageSession(Session):
    def __init__(
        self, network: Network, maps: Tensor, opening: int, sizes: Sizes, workspace: Workspace
    ) -> None:
        self.network = network
        self.leads = [(opening,)] * len(maps)
        self._probing = sizes.probes > 0
        self._studies = tuple(map(workspace.copy, network.encode(maps)))
        word = network.words(torch.full((len(maps), 1), opening, device=maps.device))
        self.hidden, state = network.step(word, self._studies, network.start(self._studies))
        # For every row of the batch, the state after the last token that it wrote.
        self._states = [workspace.copy(x.repeat_interleave(sizes.width, 0)) for x in state]

    def logits(self, hidden: Tensor) -> Tensor:
        return self.network.logits(hidden)

    def select(self, samples: Tensor) -> None:
        self._selected = tuple(tensor.index_select(0, samples) for tensor in self._studies)

    def extend(self, paths: Paths, tokens: Tensor) -> Tensor:
        writers = paths.ancestors[paths.rows, (paths.depth - 1).clamp_(min=0)]
        parents = paths.sample * paths.width + writers
        before = tuple(table.index_select(0, parents) for table in self._states)
        hidden, self._latest = self.network.step(self.network.words(tokens), self._selected, before)
        if not self._probing:
            self._keep(paths, self._latest)
        return hidden

    def commit(self, paths: Paths, picks: Tensor) -> None:
        self._keep(paths, tuple(x.flatten(0, 1)[picks, None] for x in self._latest))

    def _keep(self, paths: Paths, state: Tensors) -> None:
        for table, tensor in zip(self._states, state, strict=True):
            table.index_copy_(0, paths.rows, tensor)
