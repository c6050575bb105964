"""The labeller's speed, and a sweep's BERTScore against radeval's."""

import random
import re
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import count
from unittest.mock import patch

import numpy as np

from benchmarks.bench import Bench
from benchmarks.measure import Row, side_by_side
from drg.metrics import References, sample_scores
from drg.metrics.labeller import rules
from drg.models.metrics.bertscore import BertScore
from workers.encodings import StoredEncodings
from workers.storage import Location

TRIALS = 20


def findings(bench: Bench) -> Iterator[Row]:
    """Labelling distinct reports, with nothing remembered from an earlier run."""
    reports = list(dict.fromkeys(sample.target for sample in bench.data.train))
    numbers = count()
    # The rules ignore a number, but it makes each sentence a new one.
    unlike = [re.sub(r"\.(?!\d)", lambda _: f" {next(numbers)} .", report) for report in reports]
    for texts, which in (reports, "distinct reports"), (unlike, "reports that share no sentence"):

        def label(texts: list[str] = texts) -> None:
            rules._mentions.cache_clear()
            rules.label_all(texts)

        (ours,) = side_by_side(label, repeats=bench.repeats)
        rate = f"{len(texts) / ours.median:,.0f} a second"
        yield Row(f"findings, {len(texts)} {which}", ours, note=rate)


def bertscore(bench: Bench) -> Iterator[Row]:
    """BERTScore of 20 trials against radeval's, which must be installed."""
    if not find_spec("radeval"):
        return
    with patch("nltk.download"):  # importing it fetches data that BERTScore does not use
        from radeval import RadEval

    references = [sample.target for sample in bench.data.test[: bench.size(64, 2000)]]
    # Each output is a training report, so trials repeat each other as far as those do.
    rng, known = random.Random(0), [sample.target for sample in bench.data.train]
    trials = [rng.choices(known, k=len(references)) for _ in range(TRIALS)]
    metric, prepared = BertScore(), References(references)
    scorer = RadEval(metrics=["bertscore"], per_sample=True, show_progress=False)
    References(references[:1]).statistics(known[:1], [metric])  # neither side's loading is timed

    def sweep() -> list[list[float | None]]:
        with tempfile.TemporaryDirectory() as folder:
            cache = StoredEncodings(Location(folder))
            measured = (prepared.statistics(outputs, [metric], cache) for outputs in trials)
            return [sample_scores(statistics)["bertscore"] for statistics in measured]

    def theirs() -> list[list[float]]:
        return [scorer(refs=references, hyps=outputs)["bertscore"] for outputs in trials]

    ours, baseline = side_by_side(sweep, theirs, repeats=bench.repeats, warm=False)
    gap = np.abs(np.subtract(ours.result, baseline.result)).max()
    distinct = len({output for outputs in trials for output in outputs})
    work = f"BERTScore, {TRIALS} trials of {len(references)}, {distinct} distinct outputs"
    yield Row(work, ours, baseline, "radeval", f"largest difference {gap:.0e}", gap < 1e-4)
