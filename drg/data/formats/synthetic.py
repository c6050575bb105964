"""Synthetic chest reports from a seeded generator. No patient is behind any of them."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drg.data.formats.base import Format
from drg.data.rows import Row
from drg.data.samples import SPLITS
from drg.data.settings import IMAGES

ROWS = 4000


class Finding(NamedTuple):
    chance: float
    normal: tuple[str, ...]
    abnormal: tuple[str, ...]
    impressions: tuple[str, ...]  # the first is the usual wording


_FINDINGS = (
    Finding(
        0.3,
        ("The lungs are clear.", "No focal consolidation.", "Both lungs are well aerated."),
        ("There is patchy opacity in the {lobe} lobe.", "Consolidation involves the {lobe} lobe."),
        ("{lobe} lobe pneumonia.", "{lobe} lobe opacity, likely pneumonia."),
    ),
    Finding(
        0.3,
        ("No pleural effusion.", "The costophrenic angles are sharp."),
        (
            "A {size} effusion blunts the {side} angle.",
            "There is a {size} {side} fluid collection.",
        ),
        ("{size} {side} pleural effusion.", "{size} effusion on the {side}."),
    ),
    Finding(
        0.3,
        ("Heart size is normal.", "The cardiac silhouette is unremarkable."),
        ("The heart shows {grade} enlargement.", "The cardiac silhouette has {grade} widening."),
        ("{grade} cardiomegaly.", "{grade} enlargement of the heart."),
    ),
    Finding(
        0.12,
        ("No pneumothorax.", "There is no pleural air."),
        ("A thin pleural line is seen at the {side} apex.",),
        ("{side} apical pneumothorax.", "{side} pneumothorax, for urgent review."),
    ),
    Finding(
        0.15,
        ("No suspicious nodule.", ""),
        ("A rounded density measures {mm} mm.", "There is a {mm} mm round shadow."),
        ("{mm} mm nodule, for which CT is advised.", "indeterminate {mm} mm nodule."),
    ),
    Finding(
        0.12,
        ("The bones are intact.", "Mild degenerative change in the spine.", ""),
        ("The cortex of the {rib} rib is interrupted.",),
        ("fracture of the {rib} rib.", "acute {rib} rib fracture."),
    ),
)
_WORDS = {
    "lobe": ("right upper", "right middle", "right lower", "left upper", "left lower"),
    "side": ("left", "right"),
    "size": ("small", "moderate", "large"),
    "grade": ("mild", "marked"),
    "mm": ("6", "8", "12", "15"),
    "rib": ("fourth", "sixth", "ninth"),
}
_NORMAL = ("no acute cardiopulmonary disease.", "normal chest radiograph.")


class Synthetic(Format, name="synthetic"):
    without = ("path", *SPLITS, *IMAGES)
    needs_path = False

    def read(self, path: Path) -> Iterator[Row]:
        rng = random.Random(0)
        for number in range(1, ROWS + 1):
            yield Row(f"synthetic-{number}", *_report(rng))


def _report(rng: random.Random) -> tuple[str, str]:
    # Of `random`'s methods, only this one gives the same numbers in every Python.
    def pick(options: tuple[str, ...]) -> str:
        return options[int(rng.random() * len(options))]

    wording = rng.random() < 0.2
    findings, impressions = [], []
    for finding in _FINDINGS:
        words = {slot: pick(options) for slot, options in _WORDS.items()}
        present = rng.random() < finding.chance
        findings.append(pick(finding.abnormal if present else finding.normal).format(**words))
        if present:
            impressions.append(finding.impressions[wording].format(**words))
    findings.sort(key=lambda _: rng.random())
    sentences = (text[0].upper() + text[1:] for text in impressions or [_NORMAL[wording]])
    return " ".join(filter(None, findings)), " ".join(sentences)
