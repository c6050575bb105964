"""One optimisation step, replayed from a CUDA graph where that is possible."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from drg.graphs import Graphs, static
from drg.hardware import deterministic, is_out_of_memory
from drg.training.buckets import MOST_SHAPES
from drg.training.muon import Muon
from drg.training.stage import Batch, Paddable, Stage


class Stepper:
    """Adds each step's loss vector to `totals`, on the device, so that no step waits for it."""

    def __init__(
        self,
        model: nn.Module,
        stage: Stage,
        weight_decay: float,
        dtype: torch.dtype,
        matrices: Sequence[Tensor] = (),
    ) -> None:
        """Muon trains `matrices`, and AdamW the other parameters."""
        self.stage = stage
        self.dtype = dtype
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.best: list[Tensor] = []  # the parameters after the best epoch, with `keep_best`
        self.device = self.parameters[0].device
        objective = stage.objective
        capturable = isinstance(objective, Paddable) and objective.capturable
        # float16's loss scaling asks the device at every step whether it overflowed.
        self.graphed = static(self.device) and capturable and dtype != torch.float16
        self.graphs = Graphs("training", self.device, MOST_SHAPES)
        # A graph reads the rate from this tensor, where a number would be frozen into it.
        self.lr = torch.tensor(stage.lr, device=self.device)
        taken = set(matrices)
        others = [p for p in self.parameters if p not in taken]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in others if p.ndim > 1]},
            {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
        ]
        adamw = torch.optim.AdamW(
            groups,
            lr=self.lr,
            betas=stage.betas,
            eps=stage.eps,
            weight_decay=weight_decay,
            fused=True,
            capturable=self.graphed and self.device.type == "cuda",
        )
        self.optimizers: list[torch.optim.Optimizer] = [adamw]
        self.optimizers += [Muon(matrices, self.lr, weight_decay)] if matrices else []
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=dtype == torch.float16)
        self._updating = False  # once weights have begun to change, a step cannot be repeated
        self.totals = torch.zeros(1 + len(stage.objective.parts), device=self.device)

    def __call__(self, batch: Batch, lr: float) -> None:
        """A batch that does not fit is run again in more pieces."""
        self.lr.fill_(lr)
        while True:
            try:
                with deterministic(self.device):
                    return self._run(batch)
            except (RuntimeError, MemoryError) as error:
                smaller = batch.smaller() if is_out_of_memory(error) else None
                if smaller is None or self._updating:
                    raise
            # Graphs hold on to their memory, which is wanted now.
            batch, self.graphed = smaller, False
            self.graphs = Graphs("training", self.device, MOST_SHAPES)

    def _run(self, batch: Batch) -> None:
        def step(**tensors: Tensor) -> None:
            self._step(Batch(tensors, batch.layout))

        if self.graphed and not batch.in_pieces:
            self.graphs.run(batch.layout, step, batch.tensors)
        else:
            self._step(batch)

    def state(self, parameter: Tensor) -> dict[str, Tensor]:
        """What the parameter's optimiser keeps of it."""
        adamw, last = self.optimizers[0], self.optimizers[-1]
        state: dict[str, Tensor] = (last if parameter in last.state else adamw).state[parameter]
        return state

    def _step(self, batch: Batch) -> None:
        try:
            self._update(batch)
        finally:
            # After a failed capture too, whose gradients were never computed.
            for optimizer in self.optimizers:
                optimizer.zero_grad()

    def _update(self, batch: Batch) -> None:
        half, self._updating = self.dtype != torch.float32, False
        with torch.autocast(self.device.type, self.dtype, half, cache_enabled=not self.graphed):
            losses: Tensor = self.stage.objective.loss(batch)
        self.scaler.scale(losses[0]).backward()
        self._updating = True
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        if self.stage.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.stage.clip_norm, foreach=True)
        if self.stage.clip_value is not None:
            nn.utils.clip_grad_value_(self.parameters, self.stage.clip_value, foreach=True)
        for optimizer in self.optimizers:
            self.scaler.step(optimizer)
        self.scaler.update()
        self.totals += losses.detach()
