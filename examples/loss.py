"""A loss term. Its weight is the key `confidence_loss` under `train`."""

import drg


class Confidence(drg.Loss, name="confidence"):
    """Penalises predictions that are surer than `ceiling`."""

    ceiling: float = drg.setting(0.9, above=0, below=1)

    def __call__(self, predictions):
        surest = predictions.logits.softmax(-1).amax(-1)  # [samples, tokens]
        return (surest - self.ceiling).clamp(min=0)[predictions.mask].mean()
