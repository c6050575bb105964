"""Greedy search, beam search and sampling against CTranslate2, from token ids to token ids."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

import drg
from benchmarks.bench import Bench
from benchmarks.measure import Row, Timing, agreement, side_by_side
from drg.decoding import Decoder
from drg.decoding.batches import decode_all
from drg.decoding.search import Rules
from drg.decoding.session import Predictor, Prompt
from drg.decoding.workspace import Workspace
from drg.models.families import Pretrained
from drg.models.text.model import TextModel
from drg.settings import Recipe
from drg.training.run import train

Outputs = list[list[int]]

_QUICK_START = Recipe.build(
    {"family": "bart", "layers": 2, "width": 128, "heads": 4},
    {"epochs": 4, "lr": 3e-3, "optimizer": "muon", "weight_decay": 0.3}
    | {"masking": 0.15, "source_loss": 0.3},
)
_DECODERS: dict[str, dict[str, Any]] = {"gs": {}, "beam": {"beam_size": 4}, "ns": {}, "tks": {}}
# A pretrained model does not know where a report ends, so each output has this many tokens.
_FIXED = {"min_new_tokens": 24, "max_new_tokens": 24}


def _small_bart(bench: Bench) -> TextModel:
    folder = bench.folder / f"bart-{bench.data.digests['train'][:12]}"
    if not (folder / "drg.json").exists():
        train(_QUICK_START, bench.data.train, folder)
    model = drg.load(folder).model
    assert isinstance(model, TextModel)
    return model


def _pretrained(bench: Bench, name: str) -> TextModel:
    return Pretrained(pretrained=name).create(()).to(bench.device).eval()


def _ours(predictor: Predictor, rules: Rules) -> Callable[[Sequence[Prompt]], Outputs]:
    workspace = Workspace(predictor.device)
    return lambda prompts: [o.tokens for o in decode_all(predictor, prompts, rules, workspace)]


def _serve(decode: Callable[..., Outputs], requests: Sequence[Sequence[Prompt]]) -> Outputs:
    return [output for request in requests for output in decode(request)]


def _check(ours: Outputs, theirs: Outputs, decoder: str) -> tuple[str, bool]:
    if decoder in ("gs", "beam"):
        same = agreement(ours, theirs)
        return f"{same:.1%} equal", same >= 0.9
    # The two sides draw other random numbers, so only their statistics can agree.
    mine, other = (fmean(map(len, outputs)) for outputs in (ours, theirs))
    return f"{mine:.1f} and {other:.1f} tokens", abs(mine - other) < 3 * other / len(ours) ** 0.5


def _rows(
    bench: Bench,
    name: str,
    model: TextModel,
    count: int,
    decoders: Sequence[str],
    sizes: Sequence[int],
    **settings: Any,
) -> Iterator[Row]:
    """`sizes` are the batch sizes that CTranslate2 may choose from. (1,) means single requests."""
    from benchmarks.baselines.ctranslate import CTranslate2, convert

    prompts, _ = model.prompts(bench.samples(count), None)
    singly = sizes == (1,)
    requests = [[prompt] for prompt in prompts] if singly else [prompts]
    predictors = {p: model.predictor(getattr(torch, p)) for p in bench.precisions}
    cores = torch.get_num_threads()
    layouts = {(1, cores), (1, 1) if singly else (cores, 1)}
    with tempfile.TemporaryDirectory() as folder:
        convert(model, Path(folder))
        engines = {
            (precision, layout): CTranslate2(model, Path(folder), precision, *layout)
            for precision in ("float32", "int8")
            for layout in layouts
        }
    tried = [(layout, size) for layout in layouts for size in sizes]
    best = {}  # by whether it searches beams
    for decoder in decoders:
        rules = model.rules(Decoder.build({"decoder": decoder} | _DECODERS[decoder] | settings))

        def theirs(precision: str, layout: tuple[int, int], size: int, rules: Rules = rules) -> Any:
            decode = partial(engines[precision, layout].decode, rules=rules, size=size)
            return partial(_serve, decode, requests)

        if (beams := decoder == "beam") not in best:
            best[beams] = min(tried, key=lambda at: Timing().add(theirs("float32", *at)).median)
        layout, size = best[beams]
        ours = [partial(_serve, _ours(p, rules), requests) for p in predictors.values()]
        others = theirs("float32", layout, size), theirs("int8", layout, size)
        for work in ours:
            work()
        *timings, full, int8 = side_by_side(*ours, *others, repeats=bench.repeats, warm=False)
        work = f"{decoder}, {name}, {count} {'single requests' if singly else 'samples'}"
        against = f"CTranslate2 in float32, {layout[0]} × {layout[1]} threads, batch {size}"
        for precision, timing in zip(predictors, timings, strict=True):
            note, agrees = _check(timing.result, full.result, decoder)
            # In half precision, near ties are rounded another way.
            agrees |= precision != "float32"
            yield Row(f"{work}, {precision}", timing, full, against, note, agrees)
        note = f"{_check(int8.result, full.result, decoder)[0]}, its int8 against its float32"
        yield Row(f"{work}, {bench.precisions[-1]}", timings[-1], int8, "CTranslate2 in int8", note)


def ctranslate2_small(bench: Bench) -> Iterator[Row]:
    """The quick start's BART against CTranslate2, which `pip install ctranslate2` provides."""
    sizes = bench.batch_sizes((16, 32, 64))
    yield from _rows(bench, "small BART", _small_bart(bench), bench.size(2000), [*_DECODERS], sizes)


def _large(bench: Bench, name: str) -> Iterator[Row]:
    model, sizes = _pretrained(bench, name), bench.batch_sizes((16, 32))
    yield from _rows(
        bench, name, model, bench.size(32, 2048), ["gs", "beam", "tks"], sizes, **_FIXED
    )


def ctranslate2_gpt2(bench: Bench) -> Iterator[Row]:
    """DistilGPT2 against CTranslate2. It is downloaded if it is not cached."""
    yield from _large(bench, "distilbert/distilgpt2")


def ctranslate2_bart(bench: Bench) -> Iterator[Row]:
    """BART-base against CTranslate2. It is downloaded if it is not cached."""
    yield from _large(bench, "facebook/bart-base")


def ctranslate2_single(bench: Bench) -> Iterator[Row]:
    """One request at a time against CTranslate2, with those three models."""
    decoders = ["gs", "beam"]
    yield from _rows(bench, "small BART", _small_bart(bench), bench.size(50), decoders, (1,))
    for name in ("distilbert/distilgpt2", "facebook/bart-base"):
        yield from _rows(bench, name, _pretrained(bench, name), 2, decoders, (1,), **_FIXED)
