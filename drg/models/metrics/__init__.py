"""The metrics that run a model. Importing this registers them, and does not load torch."""

from drg.models.metrics import bertscore, chexbert, radeval

__all__ = ["bertscore", "chexbert", "radeval"]
