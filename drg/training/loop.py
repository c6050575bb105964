"""The one training loop, for every model family and objective."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import torch

from drg.training.buckets import Buckets
from drg.training.records import DivergedError, Progress
from drg.training.resume import History, ResumeFile
from drg.training.step import Stepper
from drg.training.validation import Validation

_POINTS = 200  # on a loss curve, unless there are more epochs
_NEWS_SECONDS = 1.0


def fit(
    stepper: Stepper,
    seed: int,
    resume: ResumeFile | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    validation: Validation | None = None,
    pause: int | None = None,
) -> History:
    """After the epoch `pause`, unless that is the last, the state is saved for a later call."""
    stage = stepper.stage
    batch_of = Buckets(stage, seed).batch if stepper.graphed else stage.objective.batch
    history = History() if resume is None else resume.restore(stepper)
    started = time.monotonic() - history.seconds
    told = -math.inf
    per_epoch = stage.steps // stage.epochs
    # Points fall on fixed steps, so that a rerun gives the same curve.
    stride = math.ceil(stage.steps / _POINTS)

    def tell() -> None:
        """The latest point, with the latest figures of validation."""
        nonlocal told
        if on_progress is not None:
            point, earlier = history.curve[-1], (p.validation for p in reversed(history.curve))
            on_progress(replace(point, parts=point.parts | next(filter(None, earlier), {})))
        told = time.monotonic()

    for epoch in range(history.epochs + 1, stage.epochs + 1):
        if pause is not None and epoch > pause:
            history.paused = True
            return history
        draws, batches = stage.shuffle(seed, epoch)
        done = history.steps - (epoch - 1) * per_epoch
        if not done:  # within an epoch, the state has brought its random numbers
            torch.manual_seed(draws)
        for number, indices in enumerate(batches[done:], done + 1):
            step = (epoch - 1) * per_epoch + number
            stepper(batch_of(indices, epoch), stage.lr * stage.schedule(step, stage.steps))
            if number % stride == 0 or number == per_epoch:
                history.curve.append(_point(stepper, history, step, epoch))
                if time.monotonic() - told >= _NEWS_SECONDS:
                    tell()
                if resume is not None and number < per_epoch and resume.is_overdue:
                    history.seconds = time.monotonic() - started
                    resume.save(stepper, history)
        if validation is not None:
            history.curve[-1].parts.update(validation())
            tell()
            if validation.stopping.keeps(history.curve):
                stepper.best = [parameter.detach().clone() for parameter in stepper.parameters]
        history.epochs, history.seconds = epoch, time.monotonic() - started
        if validation is not None and validation.stopping.ends(history.curve):
            break
        if resume is not None and epoch < stage.epochs:
            resume.save(stepper, history, always=epoch == pause)
    for parameter, best in zip(stepper.parameters, stepper.best, strict=False):
        parameter.data.copy_(best)
    if not all(parameter.isfinite().all() for parameter in stepper.parameters):
        raise DivergedError("a weight is not finite after the last step")
    return history


def _point(stepper: Stepper, history: History, step: int, epoch: int) -> Progress:
    since = step - history.steps
    loss, *parts = (stepper.totals / since).tolist()
    stepper.totals.zero_()
    if not math.isfinite(loss):
        raise DivergedError(f"the loss is {loss} at step {step}")
    named = dict(zip(stepper.stage.objective.parts, parts, strict=True))
    return Progress(step, stepper.stage.steps, epoch, loss, named)
