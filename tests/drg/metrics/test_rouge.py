import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer

import drg

PAIRS = [
    (
        "1. Small effusions, layering.\n2. No edema.",
        "No oedema; a small layered effusion (1.5 cm).",
    ),
    ("Stable T11 fractures.", "The T-11 fracture is stable."),
    ("Clear lungs.", "clear lungs"),
    ("", "No acute disease."),
    ("...", "."),
    ("Naïve café 胸", "naive cafe"),
]


@pytest.mark.parametrize("preset", ["rouge-score", "rouge-score-stemmed"])
def test_the_presets_give_rouge_scores_own_f1(preset):
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=preset.endswith("stemmed"))
    theirs = [[one.fmeasure for one in scorer.score(b, a).values()] for a, b in PAIRS]
    ours = drg.score(*zip(*PAIRS, strict=True), preset=preset, meteor=False)
    found = [ours[f"rouge_{kind}"] for kind in "12l"]
    assert found == pytest.approx(np.mean(theirs, 0), abs=1e-12)
    assert f"tok:{preset}+" in ours["signature"]
