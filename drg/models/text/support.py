"""Refusing a causal LM that would be run wrongly."""

import torch
from transformers import PreTrainedModel

from drg.decoding.session import Paths, Sizes
from drg.decoding.workspace import Workspace
from drg.errors import InputError
from drg.models.modules import twin
from drg.models.text.sessions import TextPredictor
from drg.models.text.trunk import TESTED, Trunk


def require_supported(model: PreTrainedModel) -> None:
    """An architecture that has no test here must agree with its own forward pass."""
    if model.config.model_type in TESTED:
        return
    try:
        _compare(twin(model).eval())
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise InputError(
            f"{type(model).__name__} cannot be run correctly: {error}. "
            f"These model types can: {', '.join(TESTED)}"
        ) from error


@torch.inference_mode()
def _compare(model: PreTrainedModel) -> None:
    if getattr(model.config, "final_logit_softcapping", None):
        raise NotImplementedError("it caps its logits")
    sizes = Sizes(prompt=16, width=1, steps=1, probes=2)
    workspace, paths = Workspace(model.device), Paths.of_prompts(2, model.device)
    session = TextPredictor(Trunk(model)).open([(5, 6, 7, 8, 9, 10), (3, 4)], sizes, workspace)
    session.select(paths.sample)
    hidden = session.extend(paths, torch.tensor([[1, 2], [11, 12]], device=model.device))
    ours = session.logits(hidden[:, 1])[1]
    stock = model(torch.tensor([[3, 4, 12]], device=model.device)).logits[0, -1].float()
    tolerance = max(1e-3, 16 * torch.finfo(model.dtype).eps)
    # Rounding is noise, which a fitted slope sees through; a scaled output layer is not.
    slope = torch.stack([ours, stock]).cov()[0, 1] / stock.var()
    if not ((ours - stock).std() <= tolerance * stock.std() and abs(slope - 1) <= tolerance / 4):
        raise NotImplementedError("its logits differ from those of its own forward pass")
