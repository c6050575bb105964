"""How validation steers a training: which epoch's weights are kept, and when it ends early."""

from collections.abc import Sequence
from dataclasses import dataclass

from drg.metrics import ScoreSettings
from drg.settings import TrainSettings
from drg.training.records import LOSS, TOKEN_CIDER, VALIDATION, Progress


@dataclass(frozen=True)
class Stopping:
    settings: TrainSettings
    score: ScoreSettings

    @property
    def by_tokens(self) -> bool:
        """Whether `keep_best` takes its CIDEr-D over the model's own tokens, and not over words."""
        plain = self.score.metric == "cider" and self.score.preset == "default"
        return plain and self.settings.keep_best and not self.settings.patience

    def identity(self) -> list[str]:
        """What decides the weights, beside the recipe and the samples."""
        if not self.settings.steering or self.by_tokens:
            return []
        return [self.score.convention, self.score.metric, self.score.ranking.revision]

    def keeps(self, curve: Sequence[Progress]) -> bool:
        """Whether the latest epoch's weights are to be kept. Of equals, the later is."""
        merits = self._merits(curve)
        return self.settings.keep_best and merits[-1:] == [max(merits, default=None)]

    def ends(self, curve: Sequence[Progress]) -> bool:
        # Denoising does not learn the task, so its epochs are not expected to improve on it.
        first = 0 if self.settings.scst_epochs else self.settings.denoise_epochs
        merits = self._merits([point for point in curve if point.epoch > first])
        patience = self.settings.patience
        return 0 < patience < len(merits) and max(merits[-patience:]) <= max(merits[:-patience])

    def _merits(self, curve: Sequence[Progress]) -> list[tuple[bool, float]]:
        """Each epoch's, the higher the better. Where the metric is undefined, the loss decides."""
        name = TOKEN_CIDER if self.by_tokens else VALIDATION + self.score.metric
        sign = -1 if self.score.ranking.lower_is_better else 1
        return [
            (True, sign * parts[name]) if name in parts else (False, -parts[LOSS])
            for parts in (point.parts for point in curve)
            if name in parts or LOSS in parts
        ]
