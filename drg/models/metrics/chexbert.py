"""F1 of CheXbert's labels (Smit et al., 2020), and SembScore: the cosine of its two vectors."""

import hashlib
import os
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drg.metrics.base import UnavailableError, means
from drg.metrics.findings import f1_scores, outcomes
from drg.metrics.labeller.rules import LABELS
from drg.metrics.ngrams import Floats
from drg.models.metrics.encoding import Encoder, EncodingMetric

VARIABLE = "DRG_CHEXBERT"  # names a copy of the checkpoint
_REPOSITORY, _FILE = "StanfordAIMI/RRG_scorers", "chexbert.pth"
_PUBLISHED = "6550703c92d640e1e04d8105a7a185d76ece0f25fcbf033d292785bf22c0fde1"
_FIVE = ["Cardiomegaly", "Edema", "Consolidation", "Atelectasis", "Pleural Effusion"]


class ChexbertF1(EncodingMetric, name="chexbert"):
    columns = (
        *("chexbert_macro_f1", "chexbert_micro_f1"),
        *("chexbert_5_macro_f1", "chexbert_5_micro_f1"),
        "sembscore",
    )

    def load(self) -> Encoder:
        from drg.models.metrics.encoders import Chexbert

        file = _named_file() or _download()
        if not file.is_file():
            raise UnavailableError(f"{VARIABLE} names {file}, which is not a file")
        return Chexbert(file, _digest(file, file.stat().st_mtime_ns))

    def compare(self, hypothesis: NDArray[np.float32], reference: NDArray[np.float32]) -> ArrayLike:
        labels, vectors = np.split(np.array([hypothesis, reference], np.float64), [len(LABELS)], 1)
        return np.append(outcomes(labels[:1], labels[1:]), [vectors[0] @ vectors[1], 1])

    def aggregate(self, sums: Floats) -> Floats:
        counts, cosines = np.split(sums, [-2], axis=-1)
        five = list(map(LABELS.index, _FIVE))
        return np.concatenate([f1_scores(counts), f1_scores(counts, five), means(cosines)], -1)

    @property
    def revision(self) -> str:
        """Scores from other weights than the published ones must not pass for theirs."""
        file = _named_file()
        digest = _digest(file, file.stat().st_mtime_ns) if file and file.is_file() else _PUBLISHED
        return super().revision + ("" if digest == _PUBLISHED else f"+{digest[:12]}")


def _named_file() -> Path | None:
    return Path(name).expanduser() if (name := os.environ.get(VARIABLE)) else None


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(_REPOSITORY, _FILE))
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"{_FILE} cannot be had from the hub's {_REPOSITORY} ({type(error).__name__}); "
            f"download it, and set {VARIABLE} to its path"
        ) from None


@cache
def _digest(file: Path, modified: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
