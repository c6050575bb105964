"""The decoders against transformers', and against each other."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import torch

import drg
from benchmarks.baselines.contrastive import old_contrastive
from benchmarks.baselines.generate import generate
from benchmarks.bench import Bench, dense_weights
from benchmarks.measure import Row, agreement, best_size, side_by_side
from drg.data import Sample
from drg.decoding import Decoder
from drg.metrics import METRICS, References, corpus_scores
from drg.models.text.model import TextModel


def _equal(ours: list[Any], theirs: list[Any], precision: str) -> tuple[str, bool]:
    """Only float32 is held to agree: in half precision, each side rounds near ties its own way."""
    same = agreement(ours, theirs)
    return f"{same:.1%} equal", precision != "float32" or same >= 0.97


def cider(outputs: list[str], samples: Sequence[Sample]) -> float:
    references = References([sample.target for sample in samples])
    return corpus_scores(references.statistics(outputs, [METRICS["cider"]]))["cider"] or 0.0


def _ours(
    model: TextModel, decoder: str, prompts: Any, steps: int, end: Any, precision: str
) -> Any:
    settings = {"decoder": decoder, "max_new_tokens": steps, "precision": precision}
    return partial(
        drg.decode, model.lm, prompts, eos_token_id=[] if end is None else end, **settings
    )


def _contrastive_row(
    bench: Bench, work: str, model: TextModel, sizes: Sequence[int], **job: Any
) -> Row:
    theirs, size = old_contrastive(bench, model, bench.batch_sizes(sizes), **job)
    (ours,) = side_by_side(_ours(model, "cs", **job), repeats=bench.repeats)
    return Row(
        f"cs, {work}, {len(job['prompts'])} samples, {job['precision']}",
        ours,
        theirs,
        f"transformers 4.46, batch {size}",
        *_equal(ours.result, theirs.result, job["precision"]),
    )


def contrastive_paper(bench: Bench) -> Iterator[Row]:
    """Contrastive search at the paper's size, 26 tokens each."""
    model = bench.paper()
    prompts, _ = model.prompts(bench.samples(bench.size(48, 2048)), None)
    operations = 2 * dense_weights(model) * sum(len(prompt) + 26 * 5 for prompt in prompts)
    for precision in bench.precisions:
        job = {"prompts": prompts, "steps": 26, "end": None, "precision": precision}
        row = _contrastive_row(bench, "paper size", model, (8, 16, 24, 48), **job)
        share = bench.share_of_limit(operations, row.ours.median, getattr(torch, precision))
        row.note += f"; {share}"
        yield row


def contrastive_small(bench: Bench) -> Iterator[Row]:
    """Contrastive search with the small trained model."""
    model = bench.trained()
    prompts, _ = model.prompts(bench.samples(bench.size(2000)), None)
    for precision in bench.precisions:
        job = {"prompts": prompts, "steps": 80, "end": model.vocabulary.end, "precision": precision}
        yield _contrastive_row(bench, "small", model, (16, 32, 64, 128), **job)


def against_generate(
    bench: Bench, work: str, model: TextModel, sizes: Sequence[int], decoder: str, **job: Any
) -> Row:
    stock = copy.deepcopy(model.lm).to(getattr(torch, job["precision"]))
    theirs = partial(
        generate, stock, job["prompts"], decoder=decoder, steps=job["steps"], end=job["end"]
    )
    size = best_size(theirs, bench.batch_sizes(sizes))
    ours = _ours(model, decoder, **job)
    ours()
    timings = side_by_side(ours, partial(theirs, size), repeats=bench.repeats, warm=False)
    results = [timing.result for timing in timings]
    if decoder == "gs":
        check = _equal(results[0], results[1], job["precision"])
    else:
        # The two sides draw other random numbers, so only their statistics can agree.
        mine, other = (fmean(map(len, outputs)) for outputs in results)
        margin = 3 * other / len(results[0]) ** 0.5
        check = f"{mine:.1f} and {other:.1f} tokens", abs(mine - other) < margin
    work = f"{decoder}, {work}, {len(job['prompts'])} samples, {job['precision']}"
    return Row(work, timings[0], timings[1], f"generate, batch {size}", *check)


def plain(bench: Bench) -> Iterator[Row]:
    """Greedy search and sampling with the small trained model."""
    model = bench.trained()
    prompts, _ = model.prompts(bench.samples(bench.size(2000)), None)
    job = {"prompts": prompts, "steps": 80, "end": model.vocabulary.end}
    for decoder in ("gs", "ns", "tks"):
        for precision in bench.precisions:
            sizes = (32, 64, 128, 256)
            yield against_generate(
                bench, "small", model, sizes, decoder, precision=precision, **job
            )


def diverse(bench: Bench) -> Iterator[Row]:
    """DCS against our own contrastive search."""
    generator, samples = drg.load(bench.small), bench.samples(bench.size(2000))
    works = (
        partial(generator.run, samples, Decoder.build({"decoder": name})) for name in ("dcs", "cs")
    )
    dcs, cs = side_by_side(*works, repeats=bench.repeats)
    branches = dcs.result.candidates
    first = agreement([texts[0] for texts in branches], cs.result.outputs)
    words = sum(len(t.split()) for texts in branches for t in texts)
    note = (
        f"{dcs.median / cs.median:.2f} times the time "
        f"for {fmean(map(len, branches)):.2f} candidates "
        f"and {words / len(' '.join(cs.result.outputs).split()):.2f} times the words; "
        f"{first:.1%} of first candidates equal"
    )
    yield Row(f"dcs, ρ=0.1, small, {len(samples)} samples", dcs, cs, "our cs", note)


def half_precision(bench: Bench) -> Iterator[Row]:
    """What bfloat16 changes in the outputs and in CIDEr."""
    if "bfloat16" not in bench.precisions:
        return
    generator, samples = drg.load(bench.small), bench.samples(bench.size(2000))
    for decoder in ("gs", "cs", "dcs"):
        settings = (
            Decoder.build({"decoder": decoder, "precision": p}) for p in ("bfloat16", "float32")
        )
        half, full = side_by_side(
            *(partial(generator.run, samples, s) for s in settings), repeats=1
        )
        outputs = half.result.outputs, full.result.outputs
        scores = " and ".join(f"{cider(texts, samples):.3f}" for texts in outputs)
        note = f"{agreement(*outputs):.1%} equal; CIDEr {scores}"
        yield Row(f"{decoder}, small, bfloat16", half, full, "our float32", note)
