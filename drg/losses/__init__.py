"""The terms that can join a text model's cross-entropy. Importing this does not load torch."""

from drg.losses.base import Loss, Predictions
from drg.losses.contrastive import Contrastive
from drg.losses.source import SourceLoss

__all__ = ["Contrastive", "Loss", "Predictions", "SourceLoss"]
