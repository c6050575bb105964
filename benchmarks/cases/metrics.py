"""BLEU, ROUGE-L and CIDEr against pycocoevalcap."""

from collections.abc import Iterator
from functools import partial

import drg
from benchmarks.bench import Bench
from benchmarks.measure import Row, side_by_side
from drg.metrics import METRICS, References, corpus_scores, tokenize


def coco(hypotheses: list[str], references: list[str]) -> dict[str, float]:
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    sides = [{i: [text] for i, text in enumerate(texts)} for texts in (references, hypotheses)]
    bleu, _ = Bleu(4).compute_score(*sides, verbose=0)
    return {
        **{f"bleu_{n}": value for n, value in enumerate(bleu, 1)},
        "rouge_l": Rouge().compute_score(*sides)[0],
        "cider": Cider().compute_score(*sides)[0],
    }


def fast_scores(hypotheses: list[str], references: list[str]) -> dict[str, float | None]:
    statistics = References(references).statistics(
        hypotheses, map(METRICS.__getitem__, ["bleu", "rouge_l", "cider"])
    )
    return corpus_scores(statistics)


def metrics(bench: Bench) -> Iterator[Row]:
    """BLEU, ROUGE-L and CIDEr. Our time includes tokenising, and the baseline's does not."""
    samples = bench.samples(bench.size(6000), "train")
    outputs = drg.load(bench.small).generate([s.source for s in samples], decoder="tks")
    pairs = outputs, [sample.target for sample in samples]
    spaced = [[" ".join(tokenize(text)) for text in texts] for texts in pairs]
    everything = partial(drg.score, *pairs, meteor=False)
    works = partial(fast_scores, *pairs), everything, partial(coco, *spaced)
    ours, whole, theirs = side_by_side(*works, repeats=bench.repeats)
    gap = max(abs(ours.result[name] - value) for name, value in theirs.result.items())
    check = f"largest difference {gap:.0e}", gap < 1e-9
    yield Row(f"BLEU, ROUGE-L, CIDEr, {len(samples)} pairs", ours, theirs, "pycocoevalcap", *check)
    yield Row("drg.score: also ROUGE-1/2 and repetition", whole, theirs, "pycocoevalcap", *check)
