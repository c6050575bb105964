"""What users meet besides the main job: start-up, and inputs that are unusually large or small."""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import torch

import drg
from benchmarks.baselines.generate import generate
from benchmarks.bench import SMALL, Bench
from benchmarks.cases.decoding import against_generate
from benchmarks.measure import Row, Timing, Work, agreement, side_by_side
from drg.data import DataSettings, load
from drg.models.families import Pretrained, Retrieval
from drg.training.run import train


def start_up(bench: Bench) -> Iterator[Row]:
    """Fresh processes: importing, scoring, and loading a model to write one report."""
    folder = repr(str(bench.small))

    def python(code: str) -> None:
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)

    ours, theirs = side_by_side(
        partial(python, f"import drg; drg.load({folder}).generate(['1'])"),
        partial(
            python, f"from transformers import pipeline as p; p('text-generation', {folder})('1')"
        ),
        repeats=bench.repeats,
    )
    yield Row("start Python, load a model, write a report", ours, theirs, "transformers' pipeline")
    score = "import drg; drg.score(['a', 'b'], ['a', 'c'], meteor=False)"
    (timing,) = side_by_side(partial(python, score), repeats=bench.repeats)
    yield Row("start Python, score", timing)


def _write_table(bench: Bench, path: Path, rows: int) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "findings", "impression"])
        for number, sample in zip(range(rows), cycle(bench.data.train)):
            writer.writerow([number, f"{number} {sample.source}", sample.target])


def growth(bench: Bench) -> Iterator[Row]:
    """Reading, training, decoding and scoring, at a usual size and at ten times that."""
    generator = drg.load(bench.small)
    recipe = replace(SMALL, train=replace(SMALL.train, epochs=1))
    with tempfile.TemporaryDirectory() as scratch:

        def jobs(times: int) -> dict[str, Work]:
            path, rows = Path(scratch, f"{times}.csv"), times * bench.size(30_000)
            _write_table(bench, path, rows)
            settings = DataSettings.build({"path": path})
            samples = bench.samples(times * bench.size(2000), "train")
            sources = [sample.source for sample in samples]
            pairs = bench.samples(times * bench.size(6000), "train")
            texts = [sample.source[:100] for sample in pairs], [sample.target for sample in pairs]
            some = samples[: len(samples) // 2]
            return {
                f"read, split and hash {rows:,} rows": lambda: load(settings).digests,
                f"train on {len(some):,}": partial(train, recipe, some, Path(scratch, "model")),
                f"generate {len(sources):,}": partial(generator.generate, sources),
                f"score {len(pairs):,}": partial(drg.score, *texts, meteor=False),
            }

        for (usual, small), (name, large) in zip(jobs(1).items(), jobs(10).items(), strict=True):
            small()
            before, after = side_by_side(small, large, repeats=1, warm=False)
            yield Row(
                name, after, before, usual, f"{after.median / before.median:.1f} times the time"
            )


def retrieval(bench: Bench) -> Iterator[Row]:
    """Consensus retrieval from text, on 2,000 and 200,000 reports, no two of which are equal."""
    asked = bench.samples(bench.size(1000))
    for count in bench.size(2000), bench.size(200_000):
        drawn = enumerate(bench.samples(count, "train"))
        samples = [replace(one, target=f"{one.target} Study {number}.") for number, one in drawn]
        fitted = Timing().add(partial(Retrieval().fit, samples, None))
        yield Row(f"retrieval, train on {count:,}", fitted)
        written = Timing().add(partial(fitted.result.write, asked, None))
        yield Row(f"retrieval, then write {len(asked):,}", written)


def one_at_a_time(bench: Bench) -> Iterator[Row]:
    """Single requests to a loaded model, from text to text."""
    generator, model = drg.load(bench.small), bench.trained()
    samples = bench.samples(bench.size(50))

    def ours() -> list[str]:
        return [generator.generate([sample.source], precision="float32")[0] for sample in samples]

    def theirs() -> list[str]:
        prompts, _ = model.prompts(samples, None)
        end = model.vocabulary.end
        return model.vocabulary.decode(
            generate(model.lm, prompts, 1, decoder="gs", steps=80, end=end)
        )

    timings = side_by_side(ours, theirs, repeats=bench.repeats)
    same = agreement(*(timing.result for timing in timings))
    work = f"gs, small, {len(samples)} single requests, float32"
    yield Row(work, timings[0], timings[1], "generate", f"{same:.1%} equal", same > 0.9)


def long_sources(bench: Bench) -> Iterator[Row]:
    """Sources of 1,000 tokens, at the paper's size."""
    model = bench.paper(max_source_tokens=1000).eval()
    samples = bench.samples(bench.size(8, 256))
    prompts, _ = model.prompts([replace(s, source=f"{s.source} " * 100) for s in samples], None)
    job = {"prompts": prompts, "steps": 26, "end": None, "precision": bench.precisions[-1]}
    yield against_generate(bench, "1,000-token sources", model, (2, 4, 8), "gs", **job)


def pretrained(bench: Bench) -> Iterator[Row]:
    """distilgpt2, with its vocabulary of 50,257 tokens. It is downloaded if it is not cached."""
    torch.manual_seed(0)
    model = Pretrained(pretrained="distilbert/distilgpt2").create(())
    model.to(bench.device).eval()
    texts = load(DataSettings.build({"format": "synthetic"})).train
    prompts, _ = model.prompts(texts[: bench.size(64, 2048)], None)
    job = {"prompts": prompts, "steps": 26, "end": None}
    for decoder, precision in (
        *(("gs", p) for p in bench.precisions),
        ("ns", bench.precisions[-1]),
    ):
        yield against_generate(
            bench, "distilgpt2", model, (32, 64), decoder, precision=precision, **job
        )
